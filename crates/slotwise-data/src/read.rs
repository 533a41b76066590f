//! From paths to a data set: finds the files, picks each one's format and applies `skip_invalid`.

use std::io::Read;
use std::num::NonZeroUsize;
use std::path::Path;

use walkdir::WalkDir;

use crate::collector::Collector;
use crate::formats::{Format, seq};
use crate::source::{Encoding, Source};
use crate::{Dataset, Error};

/// How to read labelled files. The default works everything out from their content.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The format of every file.
    pub format: Option<Format>,
    /// The encoding of files that have no byte-order mark, if not UTF-8.
    pub encoding: Option<Encoding>,
    /// Which column of a token-a-line file holds the tags, counted from 1.
    pub tag_column: Option<NonZeroUsize>,
    /// The names of integer tags, in order from 0.
    pub tag_names: Vec<String>,
    /// Leave out invalid sentences and count them, instead of failing.
    pub skip_invalid: bool,
    /// Read Label Studio's predictions in place of its annotations.
    pub predictions: bool,
}

/// Reads files and folders of labelled sentences, in any mix of formats.
pub fn read(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Dataset, Error> {
    let mut collector = Collector::default();
    for path in paths.iter().map(AsRef::as_ref) {
        read_some(path, &mut collector, |collector| {
            if path.is_dir() {
                read_folder(path, options, collector)
            } else {
                read_source(&Source::open(&seq::words_file(path), options.encoding)?, options, collector)
            }
        })?;
    }
    finish(collector, options)
}

/// Reads one file's worth of bytes. Messages call it `name`.
pub fn read_from(name: &Path, bytes: impl Read, options: &ReadOptions) -> Result<Dataset, Error> {
    let (mut collector, source) = (Collector::default(), Source::new(name, bytes, options.encoding)?);
    read_some(name, &mut collector, |collector| read_source(&source, options, collector))?;
    finish(collector, options)
}

/// Runs `read`, and fails if it finds no sentence, valid or not.
fn read_some(
    path: &Path,
    collector: &mut Collector,
    read: impl FnOnce(&mut Collector) -> Result<(), Error>,
) -> Result<(), Error> {
    let found = |collector: &Collector| {
        (collector.dataset.examples.len(), collector.problems.len(), collector.synonyms.count)
    };
    let (before, notices) = (found(collector), collector.dataset.notices.len());
    read(collector)?;
    if found(collector) == before {
        let notices = collector.dataset.notices.split_off(notices);
        return Err(Error::NoExamples { path: path.into(), notices });
    }
    Ok(())
}

fn read_folder(folder: &Path, options: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let entry = entry.map_err(|error| Error::io(folder)(error.into()))?;
        let path = entry.path();
        if !entry.file_type().is_file() || seq::words_file(path) != path {
            continue;
        }
        match read_source(&Source::open(path, options.encoding)?, options, collector) {
            Err(Error::UnknownFormat { .. } | Error::Empty { .. }) => {
                let notice = format!("{}: skipped, as it is not labelled data", path.display());
                collector.dataset.notices.push(notice);
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

fn read_source(source: &Source, options: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    if source.text.trim().is_empty() {
        return Err(Error::Empty { path: source.path.into() });
    }
    let format = options.format.map_or_else(|| Format::of(source), Ok)?;
    format.read(source, options, collector)?;
    collector.close_file(source);
    Ok(())
}

pub(crate) fn finish(mut collector: Collector, options: &ReadOptions) -> Result<Dataset, Error> {
    let problems = std::mem::take(&mut collector.problems);
    if !problems.is_empty() && (!options.skip_invalid || collector.dataset.examples.is_empty()) {
        return Err(Error::Invalid(problems));
    }
    let mut dataset = collector.finish();
    for skipped in problems.chunk_by(|a, b| a.path == b.path) {
        let (first, count) = (&skipped[0], skipped.len());
        let (path, line, cause) = (first.path.display(), first.line, &first.message);
        dataset.notices.push(format!("{path}: invalid sentences skipped: {count} (line {line}: {cause})"));
    }
    Ok(dataset)
}
