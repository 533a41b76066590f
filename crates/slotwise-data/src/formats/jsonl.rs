//! The native format: `{"text": …, "slots": [{"slot", "start", "end"}]}`, a sentence a line.

use std::borrow::Cow;

use serde::Deserialize;
use slotwise_core::{Example, Span};

use super::{Fit, Format};
use crate::error::Fault;
use crate::json;
use crate::offsets::{Offsets, code_points};
use crate::write::{Draft, Keeps, Row, Style};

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

pub(super) const STYLE: Style = Style {
    name: FORMAT.name,
    needs_survey: false,
    keeps: Keeps { scores: true, canonical: true, fields: true },
    write,
    finish: |_| {},
};

/// Gives the bytes that serializing a `Tagged` would, without copying the example into one.
fn write(draft: &mut Draft, row: Row) {
    draft.raw(r#"{"text":"#).string(&row.example.text).raw(r#","slots":["#);
    for (index, (span, range)) in code_points(row.example).enumerate() {
        draft.raw(if index == 0 { r#"{"slot":"# } else { r#",{"slot":"# }).string(&span.slot);
        draft.raw(r#","value":"#).string(row.example.value(span));
        draft.raw(r#","start":"#).json(&range.start).raw(r#","end":"#).json(&range.end);
        draft.optional("score", span.score.as_ref()).optional("canonical", span.canonical.as_ref()).raw("}");
    }
    draft.raw("]").close_object(row, &["text", "slots"]).raw("\n");
}
