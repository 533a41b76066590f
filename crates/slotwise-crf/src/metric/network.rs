//! From a query and a support set to a score for each word and tag. Training and tagging both come this way.

use candle_core::Tensor;
use slotwise_method::{Bert, Item, Sentence};
use slotwise_nn::{
    Base, Dropout, Lists, Loader, Matrix, Parameter, Result, Trainable, dots, means, seeded, select,
    unit_rows,
};
use slotwise_prompts::Slot;

use super::{Design, Metric, nulling};
use crate::{Scheme, collapsed};

/// The transitions and the scale are few, and have far to go.
const HEAD_PACE: f32 = 0.02 / 6e-4;
/// Only turns SimBERT's cosines into chances.
const COSINE_SCALE: f32 = 20.0;

pub struct Network {
    pub bert: Bert,
    pub design: Design,
    /// L-TapNet's pool of references.
    pub references: Parameter,
    table: Parameter,
    log_scale: Parameter,
}

pub struct Support {
    pub sentences: Vec<Sentence>,
    /// The tags of all their units.
    tags: Vec<usize>,
    count: usize,
}

/// What a query's words are compared with.
#[derive(Clone)]
pub struct Anchors {
    /// A prototype for each tag, or for SimBERT every support word.
    vectors: Tensor,
    /// For SimBERT, the tag of each.
    tags: Vec<usize>,
}

impl Support {
    pub fn new(items: Vec<Item>, slots: usize) -> Self {
        let tags = items.iter().flat_map(|item| Scheme::Bio.tags(&item.spans, item.written.len())).collect();
        Self {
            sentences: items.into_iter().map(|item| item.written).collect(),
            tags,
            count: Scheme::Bio.count(slots),
        }
    }

    /// The tokens that are encoded for `query`, if it is paired with every sentence.
    pub fn paired_tokens(&self, query: &Sentence) -> usize {
        self.sentences.iter().map(|sentence| query.tokens.len() + sentence.tokens.len() + 3).sum()
    }
}

/// `rows` references as they are before training.
fn fresh_references(rows: usize, width: usize, seed: u64) -> Matrix {
    Matrix::uniform(rows, width, (6.0 / width as f32).sqrt(), &mut seeded(seed, "references"))
}

impl Network {
    pub fn load(base: &Base, design: Design, loader: &Loader, references: usize) -> Result<Self> {
        let bert = Bert::load(base, loader, None, false)?;
        let training = loader.training_seed.is_some();
        let parameter = |name, initial| Parameter::load(loader.adapters, name, initial, training);
        let scale: f32 = match design.metric {
            Metric::LTapNet { .. } | Metric::Projection => 1.0,
            Metric::SimBert => COSINE_SCALE,
        };
        let pool = fresh_references(references, bert.width, loader.training_seed.unwrap_or(0));
        Ok(Self {
            references: parameter("references", pool)?,
            table: parameter("transitions", collapsed::empty())?.with_pace(HEAD_PACE),
            log_scale: parameter("log_scale", Matrix { data: vec![scale.ln()], cols: 1 })?
                .with_pace(HEAD_PACE),
            bert,
            design,
        })
    }

    pub fn trainables(&self) -> [&Trainable; 4] {
        [
            self.bert.stack.trainable(),
            self.references.trainable(),
            self.table.trainable(),
            self.log_scale.trainable(),
        ]
    }

    pub fn transitions(&self, slots: usize) -> Result<Tensor> {
        let table = if self.design.transitions {
            self.table.tensor().clone()
        } else {
            collapsed::empty().into_tensor()?
        };
        Ok(collapsed::expand(&table, slots)?)
    }

    /// Blends each tag's reference with the state of its name, where the metric uses names.
    pub fn named(&self, references: Tensor, slots: &[Slot], dropout: Option<Dropout>) -> Result<Tensor> {
        let share = match self.design.metric {
            Metric::LTapNet { names, .. } if names > 0.0 => names,
            _ => return Ok(references),
        };
        let names =
            slots.iter().flat_map(|slot| ["begin", "inner"].map(|part| format!("{part} {}", slot.words)));
        let sequences = ["ordinary".into()]
            .into_iter()
            .chain(names)
            .map(|name| Ok(self.bert.summary(&self.bert.tokenizer.encode(&name)?)));
        let states = self.bert.stack.encode(sequences.collect::<Result<Vec<_>>>()?, dropout)?;
        Ok(((states * share)? + (references * (1.0 - share))?)?)
    }

    /// The anchors, when the states of the support set's units are the rows of `states` that `rows` lists.
    pub fn anchors(
        &self,
        support: &Support,
        states: &Tensor,
        rows: impl Iterator<Item = usize>,
    ) -> Result<Anchors> {
        if self.design.metric == Metric::SimBert {
            return Ok(Anchors { vectors: unit_rows(&select(states, rows)?)?, tags: support.tags.clone() });
        }
        let (mut by_tag, mut lists) = (vec![Vec::new(); support.count], Lists::default());
        rows.zip(&support.tags).for_each(|(row, &tag)| by_tag[tag].push(row));
        by_tag.into_iter().for_each(|rows| lists.push(rows));
        Ok(Anchors { vectors: means(states, &lists)?, tags: Vec::new() })
    }

    /// The states of the query's words, and the anchors.
    pub fn encode(
        &self,
        query: &Sentence,
        support: &Support,
        dropout: Option<Dropout>,
    ) -> Result<(Tensor, Anchors)> {
        let (bert, sentences, length) = (&self.bert, &support.sentences, query.len());
        if !self.design.pairwise {
            let all = [query].into_iter().chain(sentences).map(|sentence| bert.alone(sentence));
            let states = bert.stack.encode(all, dropout)?;
            return Ok((
                states.narrow(0, 0, length)?,
                self.anchors(support, &states, length..states.dim(0)?)?,
            ));
        }
        let states =
            bert.stack.encode(sentences.iter().map(|sentence| bert.pair(query, sentence)), dropout)?;
        let starts = sentences
            .iter()
            .scan(0, |at, sentence| Some(std::mem::replace(at, *at + length + sentence.len())));
        let (starts, mut copies) = (Vec::from_iter(starts), Lists::default());
        (0..length).for_each(|word| copies.push(starts.iter().map(|start| start + word)));
        let rows = starts
            .iter()
            .zip(sentences)
            .flat_map(|(start, sentence)| (start + length..).take(sentence.len()));
        Ok((means(&states, &copies)?, self.anchors(support, &states, rows)?))
    }

    /// A row of scores for each of `words`. `references` come from [`named`](Self::named).
    pub fn emissions(&self, words: &Tensor, anchors: &Anchors, references: &Tensor) -> Result<Tensor> {
        let vectors = &anchors.vectors;
        let scores = match self.design.metric {
            Metric::LTapNet { prototypes, nulling, .. } => {
                let tags = ((vectors * prototypes)? + (references * (1.0 - prototypes))?)?;
                if nulling {
                    let errors = nulling::errors(references, vectors)?;
                    // Without pairs, training through the projection can collapse.
                    nulling::projected_dots(
                        words,
                        &tags,
                        &if self.design.pairwise { errors } else { errors.detach() },
                    )?
                } else {
                    dots(words, &tags)?
                }
            }
            Metric::Projection => {
                let directions = unit_rows(vectors)?;
                let half_lengths = ((vectors * &directions)?.sum_keepdim(1)?.t()? * 0.5)?;
                dots(words, &directions)?.broadcast_sub(&half_lengths)?
            }
            Metric::SimBert => {
                let (cosines, tags) =
                    (Matrix::from_tensor(&dots(&unit_rows(words)?, vectors)?)?, references.dim(0)?);
                let mut nearest = Matrix { data: vec![-1.0; cosines.height() * tags], cols: tags };
                for (nearest, cosines) in nearest.rows_mut().zip(cosines.rows()) {
                    anchors
                        .tags
                        .iter()
                        .zip(cosines)
                        .for_each(|(&tag, &cosine)| nearest[tag] = cosine.max(nearest[tag]));
                }
                nearest.into_tensor()?
            }
        };
        Ok(scores.broadcast_mul(&self.log_scale.tensor().exp()?)?)
    }
}
