//! Reads labelled sentences from the files that people already have, and writes them for other tools.
//!
//! ```no_run
//! let dataset = slotwise_data::read(&["nlu.yml"], &Default::default())?;
//! let support = slotwise_data::sample(&dataset.examples, 10, 1);
//! # Ok::<(), slotwise_data::Error>(())
//! ```

mod audit;
mod collector;
mod dataset;
mod error;
mod formats;
mod json;
mod marks;
mod offsets;
mod read;
mod records;
mod sample;
mod source;
mod splitter;
mod synonyms;
mod tags;
mod write;
mod yaml;

pub use audit::{Audit, SharedSentences, SlotCount, count_slots};
pub use dataset::{Dataset, Origin};
pub use error::{Error, Problem};
pub use formats::Format;
pub use formats::episodes::read_episodes;
pub use read::{ReadOptions, read, read_from};
pub use records::{Record, RecordFormat, RecordOptions, Records};
pub use sample::{Episode, sample};
pub use source::Encoding;
pub use synonyms::{Synonyms, add_canonical};
pub use write::{Content, OutputFormat, Writer};
