use std::sync::Arc;

use candle_core::Tensor;
use slotwise_core::{Counts, UnitSpan};
use slotwise_method::{Found, Piece, Sentence, Tagger, Task};
use slotwise_nn::{Adapter, Base, Matrix, Precision, Result, Tokenizer};

use super::network::{Anchors, Network, Support};
use super::{Decoding, Design};
use crate::chain::argmax;
use crate::{Chain, MAX_SLOTS, Scheme};

/// A metric model with a support set. Whatever does not depend on the query is computed once.
pub struct Comparer {
    network: Arc<Network>,
    support: Support,
    /// Set unless they depend on the query.
    anchors: Option<Anchors>,
    references: Tensor,
    chain: Chain,
}

impl Comparer {
    /// Merges `adapters` into `base`, and prepares `support`, which must have a labelled sentence.
    pub fn load(
        base: &Base,
        adapters: &[Adapter],
        design: Design,
        support: &Task,
        precision: Precision,
    ) -> Result<Self> {
        let network = Network::load(
            base,
            design,
            &base.loader(adapters, precision, None),
            Scheme::Bio.count(MAX_SLOTS),
        )?;
        Self::new(Arc::new(network), support)
    }

    fn new(network: Arc<Network>, task: &Task) -> Result<Self> {
        let (bert, slots) = (&network.bert, task.slots.len());
        let support = Support::new(bert.windows(task)?, slots);
        let anchors = (!network.design.pairwise).then(|| {
            let states =
                bert.encode_many(support.sentences.iter().map(|sentence| bert.alone(sentence)).collect())?;
            network.anchors(&support, &states, 0..states.dim(0)?)
        });
        // Training gave tags their references at random, so any will do.
        let references = network.references.tensor().narrow(0, 0, Scheme::Bio.count(slots))?;
        Ok(Self {
            anchors: anchors.transpose()?,
            references: network.named(references, &task.slots, None)?,
            chain: Chain::new(&network.transitions(slots)?)?,
            support,
            network,
        })
    }

    fn decode(&self, words: &Tensor, anchors: &Anchors) -> Result<Found<UnitSpan>> {
        let emissions = Matrix::from_tensor(&self.network.emissions(words, anchors, &self.references)?)?;
        let path = match self.network.design.decoding {
            Decoding::Viterbi => self.chain.viterbi(&emissions.data),
            greedy => Vec::from_iter(emissions.rows().scan(0, |previous, scores| {
                let allowed = |tag| greedy == Decoding::Argmax || Scheme::Bio.allows(*previous, tag);
                *previous = argmax(
                    scores
                        .iter()
                        .enumerate()
                        .map(|(tag, &score)| if allowed(tag) { score } else { f32::MIN }),
                );
                Some(*previous)
            })),
        };
        Ok(Scheme::Bio.spans(&path, &self.chain.chances(&emissions.data, &path)).into())
    }
}

impl Tagger for Comparer {
    fn tokenizer(&self) -> Option<&Tokenizer> {
        Some(&self.network.bert.tokenizer)
    }

    fn max_window(&self) -> usize {
        self.network.bert.max_window()
    }

    fn rows(&self, sentence: &Sentence) -> usize {
        if self.anchors.is_some() { sentence.tokens.len() + 2 } else { self.support.paired_tokens(sentence) }
    }

    fn answer(&self, batch: &[Piece], _: bool) -> Result<(Vec<Found<UnitSpan>>, Counts)> {
        let (bert, queries) = (&self.network.bert, batch.iter().map(|piece| &piece.sentence));
        let tokens = queries.clone().map(|query| self.rows(query) as u64).sum();
        let Some(anchors) = &self.anchors else {
            let found = queries.map(|query| {
                let (words, anchors) = self.network.encode(query, &self.support, None)?;
                self.decode(&words, &anchors)
            });
            let (passes, pairs) = (batch.len() as u64, self.support.sentences.len() as u64);
            return Ok((found.collect::<Result<_>>()?, Counts { prompts: passes * pairs, passes, tokens }));
        };
        let (states, mut end) = (bert.stack.encode(queries.clone().map(|query| bert.alone(query)), None)?, 0);
        let found = queries.map(|query| {
            end += query.len();
            self.decode(&states.narrow(0, end - query.len(), query.len())?, anchors)
        });
        Ok((found.collect::<Result<_>>()?, Counts { prompts: 0, passes: 1, tokens }))
    }

    fn with_support(&self, support: &Task) -> Option<Result<Box<dyn Tagger>>> {
        Some(Self::new(self.network.clone(), support).map(|tagger| Box::new(tagger) as _))
    }
}
