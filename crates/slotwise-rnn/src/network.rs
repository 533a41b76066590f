//! Characters, then words, then the CRF. Clones share their weights, which is how tasks share parts.

use candle_core::Tensor;
use slotwise_core::UnitSpan;
use slotwise_crf::{Chain, Scheme};
use slotwise_nn::{Matrix, Result, select};

use crate::characters::{self, Characters};
use crate::design::Join;
use crate::layers::{BothWays, Builder, Joined, Noise, beside};
use crate::vocabulary::{Text, Vocabulary};
use crate::{Design, Embeddings};

pub const SCHEME: Scheme = Scheme::Bioes;
/// A few dozen sentences cannot teach which tags may follow one another, so the network is told.
const BANNED: f32 = -30.0;
/// The output layer also reads each word's own vectors, this much enlarged so that it learns from them first.
/// Without that, the recurrent layers learn a few dozen sentences by heart and nothing about their words.
const SHORTCUT: f64 = 4.0;

#[derive(Clone)]
pub struct Network {
    pub characters: Characters,
    pub words: Words,
    pub head: Head,
}

#[derive(Clone)]
pub struct Words {
    table: Tensor,
    layers: Vec<BothWays>,
}

#[derive(Clone)]
pub struct Head {
    output: Joined,
    transitions: Tensor,
    bans: Tensor,
}

impl Design {
    /// `context` if it joins at the input of this layer. The output layer follows the recurrent ones.
    fn joining(&self, layer: usize, context: Option<usize>) -> Option<usize> {
        let at = match self.lm_at {
            Join::Input => 0,
            Join::Middle => 1,
            Join::Output => self.layers,
        };
        context.filter(|_| layer == at)
    }
}

impl Words {
    /// `context` is the width of the frozen states, if there are any.
    pub fn new(
        builder: &mut Builder,
        design: &Design,
        (vocabulary, pretrained): (&Vocabulary, Option<&Embeddings>),
        context: Option<usize>,
    ) -> Result<Self> {
        let width = design.word_width;
        let mut table = builder.random("words", [vocabulary.word_rows(), width], (3.0 / width as f32).sqrt());
        for (row, word) in table.rows_mut().skip(1).zip(&vocabulary.words) {
            if let Some(vector) = pretrained.and_then(|all| all.get(word)) {
                row.copy_from_slice(vector);
            }
        }
        let layers = (0..design.layers).map(|layer| {
            let inputs = if layer == 0 { characters::WIDTH + width } else { 2 * design.hidden };
            builder.both_ways(
                &format!("layer.{layer}"),
                design.cell,
                [inputs, design.hidden],
                design.joining(layer, context),
            )
        });
        Ok(Self { layers: layers.collect::<Result<_>>()?, table: builder.parameter("words", table)? })
    }
}

impl Head {
    pub fn new(builder: &mut Builder, design: &Design, slots: usize, context: Option<usize>) -> Result<Self> {
        let tags = SCHEME.count(slots);
        Ok(Self {
            output: builder.joined(
                "output",
                2 * design.hidden + characters::WIDTH + design.word_width,
                design.joining(design.layers, context),
                tags,
            )?,
            transitions: builder.parameter("transitions", Matrix::zeros(tags + 1, tags + 1))?,
            bans: SCHEME.bans(slots, BANNED).into_tensor()?,
        })
    }

    pub fn transitions(&self) -> Result<Tensor> {
        Ok((&self.transitions + &self.bans)?)
    }
}

impl Network {
    /// With `is_head_new`, the saved output layer and transitions are for other slots, and are left out.
    pub fn new(
        builder: &mut Builder,
        (design, pretrained): (&Design, Option<&Embeddings>),
        (slots, is_head_new): (usize, bool),
        context: Option<usize>,
    ) -> Result<Self> {
        let characters = Characters::new(builder, design.characters, design.vocabulary.character_rows())?;
        let words = Words::new(builder, design, (&design.vocabulary, pretrained), context)?;
        if is_head_new {
            builder.adapters = &[];
        }
        Ok(Self { characters, words, head: Head::new(builder, design, slots, context)? })
    }

    /// A row of tag scores for each word of `texts`. `context` has the frozen states of the same words.
    pub fn emissions(&self, texts: &[&Text], context: Option<&Tensor>, noise: &mut Noise) -> Result<Tensor> {
        let lengths = Vec::from_iter(texts.iter().map(|text| text.words.len()));
        let context = context.map(|states| noise.apply(states)).transpose()?;
        let mut parts = [
            self.characters.forward(texts.iter().flat_map(|text| &text.spellings))?,
            select(&self.words.table, texts.iter().flat_map(|text| text.words.iter().copied()))?,
        ];
        let own = (beside(&parts)? * SHORTCUT)?;
        for layer in &self.words.layers {
            parts = layer.forward(&noise.apply(&beside(&parts)?)?, context.as_ref(), &lengths)?;
        }
        self.head.output.forward(&noise.apply(&beside(&[beside(&parts)?, own])?)?, context.as_ref())
    }

    /// The values in each of `texts`. `chain` holds the head's transitions.
    pub fn find(
        &self,
        chain: &Chain,
        texts: &[&Text],
        context: Option<&Tensor>,
    ) -> Result<Vec<Vec<UnitSpan>>> {
        let emissions = Matrix::from_tensor(&self.emissions(texts, context, &mut Noise(None))?)?;
        let mut rest = &emissions.data[..];
        let found = texts.iter().map(|text| {
            let own;
            (own, rest) = rest.split_at(text.words.len() * emissions.cols);
            let path = chain.viterbi(own);
            SCHEME.spans(&path, &chain.chances(own, &path))
        });
        Ok(found.collect())
    }
}
