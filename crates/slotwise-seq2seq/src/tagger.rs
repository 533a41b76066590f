//! From texts to spans: units, windows, batches, answers.

use rayon::prelude::*;
use slotwise_core::{Counts, Span, UnitSpan, Units, Window, without_overlaps};
use slotwise_iterative::{Dialogue, Schedule, converse};
use slotwise_nn::{Adapter, Base, Loader, Precision, Tokenizer};
use slotwise_prompts::Slot;

use crate::forest::Forest;
use crate::inverse::{Cues, Decoder, explain};
use crate::network::Network;
use crate::sentence::{Sentence, is_shouted};
use crate::template::{self, Claims};
use crate::{Design, Method, Result};

/// Rows in the batches of all threads together. BART-base keeps 37 kB of keys and values for each.
const ROWS_IN_FLIGHT: usize = 4096;
/// Below this, threads do better to share one batch's products than to stream the weights once each.
const MIN_BATCH_ROWS: usize = 128;

/// What a model found in one text.
#[derive(Clone, Debug, Default)]
pub struct Prediction {
    /// The values, in text order.
    pub spans: Vec<Span>,
    /// Each round's prompts with their answers, if they were asked for.
    pub rounds: Vec<Vec<String>>,
}

/// A model that is ready to tag.
pub struct Tagger {
    network: Network,
    tokenizer: Tokenizer,
    design: Design,
    slots: Vec<Slot>,
    prompts: Prompts,
}

enum Prompts {
    Inverse(Cues, Schedule),
    Template(Claims, usize),
}

/// One window of one text.
struct Piece {
    text: usize,
    window: Window,
    sentence: Sentence,
    rows: usize,
}

impl Tagger {
    /// Merges `adapters` into `base`, and packs the result.
    pub fn load(
        base: &Base,
        adapters: &[Adapter],
        design: Design,
        slots: Vec<Slot>,
        precision: Precision,
    ) -> Result<Self> {
        let loader = Loader { checkpoint: &base.checkpoint, adapters, precision, training_seed: None };
        let (tokenizer, templates) = (base.tokenizer.clone(), &design.templates);
        let prompts = match design.method {
            Method::Inverse { rounds, gate, floor } => {
                Prompts::Inverse(Cues::new(&tokenizer, templates, &slots)?, Schedule { rounds, gate, floor })
            }
            Method::Template { max_span } => {
                Prompts::Template(Claims::new(&tokenizer, templates, &slots)?, max_span.max(1))
            }
        };
        Ok(Self { network: Network::load(base, &design, &loader)?, tokenizer, design, slots, prompts })
    }

    /// Tags `texts` on the current rayon pool. No text's result depends on the others.
    pub fn tag(&self, texts: &[&str], explained: bool) -> Result<(Vec<Prediction>, Counts)> {
        let cut = texts
            .par_iter()
            .enumerate()
            .map(|(index, text)| self.cut(index, text))
            .collect::<Result<Vec<_>>>()?;
        let (units, pieces): (Vec<_>, Vec<_>) = cut.into_iter().unzip();
        let pieces = Vec::from_iter(pieces.into_iter().flatten());
        let answered = batches(&pieces).into_par_iter().with_max_len(1).map(|batch| self.answer(batch));
        let (dialogues, counts): (Vec<_>, Vec<_>) = answered.collect::<Result<_>>()?;

        let (mut predictions, mut found) =
            (vec![Prediction::default(); texts.len()], vec![Vec::new(); texts.len()]);
        for (Piece { text, window, .. }, dialogue) in pieces.iter().zip(dialogues.into_iter().flatten()) {
            let in_text = |units: std::ops::Range<usize>| {
                units.start + window.units.start..units.end + window.units.start
            };
            if explained {
                let text_of = |part| &texts[*text][units[*text].bytes_of(in_text(part))];
                let rounds =
                    explain(&dialogue, (&self.design.templates, &self.slots), window.units.len(), text_of);
                let all = &mut predictions[*text].rounds;
                all.resize(all.len().max(rounds.len()), Vec::new());
                all.iter_mut().zip(rounds).for_each(|(all, round)| all.extend(round));
            }
            let spans =
                dialogue.spans.into_iter().map(|span| UnitSpan { units: in_text(span.units), ..span });
            found[*text].extend(spans.filter(|span| {
                window.trusted.start <= span.units.start && span.units.end <= window.trusted.end
            }));
        }
        for ((prediction, spans), units) in predictions.iter_mut().zip(found).zip(&units) {
            prediction.spans.extend(without_overlaps(spans).into_iter().map(|span| Span {
                score: Some(self.design.calibration.apply(span.score)),
                ..Span::new(&self.slots[span.slot].label, units.bytes_of(span.units))
            }));
        }
        let mut total = Counts::default();
        counts.into_iter().for_each(|counts| total += counts);
        Ok((predictions, total))
    }

    fn cut<'t>(&self, index: usize, text: &'t str) -> Result<(Units<'t>, Vec<Piece>)> {
        let units = Units::new(text);
        let whole = Sentence::new(&self.tokenizer, &units, self.design.fold_case || is_shouted(text))?;
        let pieces = whole
            .windows(&units, self.design.window.min(self.network.max_window()))
            .into_iter()
            .map(|window| {
                let sentence = whole.part(window.units.clone());
                let asking = match &self.prompts {
                    Prompts::Inverse(cues, _) => {
                        cues.slots.iter().map(Vec::len).sum::<usize>() + sentence.tokens.len()
                    }
                    Prompts::Template(claims, max_span) => {
                        claims.rows() * sentence.len() * sentence.len().div_ceil(2).min(*max_span)
                    }
                };
                Piece { text: index, window, rows: asking + sentence.tokens.len() + 4, sentence }
            });
        Ok((units, pieces.collect()))
    }

    fn answer(&self, batch: &[Piece]) -> Result<(Vec<Dialogue>, Counts)> {
        let sentences = Vec::from_iter(batch.iter().map(|piece| &piece.sentence));
        let mut forest =
            Forest::new(&self.network, &sentences, batch.iter().map(|piece| piece.rows).sum(), None)?;
        let dialogues = match &self.prompts {
            Prompts::Inverse(cues, schedule) => {
                converse(&mut Decoder::new(&mut forest, cues), batch.len(), self.slots.len(), *schedule)?
            }
            Prompts::Template(claims, max_span) => {
                let found = template::decode(&mut forest, claims, *max_span)?;
                found.into_iter().map(|spans| Dialogue { spans, rounds: Vec::new() }).collect()
            }
        };
        Ok((dialogues, forest.counts))
    }
}

/// Cuts `pieces` into batches of similar size, as many for each thread.
fn batches(pieces: &[Piece]) -> Vec<&[Piece]> {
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
