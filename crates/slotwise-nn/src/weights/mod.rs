//! Where weights come from and where they go.

mod adapter;
mod base;
mod checkpoint;
mod hub;
mod trainable;

use sha2::{Digest, Sha256};

pub use adapter::{Adapter, Storage};
pub use base::{Base, BaseId};
pub use checkpoint::Checkpoint;
pub(crate) use checkpoint::Table;
pub(crate) use trainable::Layout;
pub use trainable::{Parameter, Trainable};

use crate::Precision;

/// Everything that decides a layer's weights.
#[derive(Clone, Copy)]
pub struct Loader<'a> {
    /// The pretrained weights.
    pub checkpoint: &'a Checkpoint,
    /// Merged into them, in order.
    pub adapters: &'a [Adapter],
    /// The number type of the merged weights.
    pub precision: Precision,
    /// When set, layers get a fresh trainable adapter, drawn from this seed.
    pub training_seed: Option<u64>,
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
