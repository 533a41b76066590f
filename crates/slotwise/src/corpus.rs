//! Source data: labelled sentences from other domains, which teach what tagging is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rand::Rng as _;
use rand::seq::{IndexedMutRandom, SliceRandom};
use slotwise_core::Example;
use slotwise_crf::MAX_SLOTS;
use slotwise_data::{Dataset, Episode, ReadOptions};
use slotwise_method::Task;
use slotwise_nn::Rng;
use slotwise_prompts::{Slot, name_slots};

use crate::train::checked_labels;
use crate::{Error, Result};

/// The share of sentences without slots that may be drawn from a large schema, where they can be the most.
const SLOT_FREE_SHARE: f64 = 0.1;
/// The share of sentences that is shown as if typed in haste: in lower case, without closing punctuation.
const CASUAL_SHARE: f64 = 0.5;
/// An intent with fewer sentences says too little about which slots belong to it.
const MIN_SCHEMA_SENTENCES: usize = 100;

/// Labelled data from another domain.
#[derive(Clone, Debug)]
pub struct Corpus {
    /// Groups of sentences. Within a group, a slot that a sentence does not label is known to be absent from it.
    pub schemas: Vec<Vec<Example>>,
    /// Episodes for the metric methods to train on. Without any, they draw their own from `schemas`.
    pub episodes: Vec<Episode>,
    /// How much of the training it gets, relative to other corpora.
    pub weight: f32,
}

impl Corpus {
    /// A corpus of weight 1.
    pub fn new(schemas: Vec<Vec<Example>>) -> Self {
        Self { schemas, episodes: Vec::new(), weight: 1.0 }
    }

    /// A schema for each domain, which holds each of its sentences once.
    pub fn from_episodes(episodes: Vec<Episode>) -> Self {
        let (mut schemas, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for Episode { domain, support, query } in &episodes {
            let new = support.iter().chain(query).filter(|example| seen.insert((domain, &example.text)));
            schemas.entry(domain).or_default().extend(new.cloned());
        }
        let schemas = schemas.into_values().collect();
        Self { episodes, ..Self::new(schemas) }
    }

    /// Reads a file or a folder, in any format. Episode files keep their episodes.
    /// The second value lists what was repaired or skipped.
    pub fn read(
        path: impl AsRef<Path>,
        options: &ReadOptions,
    ) -> Result<(Self, Vec<String>), slotwise_data::Error> {
        let mut dataset = slotwise_data::read(&[path], options)?;
        let episodes = dataset.files.iter().map(slotwise_data::read_episodes).collect::<Result<Vec<_>, _>>();
        Ok(match episodes {
            Ok(episodes) => (Self::from_episodes(episodes.concat()), Vec::new()),
            Err(_) => {
                let notices = std::mem::take(&mut dataset.notices);
                (dataset.into(), notices)
            }
        })
    }

    /// Its schemas that have any value, each weighted by the square root of its size, so that small ones count too.
    pub(crate) fn drawable(&self, rng: &mut Rng) -> Result<Vec<Schema<'_>>> {
        let mut schemas = Vec::new();
        for examples in self.schemas.iter().filter(|all| all.iter().any(|example| !example.spans.is_empty()))
        {
            let slots = slots_of(examples, &BTreeMap::new())?;
            let is_small = examples.len() < MIN_SCHEMA_SENTENCES;
            let kept = examples
                .iter()
                .filter(|example| is_small || !example.spans.is_empty() || rng.random_bool(SLOT_FREE_SHARE));
            let mut pool = Vec::from_iter(kept);
            pool.shuffle(rng);
            schemas.push(Schema { weight: (pool.len() as f32).sqrt(), pool, slots });
        }
        let total: f32 = schemas.iter().map(|schema| schema.weight).sum();
        schemas.iter_mut().for_each(|schema| schema.weight *= self.weight / total);
        Ok(schemas)
    }
}

/// A schema for each file. One whose intents all have a hundred sentences has a schema for each of them.
impl From<Dataset> for Corpus {
    fn from(dataset: Dataset) -> Self {
        let mut files = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for (example, origin) in dataset.examples.into_iter().zip(dataset.origins) {
            files.entry(origin.file).or_default().entry(example.intent.clone()).or_default().push(example);
        }
        let schemas = files.into_values().flat_map(|intents| {
            let intents = Vec::from_iter(intents.into_values());
            let are_large = intents.iter().all(|examples| examples.len() >= MIN_SCHEMA_SENTENCES);
            if are_large { intents } else { vec![intents.concat()] }
        });
        Self::new(schemas.collect())
    }
}

/// One schema's sentences, in random order.
pub(crate) struct Schema<'a> {
    pub pool: Vec<&'a Example>,
    pub weight: f32,
    slots: Vec<Slot>,
}

fn slots_of(examples: &[Example], words: &BTreeMap<String, String>) -> Result<Vec<Slot>> {
    Ok(name_slots(&Vec::from_iter(checked_labels(examples)?), words)?)
}

/// The slots of a source that a CRF is to learn from.
pub(crate) fn crf_slots(examples: &[Example], words: &BTreeMap<String, String>) -> Result<Vec<Slot>> {
    let slots = slots_of(examples, words)?;
    if slots.len() > MAX_SLOTS {
        return Err(Error::BadOption(format!(
            "a source has {} slots, and the limit is {MAX_SLOTS}",
            slots.len()
        )));
    }
    Ok(slots)
}

/// Draws `sentences` sentences by the weights of their schemas. Small schemas are gone through several times.
pub(crate) fn draw(corpora: &[Corpus], sentences: usize, rng: &mut Rng) -> Result<Vec<Task>> {
    let schemas = corpora.iter().map(|corpus| corpus.drawable(rng)).collect::<Result<Vec<_>>>()?;
    let mut decks = Vec::from_iter(schemas.into_iter().flatten().map(|schema| (schema, Vec::new())));
    for _ in 0..sentences {
        let (schema, drawn) =
            decks.choose_weighted_mut(rng, |(schema, _)| schema.weight).map_err(|_| Error::NoSpans)?;
        let mut example = schema.pool[drawn.len() % schema.pool.len()].clone();
        if rng.random_bool(CASUAL_SHARE) {
            let labelled = example.spans.last().map_or(0, |span| span.bytes.end);
            example.text.make_ascii_lowercase();
            example.text.truncate(example.text.trim_end_matches(['.', '?', '!', ' ']).len().max(labelled));
        }
        drawn.push(example);
    }
    Ok(decks.into_iter().map(|(schema, examples)| Task { slots: schema.slots, examples }).collect())
}

#[cfg(test)]
mod tests {
    use slotwise_core::Span;
    use slotwise_nn::seeded;

    use super::*;

    #[test]
    fn corpora_are_drawn_by_weight_and_schemas_by_the_root_of_their_size() {
        let schema =
            |size| vec![Example::new("Call Ann Jr.!", vec![Span::new("name", 5..12)]).unwrap(); size];
        let corpora = [
            Corpus { weight: 2.0, ..Corpus::new(vec![schema(100), schema(900), vec![Example::default()]]) },
            Corpus::new(vec![schema(5)]),
        ];
        let tasks = draw(&corpora, 6000, &mut seeded(1, "test")).unwrap();
        assert_eq!(Vec::from_iter(tasks.iter().map(|task| (task.examples.len() + 250) / 500)), [2, 6, 4]);
        let texts: std::collections::BTreeSet<_> =
            tasks[0].examples.iter().map(|example| &*example.text).collect();
        assert_eq!(Vec::from_iter(texts), ["Call Ann Jr.!", "call ann jr."]);
    }
}
