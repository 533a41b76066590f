//! The vocabulary that every other slotwise crate shares.
//!
//! Offsets are bytes everywhere except in [`Tagged`], the form that users see, where they are code points.

mod example;
mod tagged;
mod units;

pub use example::{Example, Span, SpanError};
pub use tagged::{SlotValue, Tagged};
pub use units::{UnitSpan, Units};

/// The longest text that is tagged or trained on, in bytes.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
