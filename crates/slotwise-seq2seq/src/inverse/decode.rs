//! Answers questions in a few passes over all branches at once: one picks first units, the next ones pick ends.

use slotwise_core::UnitSpan;
use slotwise_iterative::{Answer, Answerer, Question};

use super::Cues;
use super::pointer::{Choice, Decision, Free, Pointer};
use crate::forest::{Forest, NodeId};
use crate::{Error, Result};

/// A pass costs about the same up to this many rows, so a few branches may as well read ahead.
const CHEAP_ROWS: usize = 16;
/// A slot is absent when `none` is at least this likely.
const ABSENT: f32 = 0.5;

pub struct Decoder<'a, 'f> {
    forest: &'a mut Forest<'f>,
    cues: &'a Cues,
    pointer: Pointer,
}

/// One slot's answer in the making.
struct Branch<'q> {
    sentence: usize,
    slot: usize,
    free: &'q Free,
    /// The node before the current value.
    stem: NodeId,
    stage: Stage,
    answer: Answer,
}

enum Stage {
    Opening,
    Copying(Value),
    Done,
}

struct Value {
    start: usize,
    /// The ends up to this one have been weighed.
    weighed: usize,
    /// The chance that the value starts here and goes on past `weighed`.
    alive: f32,
    best: Ending,
}

#[derive(Clone, Copy)]
struct Ending {
    end: usize,
    score: f32,
    more: bool,
}

impl<'a, 'f> Decoder<'a, 'f> {
    pub fn new(forest: &'a mut Forest<'f>, cues: &'a Cues) -> Self {
        Self { forest, cues, pointer: Pointer::default() }
    }

    /// The decisions that `branch` needs next, reading at most `ahead` units further.
    fn decisions(&mut self, branch: &Branch, ahead: usize) -> Vec<Decision> {
        let Branch { sentence, free, stem, .. } = *branch;
        let Stage::Copying(value) = &branch.stage else {
            let previous_end = branch.answer.values.last().map(|value| value.units.end);
            return vec![Decision { sentence, node: stem, choices: free.to_open(previous_end) }];
        };
        let (words, mut decisions) = (self.forest.sentences[sentence], Vec::new());
        for end in (value.weighed + 1..).take(ahead) {
            let choices = free.to_go_on(end);
            let goes_on = choices.contains(&Choice::Unit(end));
            if choices.len() > 1 {
                decisions.push(Decision {
                    sentence,
                    node: self.forest.extend(stem, words.tokens_of(value.start..end)),
                    choices,
                });
            }
            if !goes_on {
                break;
            }
        }
        decisions
    }

    fn apply(&mut self, branch: &mut Branch, choices: &[Choice], chances: &[f32]) {
        let chance =
            |wanted| choices.iter().position(|&choice| choice == wanted).map_or(0.0, |at| chances[at]);
        match &mut branch.stage {
            Stage::Opening => {
                branch.answer.none += chance(Choice::Nothing);
                let units = choices.iter().zip(chances).filter_map(|(choice, &chance)| match *choice {
                    Choice::Unit(unit) => Some((unit, chance)),
                    _ => None,
                });
                branch.stage = match units.max_by(|a, b| a.1.total_cmp(&b.1)) {
                    Some((start, alive)) if chance(Choice::Nothing) < ABSENT => {
                        let best = Ending { end: start + 1, score: 0.0, more: false };
                        Stage::Copying(Value { start, weighed: start, alive, best })
                    }
                    _ => Stage::Done,
                };
            }
            Stage::Copying(value) => value.weigh(chance(Choice::Stop), chance(Choice::More)),
            Stage::Done => {}
        }
        self.settle(branch);
    }

    /// Closes the current value once no later end can be likelier.
    fn settle(&mut self, branch: &mut Branch) {
        let Stage::Copying(value) = &mut branch.stage else { return };
        if value.alive > value.best.score && branch.free.to_go_on(value.weighed + 1) == [Choice::Stop] {
            value.weigh(1.0, 0.0);
        }
        let can_go_on = branch.free.to_go_on(value.weighed).contains(&Choice::Unit(value.weighed));
        if can_go_on && value.alive > value.best.score {
            return;
        }
        let (units, Ending { score, more, .. }) = (value.start..value.best.end, value.best);
        branch.stage = if more { Stage::Opening } else { Stage::Done };
        if more {
            let copied = self
                .forest
                .extend(branch.stem, self.forest.sentences[branch.sentence].tokens_of(units.clone()));
            branch.stem = self.forest.extend(copied, &self.cues.more);
        }
        branch.answer.values.push(UnitSpan { slot: branch.slot, units, score });
    }
}

impl Value {
    fn weigh(&mut self, stop: f32, more: f32) {
        self.weighed += 1;
        let ends_here = (stop + more).min(1.0);
        if self.alive * ends_here > self.best.score {
            self.best = Ending { end: self.weighed, score: self.alive * ends_here, more: more > stop };
        }
        self.alive *= 1.0 - ends_here;
    }
}

impl Answerer for Decoder<'_, '_> {
    type Error = Error;

    fn answer(&mut self, questions: &[Question]) -> Result<Vec<Vec<Answer>>> {
        let free = Vec::from_iter(
            questions.iter().map(|q| Free::new(self.forest.sentences[q.sentence].len(), &q.context)),
        );
        let mut branches = Vec::new();
        for (Question { sentence, context, slots }, free) in questions.iter().zip(&free) {
            let root = self.cues.context(self.forest, *sentence, context);
            for &slot in slots {
                let stem = self.forest.extend(root, &self.cues.slots[slot]);
                branches.push(Branch {
                    sentence: *sentence,
                    slot,
                    free,
                    stem,
                    stage: Stage::Opening,
                    answer: Answer::default(),
                });
                self.forest.counts.prompts += 1;
            }
        }

        let mut open = Vec::from_iter(&mut branches);
        while !open.is_empty() {
            let (ahead, mut decisions, mut owners) =
                (CHEAP_ROWS.div_ceil(open.len()), Vec::new(), Vec::new());
            for (index, branch) in open.iter().enumerate() {
                decisions.extend(self.decisions(branch, ahead));
                owners.resize(decisions.len(), (index, branch.answer.values.len()));
            }
            let log_chances = self
                .pointer
                .log_chances(self.forest, self.cues, &decisions)?
                .flatten_all()?
                .to_vec1::<f32>()?;
            let mut chances = log_chances.into_iter().map(f32::exp);
            for (Decision { choices, .. }, (owner, values)) in decisions.iter().zip(owners) {
                let chances = Vec::from_iter(chances.by_ref().take(choices.len()));
                // What was read ahead of a value that has since closed is ignored, so reading ahead changes nothing.
                if open[owner].answer.values.len() == values {
                    self.apply(open[owner], choices, &chances);
                }
            }
            open.retain(|branch| !matches!(branch.stage, Stage::Done));
        }

        let mut answers = branches.into_iter().map(|branch| branch.answer);
        Ok(questions.iter().map(|question| answers.by_ref().take(question.slots.len()).collect()).collect())
    }
}
