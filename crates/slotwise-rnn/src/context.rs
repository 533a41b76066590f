//! The frozen states that TagLM adds to each word.

use candle_core::Tensor;
use slotwise_core::Units;
use slotwise_method::{Bert, Sentence, WINDOW_TOKENS};
use slotwise_nn::{Adapter, Base, Error, Precision, Result, Tokenizer};

use crate::language_model::{self, LanguageModel};
use crate::layers::Builder;
use crate::{Design, Lm};

pub enum Context {
    Transformer(Box<Bert>),
    Lstm(Box<LanguageModel>),
    None,
}

impl Context {
    pub fn load(
        design: &Design,
        base: Option<&Base>,
        adapters: &[Adapter],
        precision: Precision,
    ) -> Result<Self> {
        Ok(match design.lm {
            Lm::Transformer => {
                let base = base.ok_or_else(|| Error::BadInput("the model names no transformer".into()))?;
                Self::Transformer(
                    Bert::load(base, &base.loader(&[], precision, None), Some(design.lm_layers), false)?
                        .into(),
                )
            }
            Lm::Lstm => Self::Lstm(
                LanguageModel::new(&mut Builder::new(adapters, precision, None), &design.lm_vocabulary)?
                    .into(),
            ),
            Lm::None => Self::None,
        })
    }

    pub fn width(&self) -> Option<usize> {
        match self {
            Self::Transformer(bert) => Some(bert.width),
            Self::Lstm(_) => Some(language_model::WIDTH),
            Self::None => None,
        }
    }

    pub fn tokenizer(&self) -> Option<&Tokenizer> {
        if let Self::Transformer(bert) = self { Some(&bert.tokenizer) } else { None }
    }

    pub fn max_window(&self) -> usize {
        if let Self::Transformer(bert) = self { bert.max_window() } else { WINDOW_TOKENS[1] }
    }

    /// A row for each unit of `texts`.
    pub fn states<'a>(
        &self,
        texts: impl Iterator<Item = (&'a Units<'a>, &'a Sentence)>,
    ) -> Result<Option<Tensor>> {
        match self {
            Self::Transformer(bert) => {
                bert.stack.encode(texts.map(|(_, sentence)| bert.alone(sentence)), None).map(Some)
            }
            Self::Lstm(model) => model.states(texts.map(|(units, _)| units)).map(Some),
            Self::None => Ok(None),
        }
    }
}
