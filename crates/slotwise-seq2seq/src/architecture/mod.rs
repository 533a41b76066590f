//! How each family of pretrained models maps onto [`StackSpec`]s.

mod bart;
mod gpt2;

use slotwise_nn::{Base, Error, Result, StackSpec};

pub struct Architecture {
    /// Without an encoder, the sentence is the root of the decoder's tree.
    pub encoder: Option<Encoder>,
    pub decoder: StackSpec,
    /// The decoder's first tokens.
    pub root: Vec<u32>,
}

pub struct Encoder<S = StackSpec> {
    pub stack: S,
    /// The tokens before and after a sentence.
    pub brackets: [u32; 2],
}

impl Architecture {
    pub fn of(base: &Base, decoder_layers: Option<&[usize]>) -> Result<Self> {
        match base.family()?.as_str() {
            "bart" => bart::architecture(base, decoder_layers),
            "gpt2" => gpt2::architecture(base, decoder_layers),
            other => {
                Err(Error::Unsupported(format!("it is a `{other}` model; use a BART or GPT-2 checkpoint")))
            }
        }
    }
}

/// Whether `base` reads a sentence in both directions before it answers.
pub fn has_encoder(base: &Base) -> Result<bool> {
    Ok(Architecture::of(base, None)?.encoder.is_some())
}

fn layers(kept: Option<&[usize]>, all: usize) -> Vec<usize> {
    kept.map_or_else(|| (0..all).collect(), Vec::from)
}
