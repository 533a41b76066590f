//! BERT (Devlin et al. 2019), as the transformers library stores it.

use std::ops::Range;

use candle_core::Tensor;
use rayon::prelude::*;
use serde::Deserialize;
use slotwise_core::Observer;
use slotwise_nn::{
    Activation, Base, BlockKind, BlockSpec, Error, LinearSpec, Loader, Result, Sequence, Stack, StackSpec,
    Tokenizer,
};

use crate::{Item, Sentence, Task, WINDOW_TOKENS, items};

/// Sequences that one thread encodes when many are wanted at once.
const SEQUENCES_PER_TASK: usize = 16;

#[derive(Deserialize)]
struct Config {
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    intermediate_size: usize,
    #[serde(default)]
    hidden_act: Activation,
    layer_norm_eps: Option<f32>,
}

/// A loaded BERT. A unit's state is that of its first token.
pub struct Bert {
    /// Its layers.
    pub stack: Stack,
    /// Its tokenizer.
    pub tokenizer: Tokenizer,
    /// The width of a state.
    pub width: usize,
    open: u32,
    close: u32,
}

impl Bert {
    /// Loads its first `layers`, or all. `with_markers` adds the two tokens that [`marked`](Self::marked) needs.
    pub fn load(base: &Base, loader: &Loader, layers: Option<usize>, with_markers: bool) -> Result<Self> {
        let family = base.family()?;
        if family != "bert" {
            return Err(Error::Unsupported(format!(
                "it is a `{family}` model; this method needs a BERT checkpoint"
            )));
        }
        let (config, tokenizer): (Config, _) = (base.config()?, base.tokenizer.clone());
        let token =
            |name| tokenizer.token(name).ok_or_else(|| Error::Unsupported(format!("it has no {name} token")));
        // Brackets already mean what the markers are to learn.
        let markers = if with_markers { vec![token("[")?, token("]")?] } else { Vec::new() };
        let layers = 0..config.num_hidden_layers.min(layers.unwrap_or(usize::MAX));
        let spec = StackSpec {
            width: config.hidden_size,
            heads: config.num_attention_heads,
            tokens: "embeddings.word_embeddings.weight".into(),
            token_scale: 1.0,
            positions: "embeddings.position_embeddings.weight".into(),
            first_position: 0,
            segments: Some("embeddings.token_type_embeddings.weight".into()),
            markers,
            norm_first: false,
            outer_norm: "embeddings.LayerNorm".into(),
            epsilon: config.layer_norm_eps.unwrap_or(1e-12),
            blocks: layers.flat_map(|layer| blocks(&config, layer)).collect(),
        };
        let (open, close) = (token("[CLS]")?, token("[SEP]")?);
        Ok(Self { stack: Stack::load(loader, &spec)?, tokenizer, width: spec.width, open, close })
    }

    /// The most tokens of a sentence that leave room for a second one.
    pub fn max_window(&self) -> usize {
        (self.stack.max_positions().saturating_sub(3) / 2).min(WINDOW_TOKENS[1])
    }

    /// The windows of a support set or of some queries. Notes about their spans are for the caller to have given.
    pub fn windows<'t>(&self, task: &'t Task) -> Result<Vec<Item<'t>>> {
        items(Some(&self.tokenizer), std::slice::from_ref(task), self.max_window(), &Observer::default())
    }

    /// `[CLS] tokens [SEP]`, read at `[CLS]`.
    pub fn summary(&self, tokens: &[u32]) -> Sequence {
        Sequence { tokens: [&[self.open], tokens, &[self.close]].concat(), second: 0, read: vec![0] }
    }

    /// `[CLS] sentence [SEP]`, read at every unit.
    pub fn alone(&self, sentence: &Sentence) -> Sequence {
        Sequence {
            read: sentence.starts().iter().map(|at| at + 1).collect(),
            ..self.summary(&sentence.tokens)
        }
    }

    /// `[CLS] first [SEP] second [SEP]`, read at every unit of both.
    pub fn pair(&self, first: &Sentence, second: &Sentence) -> Sequence {
        let Sequence { mut tokens, mut read, .. } = self.alone(first);
        read.extend(second.starts().iter().map(|at| tokens.len() + at));
        tokens.extend(second.tokens.iter().chain([&self.close]));
        Sequence { tokens, second: second.tokens.len() + 1, read }
    }

    /// `[CLS] before <e> value </e> after [SEP]`, read at the two markers.
    pub fn marked(&self, sentence: &Sentence, value: Range<usize>) -> Sequence {
        let (start, end) = (self.stack.vocabulary() as u32, self.stack.vocabulary() as u32 + 1);
        let [before, value, after] =
            [0..value.start, value.clone(), value.end..sentence.len()].map(|units| sentence.tokens_of(units));
        let read = vec![before.len() + 1, before.len() + value.len() + 2];
        Sequence { read, ..self.summary(&[before, &[start], value, &[end], after].concat()) }
    }

    /// The wanted states of many sequences, computed on all threads.
    pub fn encode_many(&self, sequences: Vec<Sequence>) -> Result<Tensor> {
        let parts =
            sequences.into_par_iter().chunks(SEQUENCES_PER_TASK).map(|part| self.stack.encode(part, None));
        Ok(Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)?)
    }
}

fn blocks(config: &Config, layer: usize) -> [BlockSpec; 2] {
    let name = |part: &str| format!("encoder.layer.{layer}.{part}");
    let linear = |parts: &[&str]| LinearSpec::Rows(parts.iter().map(|part| name(part)).collect());
    [
        BlockSpec {
            name: name("attention"),
            norm: name("attention.output.LayerNorm"),
            first: linear(&["attention.self.query"]),
            kind: BlockKind::SelfAttention(linear(&["attention.self.key", "attention.self.value"])),
            last: linear(&["attention.output.dense"]),
        },
        BlockSpec {
            name: name("feed_forward"),
            norm: name("output.LayerNorm"),
            first: linear(&["intermediate.dense"]),
            kind: BlockKind::FeedForward(config.hidden_act, config.intermediate_size),
            last: linear(&["output.dense"]),
        },
    ]
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};
    use candle_nn::VarBuilder;
    use candle_transformers::models::bert::BertModel;
    use slotwise_core::Units;
    use slotwise_nn::testing::relative_error;
    use slotwise_nn::{Adapter, BaseId, Dropout, Loss, Precision, Recipe, Storage, fit, select};

    use super::*;

    const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/reference/tiny-bert");

    fn sentences(base: &Base) -> Result<[Sentence; 2]> {
        let sentence = |text| Sentence::new(Some(&base.tokenizer), &Units::new(text), false);
        Ok([sentence("fly from Aberystwyth to Köln")?, sentence("rain \u{7} in Oslo?")?])
    }

    fn candles(base: &Base, Sequence { tokens, second, read }: Sequence) -> Result<Tensor> {
        let mut config: serde_json::Value = base.config()?;
        config["position_embedding_type"] = "absolute".into();
        let weights = candle_core::safetensors::load(base.checkpoint.path(), &Device::Cpu)?.into_iter();
        let renamed =
            weights.map(|(name, tensor)| (name.replace("gamma", "weight").replace("beta", "bias"), tensor));
        let builder = VarBuilder::from_tensors(renamed.collect(), DType::F32, &Device::Cpu);
        let model = BertModel::load(builder, &serde_json::from_value(config).unwrap())?;
        let segments = Vec::from_iter((0..tokens.len()).map(|at| u32::from(at + second >= tokens.len())));
        let [tokens, segments] = [tokens, segments].map(|ids| Tensor::new(vec![ids], &Device::Cpu));
        Ok(select(&model.forward(&tokens?, &segments?, None)?.squeeze(0)?, read)?)
    }

    #[test]
    fn states_equal_those_of_candle_transformers() -> Result<()> {
        for name in [TINY, "google-bert/bert-base-uncased"] {
            let base = Base::open(&BaseId::parse(name), &Observer::default())?;
            let ([first, second], mut expected) = (sentences(&base)?, None);
            for (precision, tolerance) in [(Precision::F32, 1e-3), (Precision::Int8, 0.1)] {
                let bert = Bert::load(&base, &base.loader(&[], precision, None), None, false)?;
                let sequences = [bert.pair(&first, &second), bert.alone(&second)];
                if expected.is_none() {
                    let each = sequences.clone().map(|sequence| candles(&base, sequence).unwrap());
                    expected = Some(Tensor::cat(&each, 0)?);
                }
                let error = relative_error(&bert.stack.encode(sequences, None)?, expected.as_ref().unwrap());
                println!("{name} in {precision:?}: {error}");
                assert!(error < tolerance);
            }
        }
        Ok(())
    }

    #[test]
    fn markers_are_trained_and_saved() -> Result<()> {
        let base = Base::open(&BaseId::parse(TINY), &Observer::default())?;
        let [sentence, _] = sentences(&base)?;
        let load =
            |adapters, seed| Bert::load(&base, &base.loader(adapters, Precision::F32, seed), None, true);
        let states =
            |bert: &Bert| bert.stack.encode([bert.marked(&sentence, 2..3)], Some(Dropout::default()));
        let bert = load(&[], Some(1))?;
        let (recipe, trainable) =
            (Recipe { epochs: 20, batch: 1, rate: 0.02, dropout: 0.0, seed: 1 }, bert.stack.trainable());
        fit(&[trainable], &[1], &recipe, &Observer::default(), |_, _| {
            Ok(Loss { sum: states(&bert)?.narrow(1, 0, 3)?.sum_all()?, count: 1 })
        })?;
        let (_, markers) = trainable.split(trainable.tracked().unwrap())?.pop().unwrap();
        assert!(markers.height() == 2 && markers.rows().all(|row| row.iter().any(|x| x.abs() > 0.02)));
        let saved = [Adapter::new(&[trainable], Storage::F16)?];
        assert!(relative_error(&states(&load(&saved, None)?)?, &states(&bert)?) < 0.005);
        Ok(())
    }
}
