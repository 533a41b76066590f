//! GPT-2 (Radford et al. 2019), as the transformers library stores it.

use serde::Deserialize;
use slotwise_nn::{Activation, Base, BlockKind, BlockSpec, Error, LinearSpec, Result, StackSpec};

use super::{Architecture, layers};

#[derive(Deserialize)]
struct Config {
    n_embd: usize,
    n_head: usize,
    n_layer: usize,
    n_inner: Option<usize>,
    activation_function: Activation,
    layer_norm_epsilon: f32,
    scale_attn_weights: Option<bool>,
    scale_attn_by_inverse_layer_idx: Option<bool>,
}

pub fn architecture(base: &Base, decoder_layers: Option<&[usize]>) -> Result<Architecture> {
    let config: Config = base.config()?;
    if config.scale_attn_weights == Some(false) || config.scale_attn_by_inverse_layer_idx == Some(true) {
        return Err(Error::Unsupported("it scales attention differently from GPT-2".into()));
    }
    let (width, hidden) = (config.n_embd, config.n_inner.unwrap_or(4 * config.n_embd));
    let blocks = layers(decoder_layers, config.n_layer).into_iter().flat_map(|index| {
        let name = |part: &str| format!("h.{index}.{part}");
        let linear = |part, outputs| LinearSpec::Columns(name(part), outputs);
        [
            BlockSpec {
                name: name("attn"),
                norm: name("ln_1"),
                first: linear("attn.c_attn", 0..width),
                kind: BlockKind::SelfAttention(linear("attn.c_attn", width..3 * width)),
                last: linear("attn.c_proj", 0..width),
            },
            BlockSpec {
                name: name("mlp"),
                norm: name("ln_2"),
                first: linear("mlp.c_fc", 0..hidden),
                kind: BlockKind::FeedForward(config.activation_function, hidden),
                last: linear("mlp.c_proj", 0..width),
            },
        ]
    });
    let decoder = StackSpec {
        width,
        heads: config.n_head,
        tokens: "wte.weight".into(),
        token_scale: 1.0,
        positions: "wpe.weight".into(),
        first_position: 0,
        segments: None,
        markers: Vec::new(),
        norm_first: true,
        outer_norm: "ln_f".into(),
        epsilon: config.layer_norm_epsilon,
        blocks: blocks.collect(),
    };
    Ok(Architecture { encoder: None, decoder, root: Vec::new() })
}
