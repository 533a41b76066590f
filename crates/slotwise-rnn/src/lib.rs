//! Recurrent CRF taggers: TagLM (Peters et al. 2017) and hierarchical transfer (Yang et al. 2017). They share one
//! encoder: characters, then words, then the CRF.

mod characters;
mod context;
mod design;
mod embeddings;
mod language_model;
mod layers;
mod network;
mod recurrence;
mod tagger;
mod trainer;
mod vocabulary;

pub use design::{Design, Lm, Sharing};
pub use embeddings::Embeddings;
pub use language_model::train_language_model;
pub use tagger::Recurrent;
pub use trainer::{Materials, train};
