//! Hugging Face data sets as JSON: `tokens`, and a tag for each by name or by number.

use serde::Deserialize;
use serde_json::Value;
use slotwise_core::Example;

use super::{Fit, Format};
use crate::collector::Collector;
use crate::error::Fault;
use crate::source::Source;
use crate::{Error, ReadOptions, json, tags};

pub(super) const FORMAT: Format = Format { name: "huggingface", fit, read };

fn fit(source: &Source) -> Fit {
    let keys = source.keys();
    // Prodigy's tokens are objects.
    let has_tokens = keys.has_any(&["tokens", "words"]) && !keys.has("tokens.text");
    Fit::Certain.when(has_tokens && keys.has_any(&["ner_tags", "tags", "labels"]))
}

#[derive(Deserialize)]
struct Record {
    #[serde(alias = "words")]
    tokens: Vec<String>,
    ner_tags: Option<Vec<Value>>,
    tags: Option<Vec<Value>>,
    labels: Option<Vec<Value>>,
    intent: Option<Value>,
}

fn read(source: &Source, options: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    let (names, mut needs_names) = (&options.tag_names, false);
    json::collect_all(source, collector, |record, tally| {
        let Record { tokens, ner_tags, tags, labels, intent } = json::parse(record)?;
        let tags = ner_tags.or(tags).or(labels).ok_or_else(|| Fault::new("missing field `ner_tags`"))?;
        needs_names |= names.is_empty() && tags.iter().any(Value::is_number);
        if needs_names {
            return Ok(None);
        }
        let name = |tag: &Value| match tag.as_u64() {
            Some(number) => names.get(number as usize).cloned().ok_or_else(|| {
                Fault::new(format!("tag {number} is past the {} names of --tag-names", names.len()))
            }),
            None => Ok(json::plain(tag)),
        };
        let tags = tags.iter().map(name).collect::<Result<Vec<_>, _>>()?;
        Ok(Some(Example { intent: intent.as_ref().map(json::plain), ..tags::join(&tokens, &tags, tally)? }))
    })?;
    if needs_names {
        let message = "the tags are numbers; give their names in order, as in --tag-names O,B-PER,I-PER";
        return Err(source.unreadable(Fault::new(message)));
    }
    Ok(())
}
