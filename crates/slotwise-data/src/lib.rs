//! Reads labelled sentences from the files that people already have, and writes them for other tools.
//!
//! ```no_run
//! let dataset = slotwise_data::read(&["nlu.yml"], &Default::default())?;
//! let support = slotwise_data::sample(&dataset.examples, 10, 1);
//! # Ok::<(), slotwise_data::Error>(())
//! ```

mod collector;
mod dataset;
mod error;
mod formats;
mod json;
mod offsets;
mod read;
mod sample;
mod source;
mod tags;

pub use dataset::{Dataset, Origin, Synonyms, add_canonical};
pub use error::{Error, Problem};
pub use formats::Format;
pub use read::{ReadOptions, read, read_from};
pub use sample::sample;
pub use source::{Encoding, MAX_LINE_BYTES};
