//! Scores a decision's legal choices, so that a value is always a real span and the vocabulary is never computed.

use candle_core::Tensor;
use slotwise_core::UnitSpan;
use slotwise_nn::{Lists, choose, standardize};

use super::Cues;
use crate::Result;
use crate::forest::{Forest, NodeId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    More,
    Stop,
    Nothing,
    Unit(usize),
}

pub struct Decision {
    pub sentence: usize,
    /// The last token before it.
    pub node: NodeId,
    pub choices: Vec<Choice>,
}

/// Which units an answer may use. It holds the grammar of answers, for lessons and for decoding alike.
pub struct Free(Vec<bool>);

impl Free {
    pub fn new(units: usize, taken: &[UnitSpan]) -> Self {
        let mut free = vec![true; units];
        taken.iter().for_each(|span| free[span.units.clone()].fill(false));
        Self(free)
    }

    fn from(&self, first: usize) -> impl Iterator<Item = Choice> {
        (first..self.0.len()).filter(|&unit| self.0[unit]).map(Choice::Unit)
    }

    /// The choices for a value's first unit: after the cue, or after a value that ended at `previous_end`.
    pub fn to_open(&self, previous_end: Option<usize>) -> Vec<Choice> {
        self.from(previous_end.unwrap_or(0))
            .chain(previous_end.is_none().then_some(Choice::Nothing))
            .collect()
    }

    /// The choices when a value has run up to `end`.
    pub fn to_go_on(&self, end: usize) -> Vec<Choice> {
        match self.from(end).next() {
            None => vec![Choice::Stop],
            Some(next) if next == Choice::Unit(end) => vec![Choice::Stop, Choice::More, next],
            Some(_) => vec![Choice::Stop, Choice::More],
        }
    }
}

/// The keys of one forest: the three control words, then every unit.
#[derive(Default)]
pub struct Pointer(Option<(Tensor, Vec<usize>)>);

impl Pointer {
    /// The log-chance of every choice of every decision, as one column.
    ///
    /// With `h` the decoder's state, a choice's logit is `h·embedding(its first token)`, and a unit's gains
    /// `head(standardize(h))·standardize(its state in the sentence) / √width`.
    pub fn log_chances(
        &mut self,
        forest: &mut Forest,
        cues: &Cues,
        decisions: &[Decision],
    ) -> Result<Tensor> {
        let (states, unit_states) =
            forest.run(&Vec::from_iter(decisions.iter().map(|decision| decision.node)))?;
        let (keys, first_units) = match &self.0 {
            Some(known) => known,
            None => self.0.insert(keys(forest, cues, &unit_states)?),
        };
        let pointing = forest.network.head.forward(&standardize(&states)?)?;
        let queries = Tensor::cat(&[&states, &(pointing / (states.dim(1)? as f64).sqrt())?], 1)?;
        let mut lists = Lists::default();
        for decision in decisions {
            lists.push(decision.choices.iter().map(|choice| match choice {
                Choice::More => 0,
                Choice::Stop => 1,
                Choice::Nothing => 2,
                Choice::Unit(unit) => first_units[decision.sentence] + unit,
            }));
        }
        Ok(choose(&queries, keys, &lists)?)
    }
}

fn keys(forest: &Forest, cues: &Cues, unit_states: &Tensor) -> Result<(Tensor, Vec<usize>)> {
    let (mut tokens, mut first_units) = (vec![cues.more[0], cues.stop[0], cues.none[0]], Vec::new());
    let in_context = standardize(unit_states)?.pad_with_zeros(0, tokens.len(), 0)?;
    for sentence in forest.sentences {
        first_units.push(tokens.len());
        tokens.extend(sentence.starts().iter().map(|&at| sentence.tokens[at]));
    }
    let embeddings = forest.network.decoder.embeddings(&tokens)?.into_tensor()?;
    Ok((Tensor::cat(&[embeddings, in_context], 1)?, first_units))
}
