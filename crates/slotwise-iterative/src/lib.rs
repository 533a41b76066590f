//! Iterative prediction: ask about every slot, then ask again about the doubtful empty ones with the values found so
//! far as context. A later round only adds values. Nothing here knows how questions are answered.

use slotwise_core::{UnitSpan, without_overlaps};

/// Some slots to ask about one sentence.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The sentence's place in the batch.
    pub sentence: usize,
    /// The values that precede the cues, in text order. Answers may not use their units.
    pub context: Vec<UnitSpan>,
    /// The slots, each asked on its own.
    pub slots: Vec<usize>,
}

/// What a model says about one slot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// Its values in text order; empty for `none`.
    pub values: Vec<UnitSpan>,
    /// The chance that was given to `none`.
    pub none: f32,
}

/// A model that answers inverse prompts about a batch of sentences.
pub trait Answerer {
    /// Why it could not.
    type Error;

    /// For each question, an answer for each of its slots.
    fn answer(&mut self, questions: &[Question]) -> Result<Vec<Vec<Answer>>, Self::Error>;
}

/// A value that took a second asking is right far less often than its score says.
const LATE_DISCOUNT: f32 = 0.7;

/// How often to ask.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The most rounds to run.
    pub rounds: usize,
    /// An empty slot is asked again only if its chance of `none` was below this.
    pub gate: f32,
    /// A later round's value is kept only if it scores at least this.
    pub floor: f32,
}

/// Everything that was asked and found about one sentence.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dialogue {
    /// The rounds that it took part in.
    pub rounds: Vec<(Question, Vec<Answer>)>,
    /// The final values, in text order and without overlaps.
    pub spans: Vec<UnitSpan>,
}

impl Dialogue {
    /// The next question, if there is new context and a slot that it could change.
    fn follow_up(&self, gate: f32) -> Option<Question> {
        let (last, answers) = self.rounds.last().filter(|(last, _)| last.context.len() < self.spans.len())?;
        let is_empty = |slot: usize| self.spans.iter().all(|span| span.slot != slot);
        let doubtful =
            last.slots.iter().zip(answers).filter(|(slot, answer)| answer.none < gate && is_empty(**slot));
        let slots: Vec<_> = doubtful.map(|(slot, _)| *slot).collect();
        (!slots.is_empty()).then(|| Question { sentence: last.sentence, context: self.spans.clone(), slots })
    }
}

/// Asks about `slots` slots in each of `sentences` sentences.
pub fn converse<A: Answerer>(
    answerer: &mut A,
    sentences: usize,
    slots: usize,
    schedule: Schedule,
) -> Result<Vec<Dialogue>, A::Error> {
    let mut dialogues = vec![Dialogue::default(); sentences];
    let opening = |sentence| Question { sentence, context: Vec::new(), slots: (0..slots).collect() };
    let mut questions: Vec<_> = (0..sentences).map(opening).collect();
    for _ in 0..schedule.rounds {
        if questions.is_empty() {
            break;
        }
        let answers = answerer.answer(&questions)?;
        for (question, answers) in questions.into_iter().zip(answers) {
            let dialogue = &mut dialogues[question.sentence];
            let (floor, discount) =
                if dialogue.rounds.is_empty() { (0.0, 1.0) } else { (schedule.floor, LATE_DISCOUNT) };
            let found = answers.iter().flat_map(|answer| &answer.values).filter(|value| value.score >= floor);
            let mut spans = without_overlaps(found.cloned().collect());
            spans.iter_mut().for_each(|span| span.score *= discount);
            dialogue.spans.extend(spans);
            dialogue.spans.sort_by_key(|span| span.units.start);
            dialogue.rounds.push((question, answers));
        }
        questions = dialogues.iter().filter_map(|dialogue| dialogue.follow_up(schedule.gate)).collect();
    }
    Ok(dialogues)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// Gives prepared answers, and keeps the questions.
    struct Script {
        rounds: std::vec::IntoIter<Vec<Vec<Answer>>>,
        asked: Vec<Vec<Question>>,
    }

    impl Answerer for Script {
        type Error = &'static str;

        fn answer(&mut self, questions: &[Question]) -> Result<Vec<Vec<Answer>>, Self::Error> {
            self.asked.push(questions.to_vec());
            self.rounds.next().ok_or("asked once too often")
        }
    }

    fn span(slot: usize, units: Range<usize>, score: f32) -> UnitSpan {
        UnitSpan { slot, units, score }
    }

    fn value(slot: usize, units: Range<usize>, score: f32) -> Answer {
        Answer { values: vec![span(slot, units, score)], none: 0.0 }
    }

    fn none(none: f32) -> Answer {
        Answer { values: Vec::new(), none }
    }

    fn run(rounds: usize) -> (Vec<Dialogue>, Vec<Vec<Question>>) {
        let first = vec![
            vec![none(0.6), none(0.6), none(0.6), none(0.6)],
            vec![value(0, 0..1, 0.9), none(0.99), none(0.95), none(0.99)],
            vec![value(0, 2..4, 0.9), value(1, 3..4, 0.7), none(0.6), none(0.95)],
        ];
        let second = vec![vec![value(1, 0..1, 0.8), Answer { none: 0.95, ..value(2, 5..6, 0.04) }]];
        let mut script = Script { rounds: vec![first, second].into_iter(), asked: Vec::new() };
        (converse(&mut script, 3, 4, Schedule { rounds, gate: 0.9, floor: 0.75 }).unwrap(), script.asked)
    }

    #[test]
    fn doubtful_slots_and_losers_of_overlaps_are_asked_again_under_the_values_found() {
        let (dialogues, asked) = run(2);
        assert_eq!(
            asked[1],
            [Question { sentence: 2, context: vec![span(0, 2..4, 0.9)], slots: vec![1, 2] }]
        );
        assert_eq!(dialogues[0].spans, []);
        assert_eq!(dialogues[1].spans, [span(0, 0..1, 0.9)]);
        assert_eq!(dialogues[2].spans, [span(1, 0..1, 0.8 * LATE_DISCOUNT), span(0, 2..4, 0.9)]);
    }

    #[test]
    fn one_round_asks_once_and_many_stop_when_nothing_is_doubtful() {
        let (dialogues, asked) = run(1);
        assert_eq!((asked.len(), &dialogues[2].spans[..]), (1, &[span(0, 2..4, 0.9)][..]));
        assert_eq!(run(9), run(2));
    }
}
