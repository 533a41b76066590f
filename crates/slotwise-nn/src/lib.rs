//! Transformers that train and run quickly on a CPU.
//!
//! Models are built from candle tensors and differentiated by candle. Its stock CPU ops spend most of their time
//! outside matrix products, though, so a whole [`Stack`] of layers is one custom op with its own backward pass.
//! The tests check it against the same network in plain candle ops.

mod error;
mod graph;
mod kernels;
mod layers;
mod optimizer;
mod tokenizer;
mod training;
mod weights;

#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use error::{Error, Result};
pub use graph::{choose, dots, log_softmax_at, means, record, select, standardize, unit_rows, with_values};
pub use kernels::{Activation, Dropout, Frozen, Lists, Matrix, Precision, View, add_product, simd};
pub use layers::{BlockKind, BlockSpec, Cache, LinearSpec, Pass, Projection, Sequence, Stack, StackSpec};
pub use optimizer::Optimizer;
pub use tokenizer::Tokenizer;
pub use training::{Loss, Recipe, Rng, Trainer, fit, seeded, shuffled_batches};
pub use weights::{Adapter, Base, BaseId, Checkpoint, Loader, Parameter, Storage, Trainable, digest};
