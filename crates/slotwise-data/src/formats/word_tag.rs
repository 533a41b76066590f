//! A sentence a line as `word:TAG word:TAG <=> intent`, as copies of the MIT and ATIS corpora are kept.

use slotwise_core::Example;

use super::{Fit, Format};
use crate::collector::Collector;
use crate::source::Source;
use crate::{Error, ReadOptions, tags};

pub(super) const FORMAT: Format = Format { name: "word-tag", fit, read };

fn fit(source: &Source) -> Fit {
    let is_tagged =
        |word: &str| word.rsplit_once(':').is_some_and(|(_, tag)| tags::Tag::parse(tag).is_some());
    let mut first_lines = source.filled_lines().take(3);
    Fit::Certain.when(first_lines.any(|line| {
        line.split_once(" <=> ").is_some_and(|(words, _)| words.split_ascii_whitespace().all(is_tagged))
    }))
}

fn read(source: &Source, _: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    for line in source.filled_lines() {
        let (words, intent) = line.rsplit_once(" <=> ").unwrap_or((line, "<NULL>"));
        let pairs = words.split_ascii_whitespace().map(|word| word.rsplit_once(':').unwrap_or((word, word)));
        let (tokens, tags): (Vec<_>, Vec<_>) = pairs.unzip();
        let intent = (intent != "<NULL>").then(|| intent.trim().into());
        let parsed = tags::join(&tokens, &tags, &mut collector.tally);
        collector.add(source, line, parsed.map(|example| Example { intent, ..example }));
    }
    Ok(())
}
