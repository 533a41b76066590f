//! Slot tagging by prompting a pretrained generator: inverse prompts, which ask once per slot, and the baseline
//! that asks once per n-gram. Both run on BART or GPT-2 through one prompt tree.

mod architecture;
mod design;
mod forest;
mod inverse;
mod network;
mod noise;
mod prompts;
mod tagger;
mod template;
mod trainer;

use slotwise_nn::{Error, Result};

#[cfg(test)]
mod tests;

pub use architecture::has_encoder;
pub use design::{Design, Method};
pub use tagger::Prompter;
pub use trainer::train;
