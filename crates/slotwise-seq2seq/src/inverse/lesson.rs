//! Turns labelled sentences into decisions with known answers.

use rand::seq::IndexedRandom;
use slotwise_core::UnitSpan;
use slotwise_nn::{Loss, Rng, select};

use super::pointer::{Choice, Decision, Free, Pointer};
use super::{Cues, by_slot};
use crate::Result;
use crate::forest::{Forest, NodeId};

/// Absent slots that a second-round lesson asks beside the hidden one.
const ABSENT_IN_CONTEXT: usize = 2;

#[derive(Default)]
struct Exam {
    decisions: Vec<Decision>,
    /// The right choices, counted over all decisions.
    right: Vec<usize>,
    choices: usize,
}

/// The loss on each of the forest's sentences, given its schema's cues and its values.
/// A sentence is asked about its filled slots, and at most `max_absent` others.
pub fn loss(
    forest: &mut Forest,
    labels: &[(&Cues, &[UnitSpan])],
    max_absent: usize,
    rng: &mut Rng,
) -> Result<Loss> {
    let mut exam = Exam::default();
    for (sentence, &(cues, spans)) in labels.iter().enumerate() {
        let filled = Vec::from_iter(by_slot(spans).iter().map(|values| values[0].slot));
        let absent = Vec::from_iter((0..cues.slots.len()).filter(|slot| !filled.contains(slot)));
        let asked = filled.iter().chain(absent.choose_multiple(rng, max_absent));
        exam.ask(forest, cues, sentence, (spans, &[]), asked);

        if let Some(hidden) = filled.choose(rng).filter(|_| filled.len() > 1) {
            let context = Vec::from_iter(spans.iter().filter(|span| span.slot != *hidden).cloned());
            let asked = [hidden].into_iter().chain(absent.choose_multiple(rng, ABSENT_IN_CONTEXT));
            exam.ask(forest, cues, sentence, (spans, &context), asked);
        }
    }
    let log_chances = Pointer::default().log_chances(forest, labels[0].0, &exam.decisions)?;
    Ok(Loss { count: exam.right.len(), sum: select(&log_chances, exam.right)?.sum_all()?.neg()? })
}

impl Exam {
    fn ask<'s>(
        &mut self,
        forest: &mut Forest,
        cues: &Cues,
        sentence: usize,
        (spans, context): (&[UnitSpan], &[UnitSpan]),
        slots: impl Iterator<Item = &'s usize>,
    ) {
        let words = forest.sentences[sentence];
        let (root, free) = (cues.context(forest, sentence, context), Free::new(words.len(), context));
        for &slot in slots {
            let (mut tip, mut previous_end) = (forest.extend(root, &cues.slots[slot]), None);
            let mut values = spans.iter().filter(|span| span.slot == slot).peekable();
            if values.peek().is_none() {
                self.push(sentence, tip, free.to_open(None), Choice::Nothing);
            }
            while let Some(UnitSpan { units, .. }) = values.next() {
                self.push(sentence, tip, free.to_open(previous_end), Choice::Unit(units.start));
                let closing = if values.peek().is_some() { Choice::More } else { Choice::Stop };
                for end in units.start + 1..=units.end {
                    let choices = free.to_go_on(end);
                    if choices.len() > 1 {
                        tip = forest.extend(tip, words.tokens_of(end - 1..end));
                        self.push(
                            sentence,
                            tip,
                            choices,
                            if end < units.end { Choice::Unit(end) } else { closing },
                        );
                    }
                }
                if closing == Choice::More {
                    (tip, previous_end) = (forest.extend(tip, &cues.more), Some(units.end));
                }
            }
        }
    }

    fn push(&mut self, sentence: usize, node: NodeId, choices: Vec<Choice>, right: Choice) {
        let at = choices.iter().position(|&choice| choice == right).expect("labelled values never overlap");
        self.right.push(self.choices + at);
        self.choices += choices.len();
        self.decisions.push(Decision { sentence, node, choices });
    }
}
