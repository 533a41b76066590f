//! The methods. Each is a [`Kind`], with one line in the list below.

mod example;
mod metric;
mod prompting;
mod recurrent;
mod setting;
mod support;
mod unlabelled;

use serde::{Deserialize, Serialize};
use slotwise_method::{Tagger, Task};
use slotwise_nn::Base;

pub use prompting::Shape;
pub(crate) use setting::Fields;
pub use setting::Setting;

use crate::model::Manifest;
use crate::{Error, Model, Result, TagOptions, TrainOptions};

macro_rules! methods {
    ($($(#[$attribute:meta])* $variant:ident = $name:literal, $kind:path, $about:literal;)*) => {
        /// How a model finds values.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Method {
            $(#[doc = $about] #[serde(rename = $name)] $(#[$attribute])* $variant,)*
        }

        impl Method {
            /// Every method.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            fn entry(self) -> (&'static str, &'static str, &'static Kind) {
                match self {
                    $(Self::$variant => ($name, $about, &$kind),)*
                }
            }
        }
    };
}

methods! {
    #[default]
    Inverse = "inverse", prompting::INVERSE, "Asks BART once per slot what it refers to";
    Template = "template", prompting::TEMPLATE, "Asks BART of every n-gram what it is: a baseline";
    LTapNet = "ltapnet", metric::LTAPNET, "Compares words with a support set and slot names, under a CRF";
    Projection = "projection", metric::PROJECTION, "Projects words on a support set's prototypes, under a CRF";
    SimBert = "simbert", metric::SIMBERT, "Copies the tag of the nearest support word: an untrained baseline";
    Example = "example", example::EXAMPLE, "Matches the starts and ends of a support set's values";
    TagLm = "taglm", recurrent::TAGLM, "A recurrent CRF tagger with the states of a frozen language model";
    Transfer = "transfer", recurrent::TRANSFER, "A small recurrent CRF tagger that can learn beside source tasks";
}

type Pretrain = fn(&mut Model, &TrainOptions) -> Result<()>;
type Load = fn(&Model, Option<&Base>, &TagOptions) -> Result<Box<dyn Tagger>>;

/// All that the rest of the library knows about a method.
pub(crate) struct Kind {
    /// The hub id of its default base, if it has one.
    pub base: Option<&'static str>,
    /// The fields that it adds to a new manifest.
    pub design: fn() -> Fields,
    /// Whether a manifest's fields are its own: always [`setting::fits`].
    pub check: fn(&Manifest) -> serde_json::Result<()>,
    pub settings: &'static [Setting],
    /// The options that it has a use for.
    pub uses: &'static [Input],
    pub adapting: Adapting,
    pub max_slots: usize,
    /// Learns from the options' sources, before it sees any of the user's examples.
    pub pretrain: Option<Pretrain>,
    /// Learns from the user's examples.
    pub learn: fn(&mut Model, Task, &TrainOptions) -> Result<()>,
    pub load: Load,
}

/// How a method comes to know the user's slots.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Adapting {
    /// It is fine-tuned, and can also be asked about a slot by name.
    Prompts,
    /// It is trained with an output for each slot.
    Outputs,
    /// It keeps the examples, to compare with.
    Support,
}

/// An option that only some methods use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Input {
    Sources,
    Unlabelled,
    Dev,
    Embeddings,
    LabelMap,
    Prompts,
}

impl Method {
    /// The method that has this [`name`](Self::name).
    pub fn parse(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|method| method.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = Vec::from_iter(Self::ALL.iter().map(|method| method.name()));
            Error::BadOption(format!("there is no method `{name}`; use one of {}", names.join(", ")))
        })
    }

    /// Its name on the command line and in saved models.
    pub fn name(self) -> &'static str {
        self.entry().0
    }

    /// One line about it.
    pub fn about(self) -> &'static str {
        self.entry().1
    }

    /// What [`TrainOptions::settings`] can change about it, each with its default.
    pub fn settings(self) -> impl Iterator<Item = (&'static Setting, String)> {
        let defaults = (self.kind().design)();
        self.kind()
            .settings
            .iter()
            .map(move |setting| (setting, defaults[setting.name].to_string().replace('"', "")))
    }

    /// Whether [`train_start`](crate::train_start) can teach it from source data alone.
    pub fn has_starts(self) -> bool {
        self.kind().pretrain.is_some()
    }

    /// Whether it has any use for source data.
    pub fn uses_sources(self) -> bool {
        self.kind().uses.contains(&Input::Sources)
    }

    /// Whether [`Model::with_slots`] works for it.
    pub fn asks_by_name(self) -> bool {
        self.kind().adapting == Adapting::Prompts
    }

    pub(crate) fn kind(self) -> &'static Kind {
        self.entry().2
    }
}

/// The base of a method that cannot do without one.
fn required(base: Option<&Base>) -> Result<&Base> {
    base.ok_or_else(|| Error::BadOption("the model names no base".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_takes_its_own_default_and_refuses_nonsense() {
        for &method in Method::ALL {
            for (setting, default) in method.settings() {
                let origin = |value: &str| {
                    let settings = [(setting.name.to_owned(), value.to_owned())].into();
                    TrainOptions { method: Some(method), settings, ..TrainOptions::default() }.origin()
                };
                assert!(origin(&default).is_ok(), "{}", setting.name);
                for nonsense in ["nonsense", "-1", "1000000000"] {
                    assert!(origin(nonsense).unwrap_err().to_string().contains(setting.name));
                }
            }
        }
    }
}
