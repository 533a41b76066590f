//! Layers with frozen weights and trainable adapters.
//!
//! A layer does not own its trainable weights. It knows where they lie in one flat buffer, called `learnt`, and adds
//! their gradients at the same places of `d_learnt`.

mod block;
mod linear;
mod norm;
mod stack;

pub use block::{BlockKind, BlockSpec};
pub use linear::{LinearSpec, Projection};
pub use stack::{Cache, Pass, Sequence, Stack, StackSpec};
