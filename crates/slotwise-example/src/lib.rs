//! Example-based span matching (Ziyadi et al. 2020). A labelled value is shown to BERT between two markers; a query's
//! value starts at a word whose state resembles the first marker's, and ends at one that resembles the second's.

mod tagger;
mod trainer;

use serde::{Deserialize, Serialize};
use slotwise_method::{Bert, Sentence};
use slotwise_nn::Sequence;

pub use tagger::Matcher;
pub use trainer::train;

/// Everything about a model but its weights and its support set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// A word is scored by this many of a slot's examples: those that suit it best.
    pub top: usize,
    /// The longest value, in units.
    pub max_span: usize,
}

/// Products of BERT's states are in the hundreds, too sharp a start for a softmax.
const SCALE: f32 = 0.1;

/// `sentence` read at `[CLS]`, which stands for no value, and then at every unit.
fn query(bert: &Bert, sentence: &Sentence) -> Sequence {
    let mut sequence = bert.alone(sentence);
    sequence.read.insert(0, 0);
    sequence
}
