//! Rasa's YAML: blocks of `intent`, `synonym`, `regex` and `lookup` under `nlu`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_saphyr::Spanned;
use slotwise_core::Example;

use super::rasa_json::{self, UNUSED_BLOCKS};
use super::{Fit, Format};
use crate::collector::Collector;
use crate::error::Fault;
use crate::marks::{self, Dialect};
use crate::source::{Source, offset_in};
use crate::synonyms::Scope;
use crate::write::{Draft, Keeps, Row, Style};
use crate::{Error, ReadOptions, json, yaml};

pub(super) const FORMAT: Format = Format {
    name: "rasa",
    fit: |source| Fit::Certain.when(yaml::top_level(source, "nlu").next().is_some()),
    read,
};

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    nlu: Option<Vec<Spanned<Block>>>,
}

#[derive(Deserialize)]
struct Block {
    intent: Option<String>,
    synonym: Option<String>,
    regex: Option<IgnoredAny>,
    lookup: Option<IgnoredAny>,
    examples: Option<Spanned<Examples>>,
}

/// Not `#[serde(untagged)]`, which would lose the items' places.
enum Examples {
    Lines(String),
    List(Vec<Spanned<Item>>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a sentence, or a map with `text`")]
enum Item {
    Bare(String),
    Described { text: String },
}

impl<'de> Deserialize<'de> for Examples {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Examples;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a block of `- ` lines or a list")
            }

            fn visit_str<E: de::Error>(self, lines: &str) -> Result<Examples, E> {
                Ok(Examples::Lines(lines.into()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Examples, A::Error> {
                std::iter::from_fn(|| items.next_element().transpose())
                    .collect::<Result<_, _>>()
                    .map(Examples::List)
            }
        }
        deserializer.deserialize_any(Either)
    }
}

/// Each example of a block, with its offset in the source.
fn items<'a>(
    source: &Source,
    examples: &'a Spanned<Examples>,
    collector: &mut Collector,
) -> Vec<(usize, &'a str)> {
    let place = |written: &str| offset_in(&source.text, written);
    let lines = match &examples.value {
        Examples::Lines(lines) => lines,
        Examples::List(items) => {
            let item = |item: &'a Spanned<Item>| {
                let (Item::Bare(text) | Item::Described { text }) = &item.value;
                (place(yaml::written(source, item)), text.trim())
            };
            return items.iter().map(item).collect();
        }
    };
    let block = yaml::written(source, examples);
    let (mut written, mut items) = (block.lines().map(str::trim), Vec::new());
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let offset = place(written.find(|&written| written == line).unwrap_or(block));
        match line.strip_prefix('-').map(str::trim_start) {
            Some(item) => items.push((offset + offset_in(line, item), item)),
            None if line.starts_with('#') => collector.tally.add("comment lines skipped", 1),
            None => collector.add_at(source, offset, Err(Fault::new("an example must start with `- `"))),
        }
    }
    items
}

fn read(source: &Source, options: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    if json::looks_like_json(&source.text) {
        return rasa_json::FORMAT.read(source, options, collector);
    }
    for spanned in yaml::documents::<File>(source)?.iter().flat_map(|file| file.nlu.iter().flatten()) {
        match &spanned.value {
            Block { intent: Some(intent), examples: Some(examples), .. } => {
                for (offset, item) in items(source, examples, collector) {
                    let intent = Some(intent.clone()).filter(|intent| intent != NO_INTENT);
                    let parsed = marks::parse(item, Dialect::Rasa, &mut collector.tally);
                    collector.add_at(source, offset, parsed.map(|example| Example { intent, ..example }));
                }
            }
            Block { synonym: Some(canonical), examples: Some(examples), .. } => {
                for (_, item) in items(source, examples, collector) {
                    collector.add_synonym(Scope::All, item, canonical);
                }
            }
            Block { regex: Some(_), .. } | Block { lookup: Some(_), .. } => {
                collector.tally.add(UNUSED_BLOCKS, 1)
            }
            Block { examples: None, .. } => collector.tally.add("blocks with no `examples`", 1),
            _ => {
                let fault = Fault::new("a block needs one of `intent`, `synonym`, `regex` and `lookup`");
                collector.add(source, yaml::written(source, spanned), Err(fault));
            }
        }
    }
    Ok(())
}

pub(super) const STYLE: Style = Style {
    name: FORMAT.name,
    needs_survey: false,
    keeps: Keeps { scores: false, canonical: true, fields: false },
    write,
    finish,
};

/// Rasa files every sentence under an intent.
const NO_INTENT: &str = "no_intent";

const HEAD: &str = "version: \"3.1\"\nnlu:\n";

fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

fn open_block(draft: &mut Draft, kind: &str, name: &str) {
    if draft.heading.replace(vec![name.into()]).is_none() {
        draft.raw(HEAD);
    }
    draft.raw("- ").raw(kind).raw(": ").json(name).raw("\n  examples: |\n");
}

fn write(draft: &mut Draft, Row { example, .. }: Row) {
    let marked = marks::render(example, Dialect::Rasa).unwrap_or_default();
    let line = marked.trim().replace(['\t', '\r', '\n'], " ");
    let intent = example.intent.as_deref().unwrap_or(NO_INTENT);
    if line.is_empty() || line.contains(is_unprintable) || intent.contains(is_unprintable) {
        return draft.tally.add(
            "sentences left out, being blank or holding control characters or brackets that read as marks",
            1,
        );
    }
    draft.tally.add("sentences whose white space changes, to fit a line", usize::from(line != marked));
    draft
        .tally
        .add("sentences without an intent, filed under `no_intent`", usize::from(example.intent.is_none()));
    if draft.heading.as_ref().is_none_or(|heading| heading[..] != [intent]) {
        open_block(draft, "intent", intent);
    }
    draft.raw("    - ").raw(&line).raw("\n");
}

fn finish(draft: &mut Draft) {
    let synonyms = std::mem::take(&mut draft.content.synonyms);
    let mut spellings: BTreeMap<&String, BTreeSet<&String>> = BTreeMap::new();
    for (value, canonical) in synonyms.values().flatten() {
        if value.contains(is_unprintable) || canonical.contains(is_unprintable) {
            draft.tally.add("synonyms left out, holding control characters", 1);
        } else {
            spellings.entry(canonical).or_default().insert(value);
        }
    }
    for (canonical, values) in spellings {
        open_block(draft, "synonym", canonical);
        for value in values {
            draft.raw("    - ").raw(value).raw("\n");
        }
    }
    if draft.heading.is_none() {
        draft.raw(HEAD.trim_end()).raw(" []\n");
    }
}
