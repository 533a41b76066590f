//! BART (Lewis et al. 2020), as the transformers library stores it.

use serde::Deserialize;
use slotwise_nn::{Activation, Base, BlockKind, BlockSpec, LinearSpec, Result, StackSpec};

use super::{Architecture, Encoder, layers};

#[derive(Deserialize)]
struct Config {
    d_model: usize,
    encoder_layers: usize,
    encoder_attention_heads: usize,
    encoder_ffn_dim: usize,
    decoder_layers: usize,
    decoder_attention_heads: usize,
    decoder_ffn_dim: usize,
    #[serde(default)]
    activation_function: Activation,
    #[serde(default)]
    scale_embedding: bool,
    bos_token_id: Option<u32>,
    eos_token_id: Option<u32>,
    decoder_start_token_id: Option<u32>,
}

pub fn architecture(base: &Base, decoder_layers: Option<&[usize]>) -> Result<Architecture> {
    let config: Config = base.config()?;
    let stack = |half: &str, heads, blocks| {
        // The embeddings are tied, and a checkpoint may keep any one of the copies.
        let copies = [
            format!("{half}.embed_tokens"),
            "shared".into(),
            "encoder.embed_tokens".into(),
            "decoder.embed_tokens".into(),
        ];
        let mut copies = copies.into_iter().map(|name| name + ".weight");
        StackSpec {
            width: config.d_model,
            heads,
            tokens: copies.find(|name| base.checkpoint.contains(name)).unwrap_or("lm_head.weight".into()),
            token_scale: if config.scale_embedding { (config.d_model as f32).sqrt() } else { 1.0 },
            positions: format!("{half}.embed_positions.weight"),
            first_position: 2,
            segments: None,
            markers: Vec::new(),
            norm_first: false,
            outer_norm: format!("{half}.layernorm_embedding"),
            epsilon: 1e-5,
            blocks,
        }
    };
    let activation = config.activation_function;
    let encoder = (0..config.encoder_layers).flat_map(|index| {
        let layer = format!("encoder.layers.{index}");
        [
            attention(&layer, "self_attn", BlockKind::SelfAttention),
            feed_forward(&layer, activation, config.encoder_ffn_dim),
        ]
    });
    let decoder = layers(decoder_layers, config.decoder_layers).into_iter().flat_map(|index| {
        let layer = format!("decoder.layers.{index}");
        [
            attention(&layer, "self_attn", BlockKind::SelfAttention),
            attention(&layer, "encoder_attn", BlockKind::CrossAttention),
            feed_forward(&layer, activation, config.decoder_ffn_dim),
        ]
    });
    let (bos, eos) = (config.bos_token_id.unwrap_or(0), config.eos_token_id.unwrap_or(2));
    let encoder = stack("encoder", config.encoder_attention_heads, encoder.collect());
    Ok(Architecture {
        encoder: Some(Encoder { stack: encoder, brackets: [bos, eos] }),
        decoder: stack("decoder", config.decoder_attention_heads, decoder.collect()),
        root: vec![config.decoder_start_token_id.unwrap_or(eos), bos],
    })
}

fn linear(module: &str, parts: &[&str]) -> LinearSpec {
    LinearSpec::Rows(parts.iter().map(|part| format!("{module}.{part}")).collect())
}

fn attention(layer: &str, part: &str, kind: fn(LinearSpec) -> BlockKind) -> BlockSpec {
    let name = format!("{layer}.{part}");
    BlockSpec {
        norm: format!("{name}_layer_norm"),
        first: linear(&name, &["q_proj"]),
        kind: kind(linear(&name, &["k_proj", "v_proj"])),
        last: linear(&name, &["out_proj"]),
        name,
    }
}

fn feed_forward(layer: &str, activation: Activation, hidden: usize) -> BlockSpec {
    BlockSpec {
        name: format!("{layer}.feed_forward"),
        norm: format!("{layer}.final_layer_norm"),
        first: linear(layer, &["fc1"]),
        kind: BlockKind::FeedForward(activation, hidden),
        last: linear(layer, &["fc2"]),
    }
}
