//! Slot tagging by prompting a pretrained generator: inverse prompts, which ask once per slot, and the baseline
//! that asks once per n-gram. Both run on BART or GPT-2 through one prompt tree.

mod architecture;
mod design;
mod forest;
mod inverse;
mod items;
mod network;
mod sentence;
mod tagger;
mod template;
mod trainer;

#[cfg(test)]
mod tests;

pub use architecture::has_encoder;
pub use design::{Calibration, Design, Method};
pub use tagger::{Prediction, Tagger};
pub use trainer::{Course, Task, train};

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be trained or run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The network failed.
    #[error(transparent)]
    Network(#[from] slotwise_nn::Error),
    /// The control words cannot be told apart.
    #[error("the templates `more`, `stop` and `none` must begin with different tokens")]
    ControlsAlike,
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Network(error.into())
    }
}
