//! The enumeration baseline (Cui et al. 2021): score `SPAN is a NAME` for every n-gram and slot.
//! It shares the forest, so the sentence is encoded once and common prefixes are computed once.

use std::collections::BTreeMap;
use std::ops::Range;

use candle_core::Tensor;
use rand::seq::IndexedRandom;
use slotwise_core::{UnitSpan, without_overlaps};
use slotwise_nn::{Lists, Loss, Rng, Tokenizer, log_softmax_at, select};
use slotwise_prompts::{Slot, Templates};

use crate::Result;
use crate::forest::{Forest, NodeId};

const NEGATIVES_PER_VALUE: f32 = 4.0;
/// A value and its negatives, with a claim each.
pub const LESSON_ROWS_PER_VALUE: usize = 40;
/// Each row of logits is as large as the vocabulary.
const LOGIT_ROWS: usize = 128;

/// The tokens of what may be said of an n-gram.
pub struct Claims {
    /// One for each slot, then the one for no slot.
    claims: Vec<Vec<u32>>,
    closing: Vec<u32>,
}

impl Claims {
    pub fn new(tokenizer: &Tokenizer, templates: &Templates, slots: &[Slot]) -> Result<Self> {
        let claims = slots.iter().map(|slot| templates.claim_for(slot)).chain([templates.is_nothing.clone()]);
        let claims = claims.map(|claim| tokenizer.encode(&claim)).collect::<Result<_, _>>()?;
        Ok(Self { claims, closing: tokenizer.encode(&templates.closing)? })
    }

    /// About how many rows one n-gram adds to a forest.
    pub fn rows(&self) -> usize {
        3 + self.claims.iter().map(|claim| claim.len().saturating_sub(3)).sum::<usize>() + 2
    }

    fn nothing(&self) -> usize {
        self.claims.len() - 1
    }
}

fn ngrams(units: usize, max_span: usize) -> impl Iterator<Item = Range<usize>> {
    (0..units).flat_map(move |start| (start + 1..=units).take(max_span).map(move |end| start..end))
}

/// The steps of a sequence: each token with the node that predicts it. The last token is never fed.
fn steps(forest: &mut Forest, sentence: usize, units: Range<usize>, rest: &[u32]) -> Vec<(NodeId, u32)> {
    let mut steps: Vec<(NodeId, u32)> = Vec::new();
    for &token in forest.sentences[sentence].tokens_of(units).iter().chain(rest) {
        let node =
            steps.last().map_or(forest.root(sentence), |&(node, previous)| forest.extend(node, &[previous]));
        steps.push((node, token));
    }
    steps
}

/// The log-chance of each of `steps` over the whole vocabulary, as one column.
fn log_chances(forest: &mut Forest, steps: &[(NodeId, u32)]) -> Result<Tensor> {
    let mut rows = BTreeMap::from_iter(steps.iter().map(|&step| (step, 0)));
    rows.values_mut().enumerate().for_each(|(index, row)| *row = index);
    let distinct = Vec::from_iter(rows.keys().copied());
    let by_node = Vec::from_iter(distinct.chunk_by(|a, b| a.0 == b.0));
    let (states, _) = forest.run(&Vec::from_iter(by_node.iter().map(|steps| steps[0].0)))?;
    let mut parts = Vec::new();
    for (index, nodes) in by_node.chunks(LOGIT_ROWS).enumerate() {
        let mut tokens = Lists::default();
        nodes.iter().for_each(|steps| tokens.push(steps.iter().map(|&(_, token)| token as usize)));
        let logits = forest.network.head.forward(&states.narrow(0, index * LOGIT_ROWS, nodes.len())?)?;
        parts.push(log_softmax_at(&logits, &tokens)?);
    }
    Ok(select(&Tensor::cat(&parts, 0)?, steps.iter().map(|step| rows[step]))?)
}

/// Teacher-forced cross-entropy on the claim of every value, and of some other n-grams. As in decoding,
/// the n-gram's own tokens are not scored.
pub fn loss(
    forest: &mut Forest,
    labels: &[(&Claims, &[UnitSpan])],
    max_span: usize,
    rng: &mut Rng,
) -> Result<Loss> {
    let mut all = Vec::new();
    for (sentence, &(claims, spans)) in labels.iter().enumerate() {
        let others = ngrams(forest.sentences[sentence].len(), max_span)
            .filter(|units| spans.iter().all(|span| span.units != *units));
        // Parts of values are the n-grams most easily taken for one, and too few of all to leave to chance.
        let (parts, rest): (Vec<_>, Vec<_>) = others.partition(|units| {
            spans.iter().any(|span| span.units.start <= units.start && units.end <= span.units.end)
        });
        let wanted = (spans.len().max(1) as f32 * NEGATIVES_PER_VALUE).ceil() as usize;
        let negatives = [(parts, spans.len()), (rest, wanted)]
            .map(|(all, count)| Vec::from_iter(all.choose_multiple(rng, count).cloned()));
        let negatives = negatives.into_iter().flatten().map(|units| (units, claims.nothing()));
        for (units, claim) in spans.iter().map(|span| (span.units.clone(), span.slot)).chain(negatives) {
            let claim = [&claims.claims[claim][..], &claims.closing].concat();
            let steps = steps(forest, sentence, units, &claim);
            all.extend_from_slice(&steps[steps.len() - claim.len()..]);
        }
    }
    Ok(Loss { sum: log_chances(forest, &all)?.sum_all()?.neg()?, count: all.len() })
}

/// Gives each n-gram its likeliest claim, and settles overlaps by that claim's share of the n-gram's chance.
pub fn decode(forest: &mut Forest, claims: &Claims, max_span: usize) -> Result<Vec<Vec<UnitSpan>>> {
    let (mut all, mut asked) = (Vec::new(), Vec::new());
    for sentence in 0..forest.sentences.len() {
        for units in ngrams(forest.sentences[sentence].len(), max_span) {
            // The n-gram's own tokens are common to all its claims, so only the claims are scored.
            for claim in &claims.claims {
                let steps = steps(forest, sentence, units.clone(), claim);
                all.extend_from_slice(&steps[steps.len() - claim.len()..]);
            }
            asked.push((sentence, units));
            forest.counts.prompts += 1;
        }
    }
    let mut scores = log_chances(forest, &all)?.flatten_all()?.to_vec1::<f32>()?.into_iter();
    let mut found = vec![Vec::new(); forest.sentences.len()];
    for (sentence, units) in asked {
        let totals =
            Vec::from_iter(claims.claims.iter().map(|claim| scores.by_ref().take(claim.len()).sum::<f32>()));
        let (slot, best) = totals
            .iter()
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(b.1))
            .expect("there is a claim for no slot");
        if slot != claims.nothing() {
            let score = totals.iter().map(|total| (total - best).exp()).sum::<f32>().recip();
            found[sentence].push(UnitSpan { slot, units, score });
        }
    }
    Ok(found.into_iter().map(without_overlaps).collect())
}
