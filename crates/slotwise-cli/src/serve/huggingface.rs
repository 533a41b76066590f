//! The token-classification protocol of Hugging Face's inference API.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use slotwise::Tagged;
use slotwise_core::Units;

use super::Server;
use super::refusal::{Body, Refusal};

#[derive(Deserialize)]
pub struct Request {
    inputs: Inputs,
    parameters: Option<Parameters>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Inputs {
    One(String),
    Many(Vec<String>),
}

/// `stride` is accepted and has no effect: long texts are always read in windows.
#[derive(Default, Deserialize)]
struct Parameters {
    aggregation_strategy: Option<Strategy>,
    ignore_labels: Option<Vec<String>>,
}

/// The model predicts whole values, so every way of grouping tokens gives the same groups.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Strategy {
    None,
    #[serde(alias = "first", alias = "average", alias = "max")]
    Simple,
}

#[derive(Debug, PartialEq, Serialize)]
struct Entity {
    #[serde(flatten)]
    kind: Kind,
    score: Option<f32>,
    word: String,
    start: usize,
    end: usize,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Kind {
    Group { entity_group: String },
    Token { entity: String, index: usize },
}

pub async fn classify(
    State(server): State<Arc<Server>>,
    Body(request): Body<Request>,
) -> Result<Response, Refusal> {
    let parameters = request.parameters.unwrap_or_default();
    let (is_one, texts) = match request.inputs {
        Inputs::One(text) => (true, vec![text]),
        Inputs::Many(texts) => (false, texts),
    };
    let answers = server.queue.tag(texts, false).await?;
    let lists = Vec::from_iter(answers.into_iter().map(|answer| entities(answer.tagged, &parameters)));
    Ok(if is_one { Json(&lists[0]).into_response() } else { Json(lists).into_response() })
}

fn entities(tagged: Tagged, parameters: &Parameters) -> Vec<Entity> {
    let mut entities = if parameters.aggregation_strategy == Some(Strategy::None) {
        tokens(&tagged)
    } else {
        let groups = tagged.slots.into_iter().map(|found| {
            let (kind, word) = (Kind::Group { entity_group: found.slot }, found.value);
            Entity { kind, score: found.score, word, start: found.start, end: found.end }
        });
        groups.collect()
    };
    let ignored = parameters.ignore_labels.as_deref().unwrap_or_default();
    entities.retain(
        |Entity { kind: Kind::Group { entity_group: label } | Kind::Token { entity: label, .. }, .. }| {
            !ignored.contains(label)
        },
    );
    entities
}

/// An item for each unit of each value. Indices start at 1, as they do after a tokenizer's opening token.
fn tokens(tagged: &Tagged) -> Vec<Entity> {
    let (units, mut values) = (Units::new(&tagged.text), tagged.slots.iter().peekable());
    let (mut entities, mut byte, mut end) = (Vec::new(), 0, 0);
    for (index, word) in units.iter().enumerate() {
        let bytes = units.bytes_of(index..index + 1);
        let start = end + tagged.text[byte..bytes.start].chars().count();
        (byte, end) = (bytes.end, start + word.chars().count());
        values.next_if(|found| found.end <= start);
        if let Some(found) = values.peek().filter(|found| found.start <= start) {
            let entity = format!("{}-{}", if found.start == start { "B" } else { "I" }, found.slot);
            entities.push(Entity {
                kind: Kind::Token { entity, index: index + 1 },
                score: found.score,
                word: word.into(),
                start,
                end,
            });
        }
    }
    entities
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use slotwise::{Example, Span};

    use super::*;

    #[test]
    fn values_become_groups_or_tagged_tokens() {
        let spans = [("city", 3..13), ("day", 14..17)]
            .map(|(slot, bytes)| Span { score: Some(0.5), ..Span::new(slot, bytes) });
        let tagged = Tagged::from(Example::new("à São Paulo now", spans.into()).unwrap());
        let with = |parameters| json!(entities(tagged.clone(), &serde_json::from_value(parameters).unwrap()));
        assert_eq!(
            with(json!({"aggregation_strategy": "max", "ignore_labels": ["day"], "stride": 3})),
            json!([{"entity_group": "city", "score": 0.5, "word": "São Paulo", "start": 2, "end": 11}])
        );
        assert_eq!(
            with(json!({"aggregation_strategy": "none"})),
            json!([
                {"entity": "B-city", "index": 2, "score": 0.5, "word": "São", "start": 2, "end": 5},
                {"entity": "I-city", "index": 3, "score": 0.5, "word": "Paulo", "start": 6, "end": 11},
                {"entity": "B-day", "index": 4, "score": 0.5, "word": "now", "start": 12, "end": 15},
            ])
        );
    }
}
