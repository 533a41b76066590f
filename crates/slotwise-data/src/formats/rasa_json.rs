//! Rasa's older JSON: `rasa_nlu_data.common_examples`, or such examples as a bare list.

use serde::Deserialize;
use serde_json::value::RawValue;
use slotwise_core::Example;

use super::{Fit, Format};
use crate::collector::{Collector, Tally};
use crate::error::Fault;
use crate::marks::Entity;
use crate::offsets::Offsets;
use crate::source::Source;
use crate::synonyms::Scope;
use crate::{Error, ReadOptions, json};

pub(super) const FORMAT: Format = Format {
    name: "rasa-json",
    fit: |source| Fit::Certain.when(source.keys().has_any(&["rasa_nlu_data", "entities.entity"])),
    read,
};

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow)]
    rasa_nlu_data: Data<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data<'a> {
    #[serde(borrow)]
    common_examples: Vec<&'a RawValue>,
    entity_synonyms: Vec<Synonym>,
    regex_features: Vec<&'a RawValue>,
    lookup_tables: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Synonym {
    value: String,
    synonyms: Vec<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `text` and `entities`")]
struct Message {
    text: String,
    intent: Option<String>,
    #[serde(default)]
    entities: Vec<Located>,
}

#[derive(Deserialize)]
struct Located {
    start: i64,
    end: i64,
    #[serde(flatten)]
    entity: Entity,
}

fn read(source: &Source, _: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    if !source.keys().has("rasa_nlu_data") {
        return json::collect_all(source, collector, |record, tally| parse(record, tally).map(Some));
    }
    let data = json::require::<File>(source, &source.text)?.rasa_nlu_data;
    let examples = data.common_examples.into_iter().map(RawValue::get);
    json::collect(source, examples, collector, |record, tally| parse(record, tally).map(Some));
    for Synonym { value, synonyms } in data.entity_synonyms {
        synonyms.iter().for_each(|synonym| collector.add_synonym(Scope::All, synonym, &value));
    }
    collector.tally.add(UNUSED_BLOCKS, data.regex_features.len() + data.lookup_tables.len());
    Ok(())
}

pub(super) const UNUSED_BLOCKS: &str = "regular expressions and lookup tables not used";

fn parse(record: &str, tally: &mut Tally) -> Result<Example, Fault> {
    let Message { text, intent, entities } = json::parse(record)?;
    let offsets = Offsets::code_points(&text);
    let spans = entities
        .into_iter()
        .map(|Located { start, end, entity }| Ok(entity.span(&text, offsets.bytes(start, end, None)?, tally)))
        .collect::<Result<_, _>>()?;
    Ok(Example { text, spans, intent })
}
