//! Labels raw sentences by the vote of several teachers, for a student to learn from.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::SliceRandom;
use slotwise_core::{Example, Span, Stage};
use slotwise_nn::seeded;

use crate::{Error, Result, Start, TrainOptions, train};

const TEACHERS: usize = 3;
const MAX_SENTENCES: usize = 3000;
const KEPT_SHARE: f32 = 0.8;
const PROGRESS_STEP: usize = 500;

/// The sentences of `options.unlabelled` that teachers trained on `examples` agree on most, with the majority's spans.
pub fn label(examples: &[Example], options: &TrainOptions) -> Result<Vec<Example>> {
    let mut seen: BTreeSet<&str> = examples.iter().map(|example| example.text.as_str()).collect();
    let mut texts =
        Vec::from_iter(options.unlabelled.iter().filter(|text| !text.trim().is_empty() && seen.insert(text)));
    if texts.is_empty() {
        return Err(Error::BadOption("every unlabelled sentence is blank or already labelled".into()));
    }
    if texts.len() > MAX_SENTENCES {
        options.observer.notice(format!(
            "learning from a random {MAX_SENTENCES} of {} unlabelled sentences",
            texts.len()
        ));
        texts.shuffle(&mut seeded(options.seed, "unlabelled"));
        texts.truncate(MAX_SENTENCES);
    }

    let from = if matches!(options.from, Start::Fast) { Start::Accurate } else { options.from.clone() };
    let teaching = TrainOptions { from, unlabelled: Vec::new(), ..options.clone() };
    let mut ballots = vec![Vec::new(); texts.len()];
    for teacher in 1..=TEACHERS {
        let seed = options.seed.wrapping_add(teacher as u64);
        let tagger = train(examples, &TrainOptions { seed, ..teaching.clone() })?.tagger()?;
        let mut predicted = Vec::new();
        for part in texts.chunks(PROGRESS_STEP) {
            predicted.extend(tagger.predict(part)?);
            if options
                .observer
                .progress(Stage::Labelling, predicted.len() as u64, texts.len() as u64)
                .is_break()
            {
                return Err(slotwise_nn::Error::Stopped.into());
            }
        }
        ballots.iter_mut().zip(predicted).for_each(|(ballot, example)| ballot.extend(example.spans));
    }

    let mut voted =
        Vec::from_iter(texts.into_iter().zip(&ballots).map(|(text, ballot)| (text, vote(ballot))));
    voted.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
    voted.truncate((voted.len() as f32 * KEPT_SHARE).ceil() as usize);
    Ok(voted
        .into_iter()
        .map(|(text, (_, spans))| Example { text: text.clone(), spans, intent: None })
        .collect())
}

/// How far the teachers agree, from 0 to 1, and the spans that most of them gave. Two majorities share a teacher,
/// so those never overlap.
fn vote(ballot: &[Span]) -> (f32, Vec<Span>) {
    let mut votes = BTreeMap::new();
    for span in ballot {
        *votes.entry((span.bytes.start, span.bytes.end, &span.slot)).or_insert(0) += 1;
    }
    let agreement =
        if votes.is_empty() { 1.0 } else { ballot.len() as f32 / (TEACHERS * votes.len()) as f32 };
    let won = votes.into_iter().filter(|(_, votes)| 2 * votes > TEACHERS);
    (agreement, won.map(|((start, end, slot), _)| Span::new(slot, start..end)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_majority_wins_and_dissent_lowers_the_agreement() {
        let [city, day, other_day] =
            [Span::new("city", 0..4), Span::new("day", 5..9), Span::new("day", 5..12)];
        let ballot = [&city, &day, &city, &day, &city, &other_day].map(Span::clone);
        assert_eq!(vote(&ballot), (6.0 / 9.0, vec![city, day]));
    }
}
