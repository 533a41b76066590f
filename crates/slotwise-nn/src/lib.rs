//! Transformers that train and run quickly on a CPU.
//!
//! Models are built from candle tensors and differentiated by candle. Its stock CPU ops spend most of their time
//! outside matrix products, though, so a whole [`Stack`] of layers is one custom op with its own backward pass.
//! The tests check it against the same network in plain candle ops.

mod error;
mod graph;
mod kernels;
mod layers;
mod tokenizer;
mod training;
mod weights;

#[cfg(test)]
mod tests;

pub use error::{Error, Result};
pub use graph::{choose, log_softmax_at, standardize};
pub use kernels::{Activation, Dropout, Frozen, Lists, Matrix, Precision};
pub use layers::{BlockKind, BlockSpec, Cache, LinearSpec, Pass, Projection, Stack, StackSpec};
pub use tokenizer::Tokenizer;
pub use training::{Loss, Recipe, Rng, fit, seeded};
pub use weights::{Adapter, Base, BaseId, Checkpoint, Loader, Storage, Trainable, digest};
