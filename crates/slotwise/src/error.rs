use std::path::PathBuf;

use slotwise_core::{MAX_TEXT_BYTES, SpanError};

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why training, saving, loading or tagging failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    #[error("no sentence has a labelled span, so there is nothing to learn")]
    NoSpans,
    #[error("example {number}: {reason}")]
    BadExample { number: usize, reason: SpanError },
    #[error("a text of {0} bytes is over the limit of {MAX_TEXT_BYTES}; split it")]
    TooLong(usize),
    #[error("{0}")]
    BadOption(String),
    #[error("the model has no slots: it is a start, so train from it or name the slots to find")]
    NoSlots,
    #[error("{} is not a slotwise model: it has no slotwise.json", .0.display())]
    NotAModel(PathBuf),
    #[error("{} exists and is not a slotwise model, so it is left alone; choose another place", .0.display())]
    Occupied(PathBuf),
    #[error("{} is damaged ({reason}); copy the model again, or train it again", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("{} has format version {found}, which is newer than this program reads; upgrade slotwise", path.display())]
    NewerFormat { path: PathBuf, found: u64 },
    #[error("could not save {}: {reason}; any earlier model there is unchanged", path.display())]
    Save { path: PathBuf, reason: std::io::Error },
    #[error(transparent)]
    Prompts(#[from] slotwise_prompts::Error),
    #[error(transparent)]
    Network(#[from] slotwise_nn::Error),
}

pub(crate) fn check_length(text: &str) -> Result<()> {
    if text.len() > MAX_TEXT_BYTES { Err(Error::TooLong(text.len())) } else { Ok(()) }
}
