//! A few-shot slot tagger: it learns from a few dozen labelled sentences, on a CPU, in seconds.
//!
//! ```
//! use slotwise::{Model, TrainOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (data, path) = (concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/trains/train.jsonl"), folder.path());
//! let examples = slotwise::read(&[data], &Default::default())?.examples;
//! let model = slotwise::train(&examples, &TrainOptions::default())?;
//! model.save(path)?;
//!
//! let tagger = Model::load(path)?.tagger()?;
//! let tagged = tagger.tag("I need a train from Exeter to Bath")?;
//! let found: Vec<_> = tagged.slots.iter().map(|found| (&*found.slot, &*found.value)).collect();
//! assert_eq!(found, [("departure", "Exeter"), ("destination", "Bath")]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Model`] is what is trained and saved. A [`Tagger`] is a model with its base loaded: build it once, and share it
//! between threads. Work runs on the current rayon pool.

mod corpus;
mod error;
mod methods;
mod model;
mod options;
mod store;
mod tagger;
mod train;

pub use corpus::Corpus;
pub use error::{Error, Result};
pub use methods::{Method, Setting, Shape};
pub use model::Model;
pub use options::{Hyperparameters, Start, TrainOptions};
pub use slotwise_core::{Counts, Event, Example, MAX_TEXT_BYTES, Observer, SlotValue, Span, Stage, Tagged};
pub use slotwise_data::{Dataset, Episode, ReadOptions, Synonyms, read};
pub use slotwise_eval::Report;
pub use slotwise_nn::Precision;
pub use slotwise_prompts::label_map;
pub use tagger::{Explained, TagOptions, Tagger};
pub use train::{train, train_start};
