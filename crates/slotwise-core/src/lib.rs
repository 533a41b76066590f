//! The vocabulary that every other slotwise crate shares.
//!
//! Offsets are bytes everywhere except in [`Tagged`], the form that users see, where they are code points.

mod counts;
mod example;
mod observer;
mod tagged;
mod units;
mod windows;

pub use counts::Counts;
pub use example::{Example, Span, SpanError};
pub use observer::{Event, Observer, Stage};
pub use tagged::{SlotValue, Tagged};
pub use units::{UnitSpan, Units, without_overlaps};
pub use windows::{Window, windows};

/// The longest text that is tagged or trained on, in bytes.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
