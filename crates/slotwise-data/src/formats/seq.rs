//! Parallel lines in a folder: words in `seq.in`, tags in `seq.out` and, optionally, intents in `label`.

use std::path::{Path, PathBuf};

use slotwise_core::Example;

use super::{Fit, Format};
use crate::collector::Collector;
use crate::error::Fault;
use crate::source::Source;
use crate::{Error, ReadOptions, tags};

pub(super) const FORMAT: Format =
    Format { name: "seq", fit: |source| Fit::Certain.when(is_named(source.path, "seq.in")), read };

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

fn sibling(path: &Path, name: &str) -> Option<PathBuf> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let entry =
        folder.read_dir().ok()?.flatten().find(|entry| entry.file_name().eq_ignore_ascii_case(name))?;
    Some(path.with_file_name(entry.file_name()))
}

/// The `seq.in` that `path` is read along with, or else `path` itself.
pub(crate) fn words_file(path: &Path) -> PathBuf {
    let accompanies = is_named(path, "seq.out") || is_named(path, "label");
    accompanies.then(|| sibling(path, "seq.in")).flatten().unwrap_or_else(|| path.into())
}

fn read(words: &Source, options: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    let sentences = words.filled_lines().count();
    let open = |path| {
        let source = Source::open(path, options.encoding)?;
        let lines = source.filled_lines().count();
        if lines != sentences {
            let message = format!("{lines} lines do not match the {sentences} of {}", words.path.display());
            return Err(source.unreadable(Fault::at(source.text.trim_end().len(), message)));
        }
        Ok(source)
    };
    let tags_path = sibling(words.path, "seq.out").unwrap_or_else(|| words.path.with_file_name("seq.out"));
    let intents_path = sibling(words.path, "label");
    let (tags, intents) = (open(&tags_path)?, intents_path.as_deref().map(open).transpose()?);
    let mut intents = intents.iter().flat_map(Source::filled_lines);

    for (line, tag_line) in words.filled_lines().zip(tags.filled_lines()) {
        let [tokens, tags] = [line, tag_line].map(|line| line.split_ascii_whitespace().collect::<Vec<_>>());
        let intent = intents.next().map(str::to_owned);
        let example = tags::join(&tokens, &tags, &mut collector.tally)
            .map_err(|fault| Fault::new(format!("{} in seq.out", fault.message)));
        collector.add(words, line, example.map(|example| Example { intent, ..example }));
    }
    Ok(())
}
