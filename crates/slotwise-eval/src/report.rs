use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use slotwise_core::{Example, Span};

/// How well one slot, or all of them, was found. Dividing by zero gives 0, as in seqeval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Scores {
    /// The share of predicted values that are right.
    pub precision: f64,
    /// The share of gold values that were found.
    pub recall: f64,
    /// Their harmonic mean.
    pub f1: f64,
    /// The number of gold values.
    pub support: usize,
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub gold: usize,
    pub predicted: usize,
    pub right: usize,
}

impl From<Counts> for Scores {
    fn from(Counts { gold, predicted, right }: Counts) -> Self {
        let (precision, recall) = (ratio(right as f64, predicted as f64), ratio(right as f64, gold as f64));
        Self { precision, recall, f1: ratio(2.0 * precision * recall, precision + recall), support: gold }
    }
}

/// Exact-match scores. It displays as seqeval's table, with two digits unless a precision (`{:.4}`) is given.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// Micro precision, from 0 to 1.
    pub precision: f64,
    /// Micro recall.
    pub recall: f64,
    /// Micro F1.
    pub f1: f64,
    /// The number of gold values.
    pub support: usize,
    /// Every slot that is labelled or predicted.
    pub slots: BTreeMap<String, Scores>,
}

/// Whether `spans`, which are in text order, hold this very value.
pub(crate) fn holds(spans: &[Span], span: &Span) -> bool {
    let found = spans.binary_search_by_key(&span.bytes.start, |other| other.bytes.start);
    found.is_ok_and(|index| spans[index].bytes == span.bytes && spans[index].slot == span.slot)
}

impl Report {
    /// Scores each prediction against the gold example at the same place, which has the same text.
    ///
    /// # Panics
    /// If the lists differ in length. [`align`](crate::align) checks predictions that come from a file.
    pub fn new(gold: &[Example], predicted: &[Example]) -> Self {
        assert_eq!(gold.len(), predicted.len(), "every sentence needs one prediction");
        let mut counts: BTreeMap<&str, Counts> = BTreeMap::new();
        let mut total = Counts::default();
        for (gold, predicted) in gold.iter().zip(predicted) {
            gold.spans.iter().for_each(|span| counts.entry(&span.slot).or_default().gold += 1);
            for span in &predicted.spans {
                let (counts, right) = (counts.entry(&span.slot).or_default(), holds(&gold.spans, span));
                counts.predicted += 1;
                counts.right += usize::from(right);
                total.right += usize::from(right);
            }
            total.gold += gold.spans.len();
            total.predicted += predicted.spans.len();
        }
        let Scores { precision, recall, f1, support } = total.into();
        let slots = counts.into_iter().map(|(slot, counts)| (slot.into(), counts.into())).collect();
        Self { precision, recall, f1, support, slots }
    }

    /// The micro, macro and weighted averages, under seqeval's names.
    pub fn averages(&self) -> [(&'static str, Scores); 3] {
        let &Self { precision, recall, f1, support, .. } = self;
        let average = |weight: fn(&Scores) -> f64| {
            let mean = |field: fn(&Scores) -> f64| {
                let sum = self.slots.values().fold(0.0, |sum, slot| sum + field(slot) * weight(slot));
                ratio(sum, self.slots.values().map(weight).sum())
            };
            Scores {
                precision: mean(|s| s.precision),
                recall: mean(|s| s.recall),
                f1: mean(|s| s.f1),
                support,
            }
        };
        [
            ("micro avg", Scores { precision, recall, f1, support }),
            ("macro avg", average(|_| 1.0)),
            ("weighted avg", average(|slot| slot.support as f64)),
        ]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        // The cap keeps an absurd label within what `format!` can pad.
        let longest = self.slots.keys().map(|slot| slot.chars().count()).max().unwrap_or(0);
        let width = longest.clamp("weighted avg".len(), u16::MAX.into());
        let row = |f: &mut fmt::Formatter<'_>, name: &str, scores: &Scores| {
            let Scores { precision, recall, f1, support } = scores;
            writeln!(
                f,
                "{name:>width$}  {precision:>9.digits$} {recall:>9.digits$} {f1:>9.digits$} {support:>9}"
            )
        };
        writeln!(f, "{:width$}  precision    recall  f1-score   support\n", "")?;
        self.slots.iter().try_for_each(|(slot, scores)| row(f, slot, scores))?;
        writeln!(f)?;
        self.averages().iter().try_for_each(|(name, scores)| row(f, name, scores))
    }
}
