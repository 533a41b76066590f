use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slotwise_data::Synonyms;
use slotwise_nn::{Adapter, Base, BaseId, Recipe};
use slotwise_prompts::{Slot, name_slots};
use slotwise_seq2seq::{Course, Design, Method, Task};

use crate::{Result, TagOptions, Tagger};

/// A trained model: everything that is saved, without the base that it runs on. Clones share the weights.
#[derive(Clone)]
pub struct Model {
    pub(crate) manifest: Manifest,
    /// One for each of the manifest's runs.
    pub(crate) adapters: Vec<Adapter>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format_version: u64,
    pub base: BaseId,
    #[serde(flatten)]
    pub design: Design,
    pub slots: Vec<Slot>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub synonyms: Synonyms,
    /// In the order in which they are merged.
    pub adapters: Vec<Run>,
}

/// One training run, and the file of its adapter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    pub file: String,
    pub sentences: usize,
    #[serde(flatten)]
    pub recipe: Recipe,
}

impl Model {
    pub(crate) fn untrained(base: BaseId, design: Design) -> Self {
        let (format_version, synonyms) = (crate::store::FORMAT_VERSION, Synonyms::new());
        let manifest =
            Manifest { format_version, base, design, slots: Vec::new(), synonyms, adapters: Vec::new() };
        Self { manifest, adapters: Vec::new() }
    }

    /// The labels of the slots that it finds.
    pub fn slots(&self) -> impl Iterator<Item = &str> {
        self.manifest.slots.iter().map(|slot| slot.label.as_str())
    }

    /// A short name that changes whenever the model does.
    pub fn version(&self) -> String {
        format!("slotwise-{}", &slotwise_nn::digest(self.manifest_text().as_bytes())[..8])
    }

    /// The most rounds that it runs unless told otherwise; none for a method that has no rounds.
    pub fn rounds(&self) -> Option<usize> {
        match self.manifest.design.method {
            Method::Inverse { rounds, .. } => Some(rounds),
            Method::Template { .. } => None,
        }
    }

    /// The same weights asked about other slots, by name alone. With a start, this tags without any training.
    pub fn with_slots(mut self, labels: &[impl AsRef<str>]) -> Result<Self> {
        let mut labels = Vec::from_iter(labels.iter().map(AsRef::as_ref));
        labels.sort_unstable();
        labels.dedup();
        self.manifest.slots = name_slots(&labels, &self.words())?;
        Ok(self)
    }

    /// Loads the base and merges the adapters into it, with default options.
    pub fn tagger(&self) -> Result<Tagger> {
        Tagger::new(self, &TagOptions::default())
    }

    pub(crate) fn words(&self) -> BTreeMap<String, String> {
        self.manifest.slots.iter().map(|slot| (slot.label.clone(), slot.words.clone())).collect()
    }

    /// Trains one more adapter.
    pub(crate) fn learn(&mut self, base: &Base, tasks: &[Task], course: &Course) -> Result<()> {
        let adapter =
            slotwise_seq2seq::train(base, &self.adapters, &mut self.manifest.design, tasks, course)?;
        let sentences = tasks.iter().map(|task| task.examples.len()).sum();
        let file = crate::store::file_name(adapter.bytes());
        self.manifest.adapters.push(Run { file, sentences, recipe: course.recipe });
        self.manifest.base = base.id.clone();
        self.adapters.push(adapter);
        Ok(())
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.manifest.fmt(f)
    }
}
