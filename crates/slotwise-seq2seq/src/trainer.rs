//! From labelled examples to an adapter.

use rand::Rng as _;
use slotwise_method::{Course, Item, Reading, Task, WINDOW_TOKENS, items};
use slotwise_nn::{Adapter, Base, Dropout, Result, fit};

use crate::forest::Forest;
use crate::network::Network;
use crate::noise::draw;
use crate::prompts::Prompts;
use crate::{Design, inverse, template};

/// Trains one more adapter on top of `adapters`, and widens `reading` to suit the examples.
/// A sentence is asked about its filled slots, and at most `max_absent` others.
pub fn train(
    (base, adapters): (&Base, &[Adapter]),
    (design, reading): (&Design, &mut Reading),
    tasks: &[Task],
    max_absent: usize,
    course: &Course,
) -> Result<Adapter> {
    let (Course { recipe, precision, observer, .. }, tokenizer) = (course, &base.tokenizer);
    let prompts = Prompts::new(tokenizer, design, tasks.iter().map(|task| &task.slots[..]))?;
    let network = Network::load(base, design, &base.loader(adapters, *precision, Some(recipe.seed)))?;
    let items = items(Some(tokenizer), tasks, network.max_window().min(WINDOW_TOKENS[1]), observer)?;
    reading.widen(&items);

    let rows = |Item { task, written, spans, .. }: &Item| {
        let asking = match &prompts {
            Prompts::Inverse(cues, _) => {
                let cues = &cues[*task].slots;
                (cues.len().min(max_absent) + 2 * spans.len()) * cues.first().map_or(0, Vec::len)
            }
            Prompts::Template(..) => template::LESSON_ROWS_PER_VALUE * spans.len().max(1),
        };
        written.tokens.len() + 2 * spans.iter().map(|span| span.units.len()).sum::<usize>() + asking
    };
    // Some fine-tuned checkpoints drop the embedding of a mask that their tokenizer still lists.
    let mask = tokenizer.token("<mask>").filter(|&mask| (mask as usize) < network.decoder.vocabulary());
    fit(&network.trainables(), &Vec::from_iter(items.iter().map(rows)), recipe, observer, |shard, rng| {
        let drawn = Vec::from_iter(shard.iter().map(|&index| draw(&items, index, mask, rng)));
        let sentences = Vec::from_iter(drawn.iter().map(|(_, sentence, _)| sentence));
        let dropout = Dropout { rate: recipe.dropout, seed: rng.random() };
        let mut forest = Forest::new(&network, &sentences, 0, Some(dropout))?;
        match &prompts {
            Prompts::Inverse(cues, _) => {
                let labels = Vec::from_iter(drawn.iter().map(|(task, _, spans)| (&cues[*task], &spans[..])));
                inverse::loss(&mut forest, &labels, max_absent, rng)
            }
            Prompts::Template(claims, max_span) => {
                let labels =
                    Vec::from_iter(drawn.iter().map(|(task, _, spans)| (&claims[*task], &spans[..])));
                template::loss(&mut forest, &labels, *max_span, rng)
            }
        }
    })?;
    Adapter::new(&network.trainables(), course.storage)
}
