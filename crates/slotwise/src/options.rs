use std::collections::BTreeMap;

use slotwise_core::Observer;
use slotwise_data::Synonyms;
use slotwise_nn::{BaseId, Precision, Recipe};
use slotwise_prompts::Templates;
use slotwise_seq2seq::{Calibration, Design};

use crate::{Error, Model, Result, Shape};

pub(crate) const DEFAULT_BASE: &str = "facebook/bart-base";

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

/// How a model finds values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Asks once per slot what it refers to, then again with the first answers as context.
    #[default]
    Inverse,
    /// The baseline: asks of every n-gram what it is.
    Template {
        /// The longest n-gram, in words and punctuation marks.
        max_span: usize,
    },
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
    /// A start of your own, or an earlier model, whose slots are kept.
    Model(Box<Model>),
}

/// The optimizer's settings. Each follows the number of sentences unless it is set.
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
    /// A hub id or a folder of a BART or GPT-2 checkpoint; BART-base by default. A model in `from` brings its own.
    pub base: Option<String>,
    /// The same data and seed give the same model.
    pub seed: u64,
    /// How to name some labels in prompts.
    pub slot_words: BTreeMap<String, String>,
    /// TOML text that replaces some of the prompt templates.
    pub prompts: Option<String>,
    /// Raw sentences from the same domain to learn from as well.
    pub unlabelled: Vec<String>,
    /// Preferred spellings, which the model adds to matching values.
    pub synonyms: Synonyms,
    /// The optimizer's settings.
    pub hyperparameters: Hyperparameters,
    /// The number type of the base's weights in training.
    pub precision: Precision,
    /// Hears of progress, and can stop the run.
    pub observer: Observer,
}

impl Method {
    /// The longest n-gram of the template method, unless another is given.
    pub const DEFAULT_MAX_SPAN: usize = 8;

    /// `inverse` or `template`.
    pub fn parse(name: &str) -> Result<Self> {
        match name {
            "inverse" => Ok(Self::Inverse),
            "template" => Ok(Self::Template { max_span: Self::DEFAULT_MAX_SPAN }),
            _ => Err(Error::BadOption(format!("there is no method `{name}`; use inverse or template"))),
        }
    }

    pub(crate) fn design(self) -> Design {
        let method = match self {
            Self::Inverse => slotwise_seq2seq::Method::Inverse { rounds: 2, gate: 0.9, floor: 0.95 },
            Self::Template { max_span } => slotwise_seq2seq::Method::Template { max_span },
        };
        Design {
            method,
            decoder_layers: None,
            templates: Templates::default(),
            fold_case: true,
            window: 0,
            calibration: Calibration::NONE,
        }
    }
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
        let base = BaseId::parse(self.base.as_deref().unwrap_or(DEFAULT_BASE)).resolved()?;
        let method = self.method.unwrap_or_default();
        let mut model = match &self.from {
            Start::Auto if method == Method::Inverse && identity(&base) == DEFAULT_BASE => {
                Shape::Accurate.bundled()
            }
            Start::Accurate => Shape::Accurate.bundled(),
            Start::Fast => Shape::Fast.bundled(),
            Start::Auto | Start::None => Model::untrained(base.clone(), method.design()),
            Start::Model(model) => Model::clone(model),
        };
        let manifest = &mut model.manifest;
        if self.base.is_some() && identity(&base) != identity(&manifest.base) {
            let (own, wanted) = (manifest.base.name(), base.name());
            return Err(Error::BadOption(format!(
                "the start runs on `{own}`, not `{wanted}`; train from none instead"
            )));
        }
        if self.base.is_some() && base.name() != manifest.base.name() {
            manifest.base = base;
        }
        if self.method.is_some() {
            let wanted = method.design().method;
            if std::mem::discriminant(&wanted) != std::mem::discriminant(&manifest.design.method) {
                return Err(Error::BadOption(
                    "the start uses another method; train from none instead".into(),
                ));
            }
            if method != Method::Inverse {
                manifest.design.method = wanted;
            }
        }
        manifest.design.templates =
            manifest.design.templates.changed(self.prompts.as_deref().unwrap_or_default())?;
        Ok(model)
    }
}

impl Hyperparameters {
    /// A bare base has the whole task to learn, so it gets larger steps and less noise. One without an encoder takes
    /// longer still: its state for a word has not seen what follows.
    pub(crate) fn for_bare_base(self, sentences: usize, has_encoder: bool) -> Result<Self> {
        let (passes, rate) = if has_encoder { (1, 1e-3) } else { (2, 1.2e-3) };
        Ok(Self {
            epochs: self.epochs.or(Some(passes * self.recipe(sentences, 0)?.epochs)),
            rate: self.rate.or(Some(rate)),
            dropout: self.dropout.or(Some(0.1)),
            ..self
        })
    }

    /// Small sets want many small steps. Large ones learn as much in fewer passes, and faster in larger steps.
    pub(crate) fn recipe(&self, sentences: usize, seed: u64) -> Result<Recipe> {
        const FEWEST_STEPS: usize = 48;
        let size = (sentences as f32 / 100.0).max(1.0);
        let batch = self.batch.unwrap_or((2 * (2.0 * size.sqrt()).round() as usize).min(32));
        if batch == 0 || self.epochs == Some(0) {
            return Err(Error::BadOption("epochs and batch size must be at least 1".into()));
        }
        let epochs = ((12.0 * size.powf(-0.32)).round() as usize)
            .max(FEWEST_STEPS.div_ceil(sentences.div_ceil(batch)));
        let (rate, dropout) = (
            self.rate.unwrap_or(6e-4 * (batch as f32 / 4.0).powf(0.25)),
            self.dropout.unwrap_or(if sentences < 1000 { 0.2 } else { 0.1 }),
        );
        if !(rate > 0.0 && rate.is_finite() && (0.0..1.0).contains(&dropout)) {
            return Err(Error::BadOption(
                "the learning rate must be above 0, and dropout from 0 to under 1".into(),
            ));
        }
        Ok(Recipe { epochs: self.epochs.unwrap_or(epochs), batch, rate, dropout, seed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_follow_the_size_of_the_data() {
        let shapes = [1, 5, 40, 300, 8000, 50_000].map(|sentences| {
            let Recipe { epochs, batch, .. } = Hyperparameters::default().recipe(sentences, 0).unwrap();
            (epochs, batch)
        });
        assert_eq!(shapes, [(48, 4), (24, 4), (12, 4), (8, 6), (3, 32), (2, 32)]);
    }
}
