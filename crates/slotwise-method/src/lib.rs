//! What every method shares: sentences as tokens, labelled windows to learn from, the way from texts to spans, and
//! the BERT encoder. A method supplies a [`Tagger`], and a function that trains its weights.

mod bert;
mod items;
mod reading;
mod sentence;
mod tagger;

pub use bert::Bert;
pub use items::{Course, Item, Task, items};
pub use reading::{Calibration, Reading, WINDOW_TOKENS};
pub use sentence::Sentence;
pub use tagger::{Found, Piece, Tagger, tag};
