use std::collections::BTreeMap;
use std::path::PathBuf;

use slotwise_core::{Example, Observer};
use slotwise_data::Synonyms;
use slotwise_method::Course;
use slotwise_nn::{BaseId, Precision, Recipe, Storage};

use crate::methods::Input;
use crate::{Corpus, Error, Method, Model, Result, Shape};

/// The base of the bundled starts.
const DEFAULT_BASE: &str = "facebook/bart-base";
const DEFAULT_BASE_FINGERPRINT: &str = "84fb218a79b6ca695697e2cdbd81a57ce17bc416c13b2f2e3886e9d6b35e5c2b";

/// What a base is, wherever it lies. A copy of the default base in a folder can use the bundled starts.
fn identity(base: &BaseId) -> &str {
    match base {
        BaseId::Hub { hub, .. } => hub,
        BaseId::Folder { fingerprint, .. } => match fingerprint.as_deref().unwrap_or_default() {
            DEFAULT_BASE_FINGERPRINT => DEFAULT_BASE,
            other => other,
        },
    }
}

/// What training starts from.
#[derive(Clone, Debug, Default)]
pub enum Start {
    /// [`Accurate`](Self::Accurate) for inverse prompting on BART-base, and [`None`](Self::None) otherwise.
    #[default]
    Auto,
    /// The bundled start with the whole of BART-base and two rounds.
    Accurate,
    /// The bundled start with two decoder layers and one round.
    Fast,
    /// The bare base.
    None,
    /// A start of your own, or an earlier model, which goes on learning or takes a new support set.
    Model(Box<Model>),
}

/// The optimizer's settings. Each follows the method and the number of sentences unless it is set.
/// For a method that takes a support set, they apply to its training on sources.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hyperparameters {
    /// Passes over the sentences.
    pub epochs: Option<usize>,
    /// Sentences in a step.
    pub batch: Option<usize>,
    /// The highest learning rate.
    pub rate: Option<f32>,
    /// The share of activations that is dropped.
    pub dropout: Option<f32>,
}

/// How to train. Set what you need, and take the rest from `..Default::default()`.
#[derive(Clone, Debug, Default)]
pub struct TrainOptions {
    /// What to start from.
    pub from: Start,
    /// How to find values. A model in `from` brings its own.
    pub method: Option<Method>,
    /// A hub id or a folder of a checkpoint, in place of the method's own. A model in `from` brings its own.
    pub base: Option<String>,
    /// The same data and seed give the same model.
    pub seed: u64,
    /// How to name some labels in prompts.
    pub slot_words: BTreeMap<String, String>,
    /// TOML text that replaces some of the prompt templates.
    pub prompts: Option<String>,
    /// Raw sentences from the same domain to learn from as well.
    pub unlabelled: Vec<String>,
    /// Labelled data from other domains or tasks.
    pub sources: Vec<Corpus>,
    /// How many of their sentences to draw, for a method that learns from them first.
    pub source_sentences: Option<usize>,
    /// The slot of the examples that each slot of the sources stands for, where a method shares its outputs.
    pub label_map: BTreeMap<String, String>,
    /// Labelled sentences for early stopping.
    pub dev: Vec<Example>,
    /// A GloVe or word2vec text file, for the recurrent taggers.
    pub embeddings: Option<PathBuf>,
    /// Changes to the method's [settings](Method::settings), by name.
    pub settings: BTreeMap<String, String>,
    /// Preferred spellings, which the model adds to matching values.
    pub synonyms: Synonyms,
    /// The optimizer's settings.
    pub hyperparameters: Hyperparameters,
    /// The number type of the base's weights in training.
    pub precision: Precision,
    /// Hears of progress, and can stop the run.
    pub observer: Observer,
}

impl Start {
    /// `accurate`, `fast`, `none`, or the folder of a model.
    pub fn parse(name: &str) -> Result<Self> {
        Ok(match name {
            "accurate" => Self::Accurate,
            "fast" => Self::Fast,
            "none" => Self::None,
            folder => Self::Model(Box::new(Model::load(folder)?)),
        })
    }
}

impl TrainOptions {
    /// The model that training adds to.
    pub fn origin(&self) -> Result<Model> {
        let wanted = self.base.as_deref().map(|name| BaseId::parse(name).resolved()).transpose()?;
        let method = self.method.unwrap_or_default();
        let suits_bundled =
            method == Method::Inverse && wanted.as_ref().is_none_or(|base| identity(base) == DEFAULT_BASE);
        let mut model = match &self.from {
            Start::Auto if suits_bundled => Shape::Accurate.bundled(),
            Start::Accurate => Shape::Accurate.bundled(),
            Start::Fast => Shape::Fast.bundled(),
            Start::Auto | Start::None => Model::untrained(method, wanted.clone()),
            Start::Model(model) => Model::clone(model),
        };
        let own = model.method();
        if self.method.is_some_and(|method| method != own) {
            return Err(Error::BadOption(format!(
                "the start uses another method, `{}`; train from none instead",
                own.name()
            )));
        }
        match (&mut model.manifest.base, wanted) {
            (Some(own), Some(wanted)) if identity(own) != identity(&wanted) => {
                let (own, wanted) = (own.name(), wanted.name());
                return Err(Error::BadOption(format!(
                    "the start runs on `{own}`, not `{wanted}`; train from none instead"
                )));
            }
            (Some(own), Some(wanted)) if own.name() != wanted.name() => *own = wanted,
            _ => {}
        }
        model.apply(&self.settings)?;
        if let Some(changes) = self.prompts.as_deref().filter(|_| own.kind().uses.contains(&Input::Prompts)) {
            model.change_prompts(changes)?;
        }
        Ok(model)
    }

    /// Says which of the options that are set `method` has no use for.
    pub(crate) fn mention_unused(&self, method: Method) {
        let mention = |name| self.observer.notice(format!("`{}` has no use for {name}", method.name()));
        if self.base.is_some() && method.kind().base.is_none() {
            mention("a base");
        }
        for (input, is_set, name) in [
            (Input::Sources, !self.sources.is_empty(), "source data"),
            (Input::Unlabelled, !self.unlabelled.is_empty(), "unlabelled text"),
            (Input::Dev, !self.dev.is_empty(), "dev sentences"),
            (Input::Embeddings, self.embeddings.is_some(), "word vectors"),
            (Input::LabelMap, !self.label_map.is_empty(), "a label map"),
            (Input::Prompts, self.prompts.is_some(), "prompt templates"),
        ] {
            if is_set && !method.kind().uses.contains(&input) {
                mention(name);
            }
        }
    }

    pub(crate) fn course(&self, recipe: Recipe, storage: Storage) -> Course {
        Course { recipe, precision: self.precision, storage, observer: self.observer.clone() }
    }
}

impl Hyperparameters {
    /// These settings, with the `usual` ones for those that are unset.
    pub(crate) fn or(&self, usual: Recipe) -> Result<Recipe> {
        let (epochs, batch) = (self.epochs.unwrap_or(usual.epochs), self.batch.unwrap_or(usual.batch));
        let (rate, dropout) = (self.rate.unwrap_or(usual.rate), self.dropout.unwrap_or(usual.dropout));
        if epochs == 0 || batch == 0 {
            return Err(Error::BadOption("epochs and batch size must be at least 1".into()));
        }
        if !(rate > 0.0 && rate.is_finite() && (0.0..1.0).contains(&dropout)) {
            return Err(Error::BadOption(
                "the learning rate must be above 0, and dropout from 0 to under 1".into(),
            ));
        }
        Ok(Recipe { epochs, batch, rate, dropout, seed: usual.seed })
    }
}
