//! Label Studio's tasks, with spans in `annotations[].result[].value`.

use serde::Deserialize;
use serde_json::{Map, Value};
use slotwise_core::{Example, Span};

use super::{Fit, Format};
use crate::collector::Tally;
use crate::error::Fault;
use crate::json::{self, Parsed};
use crate::offsets::{Offsets, code_points};
use crate::write::{Draft, Keeps, Row, Style};

pub(super) const FORMAT: Format = Format {
    name: "label-studio",
    fit: |source| {
        let keys = source.keys();
        Fit::Certain.when(keys.has("data") && keys.has_any(&["annotations", "completions", "predictions"]))
    },
    read: |source, options, collector| {
        json::collect_all(source, collector, |task, tally| parse(task, options.predictions, tally))
    },
};

#[derive(Deserialize)]
#[serde(expecting = "a task with `data`")]
struct Task {
    data: Map<String, Value>,
    #[serde(default, alias = "completions")]
    annotations: Vec<Annotation>,
    /// Exports list these by their ids alone.
    #[serde(default)]
    predictions: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotation {
    result: Vec<Region>,
    #[serde(alias = "skipped")]
    was_cancelled: bool,
    ground_truth: bool,
}

#[derive(Deserialize)]
struct Region {
    #[serde(default)]
    from_name: String,
    to_name: Option<String>,
    #[serde(default)]
    value: Value,
    score: Option<f32>,
}

#[derive(Deserialize)]
struct Labelled {
    start: i64,
    end: i64,
    text: Option<String>,
    labels: Vec<String>,
}

fn parse(task: &str, use_predictions: bool, tally: &mut Tally) -> Parsed {
    let task: Task = json::parse(task)?;
    let Some(Annotation { result, .. }) = choose(task.annotations, task.predictions, use_predictions, tally)?
    else {
        return Ok(None);
    };
    let text = text_of(&task.data, &result)?;
    let mut intent = task.data.get("intent").and_then(Value::as_str).map(str::to_owned);
    let (offsets, old_offsets) = (Offsets::code_points(text), Offsets::utf16(text));
    let mut spans = Vec::new();
    for Region { from_name, value, score, .. } in result {
        if value.get("labels").is_some() {
            let Labelled { start, end, text, labels } = from_value(value)?;
            // An export escapes the line breaks in a region's text.
            let locate = |offsets: &Offsets| {
                offsets.bytes(start, end, text.as_deref()).or_else(|fault| {
                    offsets
                        .bytes(start, end, text.as_ref().map(|text| text.replace("\\n", "\n")).as_deref())
                        .or(Err(fault))
                })
            };
            let bytes = locate(&offsets).or_else(|fault| {
                locate(&old_offsets)
                    .inspect(|_| tally.add("spans whose offsets count UTF-16 units", 1))
                    .or(Err(fault))
            })?;
            tally.add("regions without a label skipped", usize::from(labels.is_empty()));
            spans.extend(labels.into_iter().map(|slot| Span { score, ..Span::new(slot, bytes.clone()) }));
        } else if let Some(choice) =
            value["choices"][0].as_str().filter(|_| from_name.eq_ignore_ascii_case("intent"))
        {
            intent = Some(choice.into());
        } else {
            tally.add("results of other types skipped", 1);
        }
    }
    Ok(Some(Example { text: text.into(), spans, intent }))
}

fn from_value<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, Fault> {
    serde_json::from_value(value).map_err(|error| Fault::new(format!("in a result: {error}")))
}

/// The annotation that counts: the ground truth, or else the last that was not cancelled.
fn choose(
    mut annotations: Vec<Annotation>,
    mut predictions: Vec<Value>,
    use_predictions: bool,
    tally: &mut Tally,
) -> Result<Option<Annotation>, Fault> {
    if use_predictions && let Some(prediction) = predictions.pop().filter(Value::is_object) {
        return from_value(prediction).map(Some);
    }
    let all = annotations.len();
    annotations.retain(|annotation| !annotation.was_cancelled);
    tally.add("cancelled annotations skipped", all - annotations.len());
    tally.add("further annotations of a task skipped", annotations.len().saturating_sub(1));
    if all == 0 && predictions.is_empty() {
        tally.add("tasks without annotations skipped", 1);
    } else if all == 0 {
        tally.add("tasks with predictions but no annotations skipped", 1);
    }
    Ok(annotations.into_iter().max_by_key(|annotation| annotation.ground_truth))
}

/// An export does not say which field was labelled, so it is `text`, the regions' target, or the only string.
fn text_of<'a>(data: &'a Map<String, Value>, regions: &[Region]) -> Result<&'a str, Fault> {
    let mut names = ["text"].into_iter().chain(regions.iter().filter_map(|region| region.to_name.as_deref()));
    let strings: Vec<&str> =
        data.iter().filter(|(key, _)| *key != "intent").filter_map(|(_, value)| value.as_str()).collect();
    match (names.find_map(|name| data.get(name)?.as_str()), &strings[..]) {
        (Some(text), _) | (None, &[text]) => Ok(text),
        _ => Err(Fault::new(format!(
            "cannot tell which of {:?} is the text; rename it `text`",
            data.keys().collect::<Vec<_>>()
        ))),
    }
}

pub(super) const STYLE: Style = Style {
    name: FORMAT.name,
    needs_survey: true,
    keeps: Keeps { scores: true, canonical: false, fields: true },
    write,
    finish: |draft| {
        draft.raw(if draft.count == 0 { "[]\n" } else { "\n]\n" });
    },
};

/// The names `label` and `text` are those of Label Studio's template for named entities.
fn write(draft: &mut Draft, row: Row) {
    let kind = if draft.content.predicted { "predictions" } else { "annotations" };
    draft.raw(if draft.count == 0 { "[\n" } else { ",\n" });
    draft.raw(r#"{"data":{"text":"#).string(&row.example.text).close_object(row, &["text"]);
    draft.raw(",").json(kind).raw(r#":[{"result":["#);
    for (index, (span, range)) in code_points(row.example).enumerate() {
        draft
            .raw(if index == 0 { "{" } else { ",{" })
            .raw(r#""from_name":"label","to_name":"text","type":"labels""#);
        draft.optional("score", span.score.as_ref()).raw(r#","value":{"start":"#).json(&range.start);
        draft.raw(r#","end":"#).json(&range.end).raw(r#","text":"#).string(row.example.value(span));
        draft.raw(r#","labels":["#).string(&span.slot).raw("]}}");
    }
    // The least sure span scores the task, so that sorting by score brings up what to correct first.
    let scores = row.example.spans.iter().filter_map(|span| span.score).filter(|_| kind == "predictions");
    draft.raw("]").optional("score", scores.reduce(f32::min).as_ref()).raw("}]}");
}
