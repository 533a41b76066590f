//! From labelled examples to an adapter.

use rand::Rng as _;
use slotwise_core::{Example, Observer};
use slotwise_nn::{Adapter, Base, Dropout, Loader, Precision, Recipe, Storage, fit};
use slotwise_prompts::Slot;

use crate::forest::Forest;
use crate::inverse::{self, Cues};
use crate::items::{draw, items};
use crate::network::Network;
use crate::template::{self, Claims};
use crate::{Design, Method, Result};

const WINDOW_TOKENS: std::ops::RangeInclusive<usize> = 32..=256;

/// Examples that share a schema.
pub struct Task {
    /// Every slot that the examples use, and any others to learn the absence of.
    pub slots: Vec<Slot>,
    /// Examples that pass [`Example::check`].
    pub examples: Vec<Example>,
}

/// How to train.
#[derive(Clone, Debug)]
pub struct Course {
    /// The optimizer's settings.
    pub recipe: Recipe,
    /// The most absent slots that one sentence is asked about.
    pub max_absent: usize,
    /// The number type of the frozen weights.
    pub precision: Precision,
    /// How the result is stored.
    pub storage: Storage,
    /// Hears of progress, and of changes to the data.
    pub observer: Observer,
}

/// Trains one more adapter on top of `adapters`. `design` is widened to suit the examples' case and length.
pub fn train(
    base: &Base,
    adapters: &[Adapter],
    design: &mut Design,
    tasks: &[Task],
    course: &Course,
) -> Result<Adapter> {
    let Course { recipe, precision, observer, .. } = course;
    let loader = Loader {
        checkpoint: &base.checkpoint,
        adapters,
        precision: *precision,
        training_seed: Some(recipe.seed),
    };
    let network = Network::load(base, design, &loader)?;
    let items = items(&base.tokenizer, tasks, network.max_window().min(*WINDOW_TOKENS.end()), observer)?;
    let longest = items.iter().map(|item| item.written.tokens.len()).max().unwrap_or(0);
    design.window = design.window.max(longest * 3 / 2).clamp(*WINDOW_TOKENS.start(), *WINDOW_TOKENS.end());
    design.fold_case &= items.iter().all(|item| item.written.tokens == item.folded.tokens);

    let (tokenizer, templates) = (&base.tokenizer, &design.templates);
    let cues =
        tasks.iter().map(|task| Cues::new(tokenizer, templates, &task.slots)).collect::<Result<Vec<_>>>()?;
    let claims = tasks
        .iter()
        .map(|task| Claims::new(tokenizer, templates, &task.slots))
        .collect::<Result<Vec<_>>>()?;
    let rows = Vec::from_iter(items.iter().map(|item| {
        let cues = &cues[item.task].slots;
        let asked = cues.len().min(course.max_absent) + 2 * item.spans.len();
        let copied: usize = item.spans.iter().map(|span| span.units.len()).sum();
        item.written.tokens.len() + 2 * copied + asked * cues.first().map_or(0, Vec::len)
    }));

    // Some fine-tuned checkpoints drop the embedding of a mask that their tokenizer still lists.
    let mask = tokenizer.mask().filter(|&mask| (mask as usize) < network.decoder.vocabulary());
    fit(&network.trainables(), &rows, recipe, observer, |shard, rng| {
        let drawn = Vec::from_iter(shard.iter().map(|&index| draw(&items, index, mask, rng)));
        let sentences = Vec::from_iter(drawn.iter().map(|(_, sentence, _)| sentence));
        let mut forest =
            Forest::new(&network, &sentences, 0, Some(Dropout { rate: recipe.dropout, seed: rng.random() }))?;
        match design.method {
            Method::Inverse { .. } => {
                let labels = Vec::from_iter(drawn.iter().map(|(task, _, spans)| (&cues[*task], &spans[..])));
                inverse::loss(&mut forest, &labels, course.max_absent, rng)
            }
            Method::Template { max_span } => {
                let labels =
                    Vec::from_iter(drawn.iter().map(|(task, _, spans)| (&claims[*task], &spans[..])));
                template::loss(&mut forest, &labels, max_span, rng)
            }
        }
    })?;
    Ok(Adapter::new(&network.trainables(), course.storage)?)
}
