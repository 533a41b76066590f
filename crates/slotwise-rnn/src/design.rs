use serde::{Deserialize, Serialize};

use crate::characters::Spelling;
use crate::recurrence::Cell;
use crate::vocabulary::Vocabulary;

/// Where frozen states of each word come from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lm {
    /// A pretrained BERT. This is an adaptation of the paper.
    Transformer,
    /// A forward and a backward LSTM, trained on the user's text.
    Lstm,
    /// Nowhere.
    None,
}

/// Where those states join the network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Join {
    /// Before the first recurrent layer.
    Input,
    /// After it.
    Middle,
    /// After the last.
    Output,
}

/// What a source task shares with the target.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    /// T-A: everything, as its labels are mapped to the target's.
    A,
    /// T-B: all but the output layer and the CRF.
    B,
    /// T-C: the character encoder alone.
    C,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Descent {
    Adam,
    AdaGrad,
}

/// Everything about a recurrent tagger but its weights and its slots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub(crate) characters: Spelling,
    pub(crate) cell: Cell,
    pub(crate) hidden: usize,
    pub(crate) layers: usize,
    pub(crate) word_width: usize,
    /// The source of frozen states.
    pub lm: Lm,
    pub(crate) lm_at: Join,
    pub(crate) lm_layers: usize,
    /// Passes of the LSTM language model over its text.
    pub lm_epochs: usize,
    /// What source tasks share.
    pub sharing: Sharing,
    pub(crate) source_steps: usize,
    pub(crate) margin: f32,
    pub(crate) optimizer: Descent,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) lm_vocabulary: Vocabulary,
}

impl Design {
    /// The paper's network for chunking, with smaller layers.
    pub fn taglm() -> Self {
        Self {
            characters: Spelling::Cnn,
            cell: Cell::Lstm,
            hidden: 128,
            layers: 2,
            word_width: 50,
            lm: Lm::Transformer,
            lm_at: Join::Middle,
            lm_layers: 8,
            lm_epochs: 6,
            sharing: Sharing::B,
            source_steps: 0,
            margin: 0.0,
            optimizer: Descent::Adam,
            vocabulary: Vocabulary::default(),
            lm_vocabulary: Vocabulary::default(),
        }
    }

    /// The paper's network, with smaller layers.
    pub fn transfer() -> Self {
        Self {
            characters: Spelling::Gru,
            cell: Cell::Gru,
            lm: Lm::None,
            source_steps: 1,
            margin: 5.0,
            optimizer: Descent::AdaGrad,
            ..Self::taglm()
        }
    }

    /// The learning rate that suits its optimizer.
    pub fn rate(&self) -> f32 {
        match self.optimizer {
            Descent::Adam => 4e-3,
            Descent::AdaGrad => 0.03,
        }
    }
}
