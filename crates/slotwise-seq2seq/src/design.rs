use serde::{Deserialize, Serialize};
use slotwise_nn::{Base, BlockKind, Result};
use slotwise_prompts::Templates;

use crate::architecture::Architecture;

/// How a model finds values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub enum Method {
    /// Asks what each slot refers to.
    Inverse {
        /// The most rounds to run.
        rounds: usize,
        /// An empty slot is asked again only if its chance of `none` was below this.
        gate: f32,
        /// A later round's value is kept only if its raw score is at least this.
        floor: f32,
    },
    /// Asks what each n-gram is.
    Template {
        /// The longest n-gram, in units.
        max_span: usize,
    },
}

/// How a model is prompted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// How it finds values.
    #[serde(flatten)]
    pub method: Method,
    /// The decoder layers that it keeps; all if unset.
    pub decoder_layers: Option<Vec<usize>>,
    /// The fixed words of its prompts.
    pub templates: Templates,
}

impl Design {
    /// Keeps the decoder's first and last layer, asks by a slot's bare name and runs one round.
    /// The base alone cannot answer in this shape; it takes a start to teach it.
    pub fn shrink(&mut self, base: &Base) -> Result<()> {
        let blocks = Architecture::of(base, None)?.decoder.blocks;
        let layers = blocks.iter().filter(|block| matches!(block.kind, BlockKind::SelfAttention(_))).count();
        self.decoder_layers = (layers > 2).then(|| vec![0, layers - 1]);
        self.templates.cue = "{slot}".into();
        if let Method::Inverse { rounds, .. } = &mut self.method {
            *rounds = 1;
        }
        Ok(())
    }
}
