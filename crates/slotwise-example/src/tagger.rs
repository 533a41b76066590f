use std::ops::Range;
use std::sync::Arc;

use slotwise_core::{Counts, UnitSpan, without_overlaps};
use slotwise_method::{Bert, Found, Piece, Sentence, Tagger, Task};
use slotwise_nn::{Adapter, Base, Frozen, Matrix, Precision, Result, Tokenizer};

use crate::{Design, SCALE, query};

/// A model with the markers of a support set, which are encoded once.
pub struct Matcher {
    bert: Arc<Bert>,
    design: Design,
    /// Two outputs for each example: its opening and its closing marker.
    markers: Frozen,
    no_bias: Vec<f32>,
    /// The examples of each slot.
    slots: Vec<Range<usize>>,
}

impl Matcher {
    /// Merges `adapters` into `base`, and encodes `support`, which must have a value.
    pub fn load(
        base: &Base,
        adapters: &[Adapter],
        design: Design,
        support: &Task,
        precision: Precision,
    ) -> Result<Self> {
        Self::new(
            Arc::new(Bert::load(base, &base.loader(adapters, precision, None), None, true)?),
            design,
            support,
        )
    }

    fn new(bert: Arc<Bert>, design: Design, support: &Task) -> Result<Self> {
        let items = bert.windows(support)?;
        let mut values =
            Vec::from_iter(items.iter().flat_map(|item| item.spans.iter().map(move |span| (item, span))));
        values.sort_by_key(|(_, span)| span.slot);
        let first_of = |slot| values.partition_point(|(_, span)| span.slot < slot);
        let slots = (0..support.slots.len()).map(|slot| first_of(slot)..first_of(slot + 1)).collect();
        let marked = values.iter().map(|(item, span)| bert.marked(&item.written, span.units.clone()));
        let markers = Matrix::from_tensor(&bert.encode_many(marked.collect())?)?;
        let no_bias = vec![0.0; markers.height()];
        Ok(Self { markers: Frozen::new(&markers, Precision::F32), no_bias, slots, bert, design })
    }

    /// The values of a query whose `products` with the markers have a row for `[CLS]`, then one for each unit.
    fn decode(&self, products: &Matrix) -> Vec<UnitSpan> {
        let mut candidates = Vec::new();
        for (slot, examples) in self.slots.iter().enumerate().filter(|(_, examples)| !examples.is_empty()) {
            let [starts, ends] = [0, 1].map(|marker| {
                let of_row = |row: &[f32]| {
                    mean_of_top(examples.clone().map(|at| row[2 * at + marker]).collect(), self.design.top)
                };
                Vec::from_iter(products.rows().map(|row| SCALE * of_row(row)))
            });
            candidates.extend(without_overlaps(spans(slot, &starts, &ends, self.design.max_span)));
        }
        let mut found = without_overlaps(candidates);
        // The margin adds the log-odds of the start to those of the end.
        found.iter_mut().for_each(|span| span.score = (1.0 + (-span.score / 2.0).exp()).recip());
        found
    }
}

fn mean_of_top(mut scores: Vec<f32>, top: usize) -> f32 {
    let top = top.clamp(1, scores.len());
    scores.select_nth_unstable_by(top - 1, |a, b| b.total_cmp(a));
    scores[..top].iter().sum::<f32>() / top as f32
}

/// Every span that beats `[CLS]`, scored by its margin.
fn spans(slot: usize, starts: &[f32], ends: &[f32], max_span: usize) -> Vec<UnitSpan> {
    let pairs =
        (1..starts.len()).flat_map(|first| (first..ends.len()).take(max_span).map(move |last| (first, last)));
    let scored = pairs.map(|(first, last)| UnitSpan {
        slot,
        units: first - 1..last,
        score: starts[first] + ends[last] - starts[0] - ends[0],
    });
    scored.filter(|span| span.score > 0.0).collect()
}

impl Tagger for Matcher {
    fn tokenizer(&self) -> Option<&Tokenizer> {
        Some(&self.bert.tokenizer)
    }

    fn max_window(&self) -> usize {
        self.bert.max_window()
    }

    fn rows(&self, sentence: &Sentence) -> usize {
        sentence.tokens.len() + 2
    }

    fn answer(&self, batch: &[Piece], _: bool) -> Result<(Vec<Found<UnitSpan>>, Counts)> {
        let states =
            self.bert.stack.encode(batch.iter().map(|piece| query(&self.bert, &piece.sentence)), None)?;
        let (states, mut rows) = (Matrix::from_tensor(&states)?, 0..);
        let found = batch.iter().map(|piece| {
            let own = states.select(&Vec::from_iter(rows.by_ref().take(piece.sentence.len() + 1)));
            self.decode(&self.markers.apply(&own, &self.no_bias)).into()
        });
        let tokens = batch.iter().map(|piece| self.rows(&piece.sentence) as u64).sum();
        Ok((found.collect(), Counts { prompts: 0, passes: 1, tokens }))
    }

    fn with_support(&self, support: &Task) -> Option<Result<Box<dyn Tagger>>> {
        Some(Self::new(self.bert.clone(), self.design, support).map(|tagger| Box::new(tagger) as _))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_can_have_several_values_and_each_beats_cls() {
        let (starts, ends) = ([1.0, 5.0, -9.0, -9.0, 2.0], [1.0, -9.0, 4.0, -9.0, 1.0]);
        let found = without_overlaps(spans(7, &starts, &ends, 8));
        assert_eq!(
            Vec::from_iter(found.into_iter().map(|span| (span.units, span.score))),
            [(0..2, 7.0), (3..4, 1.0)]
        );
        assert_eq!(spans(7, &starts, &ends, 1).len(), 1);
    }

    #[test]
    fn slots_with_fewer_examples_are_not_at_a_loss() {
        assert_eq!([mean_of_top(vec![1.0, 9.0, 0.0, 5.0], 2), mean_of_top(vec![7.0], 2)], [7.0, 7.0]);
    }
}
