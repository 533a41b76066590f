//! Scores predictions against labelled sentences. A value is right when its slot, start and end all match.

mod align;
mod folds;
mod html;
mod mistakes;
mod report;
mod thresholds;

pub use align::{AlignError, align};
pub use folds::{FoldError, cross_validate};
pub use html::Page;
pub use mistakes::ErrorSplit;
pub use report::{Report, Scores};
