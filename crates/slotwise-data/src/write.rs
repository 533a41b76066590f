//! Writes sentences as they come, in any output format.

use std::fmt;
use std::io::{self, Write};
use std::str::FromStr;

use serde::Serialize;
use serde_json::value::RawValue;
use slotwise_core::Example;

use crate::collector::Tally;
use crate::formats::STYLES;
use crate::{Record, Synonyms};

const BUFFER_BYTES: usize = 64 << 10;

/// How a format is written.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    pub name: &'static str,
    pub keeps: Keeps,
    /// Whether it looks at [`Content::predicted`] or [`Content::slots`].
    pub needs_survey: bool,
    pub write: fn(&mut Draft, Row),
    pub finish: fn(&mut Draft),
}

/// What a format has room for, besides texts, spans and intents.
#[derive(Clone, Copy)]
pub(crate) struct Keeps {
    pub scores: bool,
    pub canonical: bool,
    pub fields: bool,
}

/// A sentence, and the other fields of the record it came from.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub example: &'a Example,
    pub fields: &'a [(String, Box<RawValue>)],
}

/// What is known about the sentences before the first is written.
#[derive(Clone, Debug, Default)]
pub struct Content {
    /// Whether a model made the spans. Label Studio keeps predictions apart from annotations.
    pub predicted: bool,
    /// The slots, which CSV gives a column each.
    pub slots: Vec<String>,
    /// Synonyms, which Rasa lists after the sentences.
    pub synonyms: Synonyms,
}

impl Content {
    /// Describes `examples`, as far as `format` needs: each pass over a large data set takes a while.
    pub fn of(examples: &[Example], format: OutputFormat, synonyms: Synonyms) -> Self {
        if !format.0.needs_survey {
            return Self { synonyms, ..Self::default() };
        }
        let predicted = examples.iter().flat_map(|example| &example.spans).any(|span| span.score.is_some());
        Self { predicted, slots: crate::count_slots(examples).into_keys().collect(), synonyms }
    }
}

/// Output that is not yet written, and what a format remembers between sentences.
#[derive(Default)]
pub(crate) struct Draft {
    pub bytes: Vec<u8>,
    pub tally: Tally,
    pub content: Content,
    /// The sentences before this one.
    pub count: usize,
    /// The heading that rows go under: Rasa's intent, or CSV's field names.
    pub heading: Option<Vec<String>>,
}

impl Draft {
    #[inline]
    pub fn raw(&mut self, text: &str) -> &mut Self {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    pub fn json(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.bytes, value).expect("strings and numbers always serialize");
        self
    }

    /// A JSON string. Most need no escapes, which is much quicker to learn without a branch for each byte.
    #[inline]
    pub fn string(&mut self, text: &str) -> &mut Self {
        let escapes =
            text.bytes().fold(false, |any, byte| any | (byte < b' ') | (byte == b'"') | (byte == b'\\'));
        if escapes { self.json(text) } else { self.raw("\"").raw(text).raw("\"") }
    }

    /// Continues a JSON object with a key, if it has a value.
    #[inline]
    pub fn optional(&mut self, key: &str, value: Option<&impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.raw(",").json(key).raw(":").json(value),
            None => self,
        }
    }

    /// Ends a JSON object with the intent and the other fields. One that is `reserved` becomes `input_NAME`.
    pub fn close_object(&mut self, Row { example, fields }: Row, reserved: &[&str]) -> &mut Self {
        self.optional("intent", example.intent.as_ref());
        for (name, value) in fields {
            if reserved.contains(&&**name) || name == "intent" && example.intent.is_some() {
                self.optional(&format!("input_{name}"), Some(value));
            } else {
                self.optional(name, Some(value));
            }
        }
        self.raw("}")
    }
}

/// A format that can be written, parsed from its name. The default is the native one.
#[derive(Clone, Copy)]
pub struct OutputFormat(&'static Style);

impl OutputFormat {
    /// The name of every output format.
    pub fn names() -> impl Iterator<Item = &'static str> {
        STYLES.iter().map(|style| style.name)
    }
}

impl Default for OutputFormat {
    fn default() -> Self {
        Self(&STYLES[0])
    }
}

impl FromStr for OutputFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        crate::formats::position(name, Self::names().collect()).map(|index| Self(&STYLES[index]))
    }
}

impl fmt::Debug for OutputFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name)
    }
}

/// Writes valid examples through a small buffer. Call [`finish`](Self::finish) after the last.
pub struct Writer<W> {
    out: W,
    style: &'static Style,
    draft: Draft,
}

impl<W: Write> Writer<W> {
    /// Nothing is written yet.
    pub fn new(out: W, format: OutputFormat, content: Content) -> Self {
        Self { out, style: format.0, draft: Draft { content, ..Draft::default() } }
    }

    /// Writes a sentence.
    pub fn write(&mut self, example: &Example) -> io::Result<()> {
        self.write_row(Row { example, fields: &[] })
    }

    /// Writes the tagged text of `record`, with the record's other fields.
    pub fn write_record(&mut self, record: &Record, tagged: &Example) -> io::Result<()> {
        self.write_row(Row { example: tagged, fields: &record.fields })
    }

    fn write_row(&mut self, row: Row) -> io::Result<()> {
        let (keeps, tally, spans) = (self.style.keeps, &mut self.draft.tally, &row.example.spans);
        if !keeps.scores {
            tally.add("scores left out", spans.iter().filter(|span| span.score.is_some()).count());
        }
        if !keeps.canonical {
            tally.add(
                "canonical values left out",
                spans.iter().filter(|span| span.canonical.is_some()).count(),
            );
        }
        if !keeps.fields {
            tally.add("records whose other fields are left out", usize::from(!row.fields.is_empty()));
        }
        (self.style.write)(&mut self.draft, row);
        self.draft.count += 1;
        if self.draft.bytes.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Hands on everything written so far.
    pub fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&self.draft.bytes)?;
        self.draft.bytes.clear();
        self.out.flush()
    }

    /// Ends the output. Returns what the format could not hold, with counts.
    pub fn finish(mut self) -> io::Result<Vec<String>> {
        (self.style.finish)(&mut self.draft);
        self.flush()?;
        Ok(self.draft.tally.drain().map(|count| format!("writing {}: {count}", self.style.name)).collect())
    }
}
