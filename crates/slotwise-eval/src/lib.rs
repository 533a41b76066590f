//! Scores predictions against labelled sentences. A value is right when its slot, start and end all match.

mod align;
mod report;

pub use align::{AlignError, align};
pub use report::{Report, Scores};
