//! A linear-chain CRF, and the metric methods that are built on it: L-TapNet, its ablations, vector projection and
//! SimBERT.
//!
//! Transitions among `n` tags are a matrix of `n + 1` rows, from, and as many columns, to. The last row holds the
//! scores for starting, and the last column those for ending.

mod chain;
mod collapsed;
pub mod metric;
mod tags;

pub use chain::{Chain, loss};
pub use tags::Scheme;

/// A step of the CRF takes the square of the number of tags.
pub const MAX_SLOTS: usize = 150;
