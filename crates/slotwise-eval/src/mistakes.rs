use std::fmt;

use serde::Serialize;
use slotwise_core::{Example, Span};

use crate::report::holds;

/// One way in which a prediction differs from its gold sentence. Pairs are gold, then predicted.
#[derive(Clone, Copy)]
pub(crate) enum Mistake<'a> {
    Missed(&'a Span),
    Spurious(&'a Span),
    WrongSlot(&'a Span, &'a Span),
    WrongBoundary(&'a Span, &'a Span),
}

impl<'a> Mistake<'a> {
    /// The gold and the predicted span.
    pub fn spans(self) -> [Option<&'a Span>; 2] {
        match self {
            Self::Missed(gold) => [Some(gold), None],
            Self::Spurious(predicted) => [None, Some(predicted)],
            Self::WrongSlot(gold, predicted) | Self::WrongBoundary(gold, predicted) => {
                [Some(gold), Some(predicted)]
            }
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Missed(_) => "missed",
            Self::Spurious(_) => "spurious",
            Self::WrongSlot(..) => "wrong slot",
            Self::WrongBoundary(..) => "wrong boundary",
        }
    }
}

/// Puts every span without an exact match in one mistake, pairing those that overlap.
pub(crate) fn mistakes<'a>(gold: &'a Example, predicted: &'a Example) -> Vec<Mistake<'a>> {
    let guesses = &predicted.spans;
    let mut taken: Vec<bool> = guesses.iter().map(|guess| holds(&gold.spans, guess)).collect();
    let mut unmatched: Vec<&Span> = gold.spans.iter().filter(|span| !holds(guesses, span)).collect();
    let mut mistakes = Vec::new();
    for same_slot in [true, false] {
        unmatched.retain(|&span| {
            let first = guesses.partition_point(|guess| guess.bytes.end <= span.bytes.start);
            let mut overlapping =
                (first..guesses.len()).take_while(|&i| guesses[i].bytes.start < span.bytes.end);
            let Some(index) = overlapping.find(|&i| !taken[i] && (guesses[i].slot == span.slot) == same_slot)
            else {
                return true;
            };
            taken[index] = true;
            let pair = if same_slot { Mistake::WrongBoundary } else { Mistake::WrongSlot };
            mistakes.push(pair(span, &guesses[index]));
            false
        });
    }
    mistakes.extend(unmatched.into_iter().map(Mistake::Missed));
    mistakes.extend(
        guesses.iter().zip(taken).filter(|(_, taken)| !taken).map(|(guess, _)| Mistake::Spurious(guess)),
    );
    mistakes
}

/// The mistakes by kind. A span is in one at most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ErrorSplit {
    /// Gold values that no prediction is paired with.
    pub missed: usize,
    /// Predictions that no gold value is paired with.
    pub spurious: usize,
    /// Predictions that overlap a gold value of another slot.
    pub wrong_slot: usize,
    /// Predictions that overlap a gold value of their slot without matching it.
    pub wrong_boundary: usize,
}

impl ErrorSplit {
    /// Takes the same lists as [`Report::new`](crate::Report::new).
    pub fn new(gold: &[Example], predicted: &[Example]) -> Self {
        let mut split = Self::default();
        for mistake in gold.iter().zip(predicted).flat_map(|(gold, predicted)| mistakes(gold, predicted)) {
            *match mistake {
                Mistake::Missed(_) => &mut split.missed,
                Mistake::Spurious(_) => &mut split.spurious,
                Mistake::WrongSlot(..) => &mut split.wrong_slot,
                Mistake::WrongBoundary(..) => &mut split.wrong_boundary,
            } += 1;
        }
        split
    }
}

impl fmt::Display for ErrorSplit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { missed, spurious, wrong_slot, wrong_boundary } = self;
        write!(
            f,
            "{missed} missed, {spurious} spurious, {wrong_slot} wrong slot, {wrong_boundary} wrong boundary"
        )
    }
}
