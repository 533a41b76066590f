//! Character offsets beside a text, as spaCy, Prodigy and doccano save them.

use serde::Deserialize;
use serde_json::value::RawValue;
use slotwise_core::{Example, Span};

use super::{Fit, Format};
use crate::collector::{Collector, Tally};
use crate::error::Fault;
use crate::json::{self, Parsed};
use crate::offsets::{Offsets, code_points};
use crate::source::{Source, offset_in};
use crate::write::{Draft, Keeps, Row, Style};
use crate::{Error, ReadOptions};

pub(super) const FORMAT: Format = Format { name: "spacy", fit, read };

fn fit(source: &Source) -> Fit {
    let keys = source.keys();
    let beside_text = keys.has_any(&["text", "data"])
        && keys.has_any(&["spans", "entities", "ents", "label", "labels"])
        && !keys.has_any(&["slots", "entities.entity"]);
    let tuples = keys.has("[].entities") || keys.has("classes") && keys.has("annotations");
    // Texts are often kept beside the tokens of other formats, which then win.
    Fit::Likely.when(beside_text || tuples)
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `text` and its spans")]
struct Record<'a> {
    text: Option<String>,
    /// doccano's older name for the text.
    data: Option<&'a RawValue>,
    #[serde(borrow)]
    spans: Option<&'a RawValue>,
    entities: Option<&'a RawValue>,
    ents: Option<&'a RawValue>,
    label: Option<&'a RawValue>,
    labels: Option<&'a RawValue>,
    intent: Option<String>,
    answer: Option<String>,
}

/// serde reads it from `[start, end, label]` as well as from an object.
#[derive(Deserialize)]
#[serde(expecting = "a span as [start, end, label], or an object with those keys")]
struct Entity {
    #[serde(alias = "start_offset")]
    start: i64,
    #[serde(alias = "end_offset")]
    end: i64,
    #[serde(default)]
    label: Option<String>,
    #[serde(default)]
    labels: Vec<String>,
    #[serde(default)]
    score: Option<f32>,
    #[serde(default)]
    text: Option<String>,
}

fn read(source: &Source, _: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Project<'a> {
        #[serde(borrow)]
        annotations: Vec<&'a RawValue>,
    }
    if !(source.keys().has("classes") && source.keys().has("annotations")) {
        return json::collect_all(source, collector, parse);
    }
    let project: Project = json::require(source, &source.text)?;
    json::collect(source, project.annotations.into_iter().map(RawValue::get), collector, parse);
    Ok(())
}

fn parse(json: &str, tally: &mut Tally) -> Parsed {
    let record = if json.starts_with('[') {
        let (text, record): (String, Record) = json::parse(json)?;
        Record { text: Some(text), ..record }
    } else {
        json::parse(json)?
    };
    if matches!(record.answer.as_deref(), Some("reject" | "ignore")) {
        tally.add("rejected or ignored annotations skipped", 1);
        return Ok(None);
    }
    let text = record.text.or_else(|| json::parse(record.data?.get()).ok());
    let text = text.ok_or_else(|| Fault::new("missing field `text`"))?;
    let list = record.spans.or(record.entities).or(record.ents).or(record.label).or(record.labels);
    tally.add("records with no list of spans, kept as sentences without slots", usize::from(list.is_none()));
    let list = list.map_or("[]", RawValue::get);
    let entities: Vec<Entity> = json::parse(list).map_err(|fault| fault.after(offset_in(json, list)))?;

    let offsets = Offsets::code_points(&text);
    let mut spans = Vec::with_capacity(entities.len());
    for Entity { start, end, label, labels, score, text } in entities {
        let bytes = offsets.bytes(start, end, text.as_deref())?;
        let slots = if labels.is_empty() { vec![label.unwrap_or_default()] } else { labels };
        spans.extend(slots.into_iter().map(|slot| Span { score, ..Span::new(slot, bytes.clone()) }));
    }
    Ok(Some(Example { text, spans, intent: record.intent }))
}

pub(super) const STYLE: Style = Style {
    name: FORMAT.name,
    needs_survey: false,
    keeps: Keeps { scores: true, canonical: false, fields: true },
    write,
    finish: |_| {},
};

/// Prodigy's layout, which spaCy's project templates read.
fn write(draft: &mut Draft, row: Row) {
    draft.raw(r#"{"text":"#).string(&row.example.text).raw(r#","spans":["#);
    for (index, (span, range)) in code_points(row.example).enumerate() {
        draft.raw(if index == 0 { r#"{"start":"# } else { r#",{"start":"# }).json(&range.start);
        draft.raw(r#","end":"#).json(&range.end).raw(r#","label":"#).string(&span.slot);
        draft.optional("score", span.score.as_ref()).raw("}");
    }
    draft.raw("]").close_object(row, &["text", "spans", "slots", "answer"]).raw("\n");
}
