//! Inverse prompting (Hou et al. 2022), with answers that point at the sentence instead of spelling it.

mod decode;
mod explain;
mod lesson;
mod pointer;

use slotwise_core::UnitSpan;
use slotwise_nn::Tokenizer;
use slotwise_prompts::{Slot, Templates};

pub use decode::Decoder;
pub use explain::explain;
pub use lesson::loss;

use crate::forest::{Forest, NodeId};
use crate::{Error, Result};

/// The tokens of a schema's prompts.
pub struct Cues {
    pub slots: Vec<Vec<u32>>,
    more: Vec<u32>,
    stop: Vec<u32>,
    none: Vec<u32>,
}

impl Cues {
    pub fn new(tokenizer: &Tokenizer, templates: &Templates, slots: &[Slot]) -> Result<Self> {
        let [more, stop, none] =
            [&templates.more, &templates.stop, &templates.none].map(|word| tokenizer.encode(word));
        let (more, stop, none) = (more?, stop?, none?);
        if more[0] == stop[0] || more[0] == none[0] || stop[0] == none[0] {
            return Err(Error::BadInput(
                "the templates `more`, `stop` and `none` must begin with different tokens".into(),
            ));
        }
        let slots =
            slots.iter().map(|slot| tokenizer.encode(&templates.cue_for(slot))).collect::<Result<_, _>>()?;
        Ok(Self { slots, more, stop, none })
    }

    /// Writes `values` as answered prompts, and returns the node that further cues hang from.
    fn context(&self, forest: &mut Forest, sentence: usize, values: &[UnitSpan]) -> NodeId {
        let (mut tip, words) = (forest.root(sentence), forest.sentences[sentence]);
        for answer in by_slot(values) {
            tip = forest.extend(tip, &self.slots[answer[0].slot]);
            for (index, value) in answer.iter().enumerate() {
                tip = forest.extend(tip, words.tokens_of(value.units.clone()));
                tip = forest.extend(tip, if index + 1 < answer.len() { &self.more } else { &self.stop });
            }
        }
        tip
    }
}

/// The values of each filled slot, in the schema's order.
fn by_slot(values: &[UnitSpan]) -> Vec<Vec<&UnitSpan>> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by_key(|value| value.slot);
    sorted.chunk_by(|a, b| a.slot == b.slot).map(Vec::from).collect()
}
