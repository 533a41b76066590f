use slotwise_core::Example;

use crate::report::{Counts, Scores, holds};

pub(crate) const STEPS: usize = 20;

/// The scores when predictions under each threshold are dropped. Empty if no prediction has a score.
pub(crate) fn by_threshold(gold: &[Example], predicted: &[Example]) -> Vec<(f32, Scores)> {
    let pairs = gold.iter().zip(predicted);
    let guesses: Vec<(Option<f32>, bool)> = pairs
        .flat_map(|(gold, predicted)| {
            predicted.spans.iter().map(|span| (span.score, holds(&gold.spans, span)))
        })
        .collect();
    if guesses.iter().all(|(score, _)| score.is_none()) {
        return Vec::new();
    }
    let gold = gold.iter().map(|example| example.spans.len()).sum();
    let at = |threshold: f32| {
        let kept = || guesses.iter().filter(|(score, _)| score.is_none_or(|score| score >= threshold));
        let counts =
            Counts { gold, predicted: kept().count(), right: kept().filter(|(_, right)| *right).count() };
        // With nothing kept, precision is undefined rather than a drop to 0.
        (counts.predicted > 0).then(|| (threshold, counts.into()))
    };
    (0..STEPS).filter_map(|step| at(step as f32 / STEPS as f32)).collect()
}
