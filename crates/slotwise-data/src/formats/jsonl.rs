//! The native format: `{"text": …, "slots": [{"slot", "start", "end"}]}`, a sentence a line.

use std::borrow::Cow;

use serde::Deserialize;
use slotwise_core::{Example, Span};

use super::{Fit, Format};
use crate::error::Fault;
use crate::json;
use crate::offsets::Offsets;

pub(super) const FORMAT: Format = Format {
    name: "jsonl",
    fit: |source| Fit::Certain.when(source.keys().has("slots") && source.keys().has("text")),
    read: |source, _, collector| json::collect_all(source, collector, |record, _| parse(record).map(Some)),
};

#[derive(Deserialize)]
#[serde(expecting = "an object with `text` and `slots`")]
struct Line<'a> {
    text: String,
    #[serde(borrow)]
    slots: Vec<Value<'a>>,
    intent: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `slot`, `start` and `end`")]
struct Value<'a> {
    slot: String,
    start: i64,
    end: i64,
    #[serde(borrow)]
    value: Option<Borrowed<'a>>,
    score: Option<f32>,
    canonical: Option<String>,
}

/// serde borrows a `Cow` only when it is a field's whole type.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

fn parse(record: &str) -> Result<Example, Fault> {
    let Line { text, slots, intent } = json::parse(record)?;
    let offsets = Offsets::code_points(&text);
    let mut spans = Vec::with_capacity(slots.len());
    for Value { slot, start, end, value, score, canonical } in slots {
        let bytes = offsets.bytes(start, end, value.as_ref().map(|value| &*value.0))?;
        spans.push(Span { slot, bytes, score, canonical });
    }
    Ok(Example { text, spans, intent })
}
