use std::collections::{BTreeMap, BTreeSet};

use slotwise_core::Example;
use slotwise_data::{Dataset, Episode};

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
