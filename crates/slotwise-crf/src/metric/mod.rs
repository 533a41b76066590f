//! Methods that tag a word by comparing it with the words of a support set. They learn how to compare on episodes
//! from other domains, and take a new support set without a gradient step.

mod network;
mod nulling;
mod tagger;
mod trainer;

use serde::{Deserialize, Serialize};

pub use tagger::Comparer;
pub use trainer::{Domain, train};

/// How a word is scored against the tags.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub enum Metric {
    /// L-TapNet (Hou et al. 2020): its product with a blend of the tag's prototype, name and reference.
    LTapNet {
        /// The share of the name, against the reference. The paper calls it α.
        names: f64,
        /// The share of the prototype, against those two: 1 - β.
        prototypes: f64,
        /// Whether to compare in the space where references and prototypes agree.
        nulling: bool,
    },
    /// Vector projection (Zhu et al. 2020): its length along the prototype, less half the prototype's own.
    Projection,
    /// Its cosine with the nearest support word of the tag. Nothing is trained.
    SimBert,
}

/// How tags are chosen from their scores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decoding {
    /// The best path, with transitions.
    Viterbi,
    /// From left to right, each word's best tag that may follow the one before.
    Rule,
    /// Each word's best tag.
    Argmax,
}

/// Everything about a metric model but its weights and its support set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// How words are scored.
    #[serde(flatten)]
    pub metric: Metric,
    /// Whether a query is encoded beside each support sentence, or alone.
    pub pairwise: bool,
    /// Whether transitions are learnt. Without them, the loss is each word's cross-entropy.
    pub transitions: bool,
    /// How tags are chosen.
    pub decoding: Decoding,
}
