//! Snips NLU's YAML: a document for each intent and each entity.

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{Fit, Format, snips_json};
use crate::collector::Collector;
use crate::marks::{self, Dialect};
use crate::source::Source;
use crate::{Error, ReadOptions, json, yaml};

pub(super) const FORMAT: Format = Format {
    name: "snips",
    fit: |source| {
        Fit::Certain.when(yaml::top_level(source, "type").any(|kind| matches!(kind, "intent" | "entity")))
    },
    read,
};

#[derive(Deserialize)]
struct Document {
    name: String,
    #[serde(default)]
    utterances: Vec<Spanned<String>>,
    #[serde(default)]
    slots: Vec<Slot>,
    #[serde(default)]
    values: Vec<serde_json::Value>,
    use_synonyms: Option<bool>,
}

#[derive(Deserialize)]
struct Slot {
    name: String,
    entity: String,
}

fn read(source: &Source, options: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    if json::looks_like_json(&source.text) {
        return snips_json::FORMAT.read(source, options, collector);
    }
    for Document { name, utterances, slots, values, use_synonyms } in yaml::documents(source)? {
        slots.iter().for_each(|slot| collector.synonyms.bind(&slot.name, &slot.entity));
        for utterance in utterances {
            let mut parsed = marks::parse(utterance.value.trim(), Dialect::Snips, &mut collector.tally);
            if let Ok(example) = &mut parsed {
                if example.text.contains('[') && example.text.contains(']') {
                    collector.tally.add(snips_json::TEXTLESS, 1);
                    continue;
                }
                example.intent = Some(name.clone());
                for span in &mut example.spans {
                    if let Some((slot, entity)) = span.slot.split_once(':') {
                        collector.synonyms.bind(slot.trim(), entity.trim());
                        span.slot = slot.trim().into();
                    }
                }
            }
            collector.add(source, yaml::written(source, &utterance), parsed);
        }
        for spellings in
            values.iter().filter_map(|value| value.as_array()).filter(|_| use_synonyms != Some(false))
        {
            let spellings: Vec<String> = spellings.iter().map(json::plain).collect();
            if let [canonical, others @ ..] = &spellings[..] {
                snips_json::add_synonyms(&name, canonical, others, collector);
            }
        }
    }
    Ok(())
}
