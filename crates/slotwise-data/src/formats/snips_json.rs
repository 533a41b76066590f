//! Snips NLU's JSON data set, and the SNIPS benchmark's `{intent: [utterance]}`. An utterance is chunks of text.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use slotwise_core::{Example, Span};

use super::{Fit, Format};
use crate::collector::Collector;
use crate::source::Source;
use crate::synonyms::Scope;
use crate::{Error, ReadOptions, json};

pub(super) const FORMAT: Format = Format { name: "snips-json", fit, read };

/// Snips fills such slots with made-up values; those are no one's labels.
pub(super) const TEXTLESS: &str = "utterances skipped, as a slot in them has no text";

fn fit(source: &Source) -> Fit {
    let keys = source.keys();
    Fit::Certain.when(!keys.has_any(&["text", "data"]) && (keys.has("*.data") || is_dataset(source)))
}

fn is_dataset(source: &Source) -> bool {
    source.keys().has("intents") && source.keys().has_any(&["entities", "language"])
}

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow)]
    intents: BTreeMap<String, Intent<'a>>,
    #[serde(default)]
    entities: BTreeMap<String, Entity>,
}

#[derive(Deserialize)]
struct Intent<'a> {
    #[serde(borrow)]
    utterances: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Entity {
    #[serde(default)]
    data: Vec<Value>,
    use_synonyms: Option<bool>,
}

#[derive(Deserialize)]
struct Value {
    value: String,
    #[serde(default)]
    synonyms: Vec<String>,
}

#[derive(Deserialize)]
struct Utterance {
    data: Vec<Chunk>,
}

#[derive(Deserialize)]
struct Chunk {
    text: Option<String>,
    entity: Option<String>,
    slot_name: Option<String>,
}

pub(super) fn add_synonyms(entity: &str, canonical: &str, others: &[String], collector: &mut Collector) {
    others.iter().for_each(|other| collector.add_synonym(Scope::Entity(entity.into()), other, canonical));
}

fn read(source: &Source, _: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    let intents: BTreeMap<String, Vec<&RawValue>> = if is_dataset(source) {
        let File { intents, entities } = json::require(source, &source.text)?;
        for (name, entity) in entities.iter().filter(|(_, entity)| entity.use_synonyms != Some(false)) {
            entity.data.iter().for_each(|value| add_synonyms(name, &value.value, &value.synonyms, collector));
        }
        intents.into_iter().map(|(name, intent)| (name, intent.utterances)).collect()
    } else {
        json::require(source, &source.text)?
    };
    let mut bindings = Vec::new();
    for (intent, utterances) in json::in_file_order(intents, |utterances| utterances.first().copied()) {
        json::collect(source, utterances.into_iter().map(RawValue::get), collector, |utterance, tally| {
            let mut example = Example { intent: Some(intent.clone()), ..Example::default() };
            for Chunk { text, entity, slot_name } in json::parse::<Utterance>(utterance)?.data {
                let Some(text) = text else {
                    tally.add(TEXTLESS, 1);
                    return Ok(None);
                };
                let start = example.text.len();
                example.text.push_str(&text);
                if let Some(slot) = slot_name.or(entity.clone()) {
                    bindings.extend(entity.map(|entity| (slot.clone(), entity)));
                    example.spans.push(Span::new(slot, start..example.text.len()));
                }
            }
            Ok(Some(example))
        });
    }
    bindings.iter().for_each(|(slot, entity)| collector.synonyms.bind(slot, entity));
    Ok(())
}
