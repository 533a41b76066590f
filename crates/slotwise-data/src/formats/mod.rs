//! The formats. Each is a module that exports a [`Format`], listed in [`FORMATS`].

mod conll;
mod csv;
mod csv_output;
pub(crate) mod episodes;
mod gliner;
mod huggingface;
mod inline;
mod jsonl;
mod label_studio;
mod rasa;
mod rasa_json;
pub(crate) mod seq;
mod snips;
mod snips_json;
mod spacy;
mod word_tag;

use std::fmt;
use std::str::FromStr;

use crate::collector::Collector;
use crate::source::Source;
use crate::write::Style;
use crate::{Error, ReadOptions, json};

const FORMATS: &[Format] = &[
    jsonl::FORMAT,
    inline::FORMAT,
    conll::FORMAT,
    seq::FORMAT,
    csv::FORMAT,
    rasa::FORMAT,
    rasa_json::FORMAT,
    snips::FORMAT,
    snips_json::FORMAT,
    spacy::FORMAT,
    label_studio::FORMAT,
    huggingface::FORMAT,
    gliner::FORMAT,
    episodes::FORMAT,
    word_tag::FORMAT,
];

/// The formats that are written too.
pub(crate) const STYLES: &[Style] =
    &[jsonl::STYLE, conll::STYLE, rasa::STYLE, spacy::STYLE, label_studio::STYLE, csv_output::STYLE];

/// Lines that are looked at to recognise a format.
const SAMPLE_LINES: usize = 2000;

/// How well a file fits a format. The best fit wins, and a tie is left to the user.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    /// Its lines have the right shape.
    Likely,
    /// It names itself, by its keys or its header.
    Certain,
}

impl Fit {
    fn when(self, holds: bool) -> Self {
        if holds { self } else { Self::No }
    }
}

/// A file format for labelled sentences, parsed from its name.
#[derive(Clone, Copy)]
pub struct Format {
    name: &'static str,
    fit: fn(&Source) -> Fit,
    read: fn(&Source, &ReadOptions, &mut Collector) -> Result<(), Error>,
}

impl Format {
    /// The name of every format.
    pub fn names() -> impl Iterator<Item = &'static str> {
        FORMATS.iter().map(|format| format.name)
    }

    pub(crate) fn of(source: &Source) -> Result<Self, Error> {
        let fits: Vec<Fit> = FORMATS.iter().map(|format| (format.fit)(source)).collect();
        let best = fits.iter().copied().max().filter(|&best| best > Fit::No);
        let choices: Vec<Self> = FORMATS
            .iter()
            .zip(fits)
            .filter(|(_, fit)| Some(*fit) == best)
            .map(|(format, _)| *format)
            .collect();
        let path = source.path.into();
        match choices[..] {
            [format] => Ok(format),
            [] => {
                // Broken JSON has no keys to go by, and its fault says more than "unknown format".
                if json::looks_like_json(&source.text) {
                    for record in json::source_records(source)?.take(1) {
                        json::require::<serde::de::IgnoredAny>(source, record)?;
                    }
                }
                Err(Error::UnknownFormat { path })
            }
            _ => Err(Error::AmbiguousFormat { path, choices: choices.iter().map(|f| f.name).collect() }),
        }
    }

    pub(crate) fn read(
        self,
        source: &Source,
        options: &ReadOptions,
        collector: &mut Collector,
    ) -> Result<(), Error> {
        (self.read)(source, options, collector)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        position(name, Self::names().collect()).map(|index| FORMATS[index])
    }
}

/// Where `name` is among the names of some formats.
pub(crate) fn position(name: &str, names: Vec<&str>) -> Result<usize, String> {
    let index = names.iter().position(|known| known.eq_ignore_ascii_case(name));
    index.ok_or_else(|| format!("the formats are {}", names.join(", ")))
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

pub(crate) fn has_extension(source: &Source, extensions: &[&str]) -> bool {
    source.path.extension().is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}
