use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slotwise_core::{Example, Observer};
use slotwise_data::Synonyms;
use slotwise_method::Reading;
use slotwise_nn::{Adapter, Base, BaseId, Recipe};
use slotwise_prompts::{Slot, name_slots};

use crate::methods::Fields;
use crate::{Error, Method, Result, TagOptions, Tagger};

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
    pub base: Option<BaseId>,
    pub method: Method,
    #[serde(flatten)]
    pub reading: Reading,
    /// The method's own fields.
    #[serde(flatten)]
    pub design: Fields,
    pub slots: Vec<Slot>,
    /// The examples that the model compares with, if its method does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub support: Vec<Example>,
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
    pub(crate) fn untrained(method: Method, base: Option<BaseId>) -> Self {
        let kind = method.kind();
        let manifest = Manifest {
            format_version: crate::store::FORMAT_VERSION,
            base: kind.base.map(|usual| base.unwrap_or(BaseId::Hub { hub: usual.into(), commit: None })),
            method,
            reading: Reading::NEW,
            design: (kind.design)(),
            slots: Vec::new(),
            support: Vec::new(),
            synonyms: Synonyms::new(),
            adapters: Vec::new(),
        };
        Self { manifest, adapters: Vec::new() }
    }

    /// How it finds values.
    pub fn method(&self) -> Method {
        self.manifest.method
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
        Some(self.manifest.design.get("rounds")?.as_u64()? as usize)
    }

    /// The same weights asked about other slots, by name alone. With a start, this tags without any training.
    pub fn with_slots(mut self, labels: &[impl AsRef<str>]) -> Result<Self> {
        if !self.method().asks_by_name() {
            let method = self.method().name();
            return Err(Error::BadOption(format!(
                "`{method}` cannot find a slot by its name; train it on examples"
            )));
        }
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

    /// Opens its base, and pins it to the very weights that were found.
    pub(crate) fn open_base(&mut self, observer: &Observer) -> Result<Base> {
        let id =
            self.manifest.base.as_mut().ok_or_else(|| Error::BadOption("the model names no base".into()))?;
        Ok(Base::open(id, observer).inspect(|base| *id = base.id.clone())?)
    }

    /// Records one more training run.
    pub(crate) fn add(&mut self, adapter: Adapter, sentences: usize, recipe: Recipe) {
        self.manifest.adapters.push(Run {
            file: crate::store::file_name(adapter.bytes()),
            sentences,
            recipe,
        });
        self.adapters.push(adapter);
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.manifest.fmt(f)
    }
}
