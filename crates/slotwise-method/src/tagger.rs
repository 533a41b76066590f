//! From texts to spans: units, windows, batches, answers.

use std::ops::Range;

use rayon::prelude::*;
use slotwise_core::{Counts, Span, UnitSpan, Units, Window, without_overlaps};
use slotwise_nn::{Result, Tokenizer};
use slotwise_prompts::Slot;

use crate::sentence::is_shouted;
use crate::{Reading, Sentence, Task};

/// Rows in the batches of all threads together. BART-base keeps 37 kB of keys and values for each.
const ROWS_IN_FLIGHT: usize = 4096;
/// Below this, threads do better to share one batch's products than to stream the weights once each.
const MIN_BATCH_ROWS: usize = 128;

/// A loaded model of any method. It only ever sees windows; [`tag`] does the rest.
pub trait Tagger: Send + Sync {
    /// What its windows are measured in, if not units.
    fn tokenizer(&self) -> Option<&Tokenizer>;

    /// The most tokens that its network can read at once.
    fn max_window(&self) -> usize;

    /// About how many rows of states it computes for `sentence`.
    fn rows(&self, sentence: &Sentence) -> usize;

    /// What it finds in each piece, which must not depend on the others, and the work that it did.
    fn answer(&self, batch: &[Piece], explained: bool) -> Result<(Vec<Found<UnitSpan>>, Counts)>;

    /// The same weights with another support set, if this method tags by comparing with one.
    fn with_support(&self, _support: &Task) -> Option<Result<Box<dyn Tagger>>> {
        None
    }
}

/// One window of one text.
pub struct Piece<'t> {
    /// Its words.
    pub units: Units<'t>,
    /// Whether they are to be read in lower case.
    pub is_folded: bool,
    /// Their tokens.
    pub sentence: Sentence,
    text: usize,
    window: Window,
    rows: usize,
}

/// What a model found in a piece or a text.
#[derive(Clone, Debug)]
pub struct Found<S> {
    /// The values, in text order.
    pub spans: Vec<S>,
    /// Each round's prompts with their answers, if there are any and they were asked for.
    pub rounds: Vec<Vec<String>>,
}

impl<S> From<Vec<S>> for Found<S> {
    fn from(spans: Vec<S>) -> Self {
        Self { spans, rounds: Vec::new() }
    }
}

/// Tags `texts` on the current rayon pool. No text's result depends on the others.
pub fn tag(
    tagger: &dyn Tagger,
    (reading, slots): (&Reading, &[Slot]),
    texts: &[&str],
    explained: bool,
) -> Result<(Vec<Found<Span>>, Counts)> {
    let cut = texts.par_iter().enumerate().map(|(index, text)| cut(tagger, reading, index, text));
    let (units, pieces): (Vec<_>, Vec<_>) = cut.collect::<Result<_>>()?;
    let pieces = Vec::from_iter(pieces.into_iter().flatten());
    let answered =
        batches(&pieces).into_par_iter().with_max_len(1).map(|batch| tagger.answer(batch, explained));
    let (answers, counts): (Vec<_>, Vec<_>) = answered.collect::<Result<_>>()?;

    let mut all = vec![Found::from(Vec::new()); texts.len()];
    for (Piece { text, window, .. }, found) in pieces.iter().zip(answers.into_iter().flatten()) {
        let Found { spans, rounds } = &mut all[*text];
        rounds.resize(rounds.len().max(found.rounds.len()), Vec::new());
        rounds.iter_mut().zip(found.rounds).for_each(|(all, round)| all.extend(round));
        let in_text = |units: Range<usize>| units.start + window.units.start..units.end + window.units.start;
        let moved = found.spans.into_iter().map(|span| UnitSpan { units: in_text(span.units), ..span });
        spans.extend(
            moved.filter(|span| {
                window.trusted.start <= span.units.start && span.units.end <= window.trusted.end
            }),
        );
    }
    let finished = all.into_iter().zip(units).map(|(Found { spans, rounds }, units)| {
        let spans = without_overlaps(spans).into_iter().map(|span| Span {
            score: Some(reading.calibration.apply(span.score)),
            ..Span::new(&slots[span.slot].label, units.bytes_of(span.units))
        });
        Found { spans: spans.collect(), rounds }
    });
    let mut total = Counts::default();
    counts.into_iter().for_each(|counts| total += counts);
    Ok((finished.collect(), total))
}

fn cut<'t>(
    tagger: &dyn Tagger,
    reading: &Reading,
    index: usize,
    text: &'t str,
) -> Result<(Units<'t>, Vec<Piece<'t>>)> {
    let (units, is_folded) = (Units::new(text), reading.fold_case || is_shouted(text));
    let whole = Sentence::new(tagger.tokenizer(), &units, is_folded)?;
    let pieces = whole.windows(&units, reading.window.min(tagger.max_window())).into_iter().map(|window| {
        let (units, sentence) = (units.part(window.units.clone()), whole.part(window.units.clone()));
        Piece { units, is_folded, text: index, window, rows: tagger.rows(&sentence), sentence }
    });
    let pieces = pieces.collect();
    Ok((units, pieces))
}

/// Cuts `pieces` into batches of similar size, as many for each thread.
fn batches<'a, 't>(pieces: &'a [Piece<'t>]) -> Vec<&'a [Piece<'t>]> {
    let total: usize = pieces.iter().map(|piece| piece.rows).sum();
    let threads = rayon::current_num_threads();
    let rounds = total.div_ceil(ROWS_IN_FLIGHT.max(threads * MIN_BATCH_ROWS));
    let count = (rounds * threads).min(total / MIN_BATCH_ROWS).max(1);
    let (mut batches, mut start, mut rows) = (Vec::new(), 0, 0);
    for (index, piece) in pieces.iter().enumerate() {
        rows += piece.rows;
        if rows * count >= total * (batches.len() + 1) || index + 1 == pieces.len() {
            batches.push(&pieces[start..=index]);
            start = index + 1;
        }
    }
    batches
}
