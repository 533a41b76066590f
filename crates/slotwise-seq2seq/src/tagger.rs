use slotwise_core::{Counts, UnitSpan};
use slotwise_iterative::converse;
use slotwise_method::{Found, Piece, Sentence, Tagger};
use slotwise_nn::{Adapter, Base, Precision, Result, Tokenizer};
use slotwise_prompts::{Slot, Templates};

use crate::Design;
use crate::forest::Forest;
use crate::inverse::{Decoder, explain};
use crate::network::Network;
use crate::prompts::Prompts;
use crate::template;

/// A prompted model that is ready to tag.
pub struct Prompter {
    network: Network,
    tokenizer: Tokenizer,
    templates: Templates,
    slots: Vec<Slot>,
    prompts: Prompts,
}

impl Prompter {
    /// Merges `adapters` into `base`, and packs the result.
    pub fn load(
        base: &Base,
        adapters: &[Adapter],
        design: Design,
        slots: Vec<Slot>,
        precision: Precision,
    ) -> Result<Self> {
        let prompts = Prompts::new(&base.tokenizer, &design, [&slots[..]].into_iter())?;
        let network = Network::load(base, &design, &base.loader(adapters, precision, None))?;
        Ok(Self { network, tokenizer: base.tokenizer.clone(), templates: design.templates, slots, prompts })
    }
}

impl Tagger for Prompter {
    fn tokenizer(&self) -> Option<&Tokenizer> {
        Some(&self.tokenizer)
    }

    fn max_window(&self) -> usize {
        self.network.max_window()
    }

    fn rows(&self, sentence: &Sentence) -> usize {
        let asking = match &self.prompts {
            Prompts::Inverse(cues, _) => {
                cues[0].slots.iter().map(Vec::len).sum::<usize>() + sentence.tokens.len()
            }
            Prompts::Template(claims, max_span) => {
                claims[0].rows() * sentence.len() * sentence.len().div_ceil(2).min(*max_span)
            }
        };
        asking + sentence.tokens.len() + 4
    }

    fn answer(&self, batch: &[Piece], explained: bool) -> Result<(Vec<Found<UnitSpan>>, Counts)> {
        let sentences = Vec::from_iter(batch.iter().map(|piece| &piece.sentence));
        let rows = sentences.iter().map(|sentence| self.rows(sentence)).sum();
        let mut forest = Forest::new(&self.network, &sentences, rows, None)?;
        let found = match &self.prompts {
            Prompts::Inverse(cues, schedule) => {
                let dialogues = converse(
                    &mut Decoder::new(&mut forest, &cues[0]),
                    batch.len(),
                    self.slots.len(),
                    *schedule,
                )?;
                let found = dialogues.into_iter().zip(batch).map(|(dialogue, piece)| {
                    let rounds =
                        explained.then(|| explain(&dialogue, &self.templates, &self.slots, &piece.units));
                    Found { spans: dialogue.spans, rounds: rounds.unwrap_or_default() }
                });
                found.collect()
            }
            Prompts::Template(claims, max_span) => {
                template::decode(&mut forest, &claims[0], *max_span)?.into_iter().map(Found::from).collect()
            }
        };
        Ok((found, forest.counts))
    }
}
