//! From labelled examples to an adapter.

use rand::Rng as _;
use slotwise_core::{Example, Observer, UnitSpan, Units, without_overlaps};
use slotwise_nn::{Adapter, Base, Dropout, Loader, Precision, Recipe, Storage, Tokenizer, fit};
use slotwise_prompts::Slot;

use crate::forest::Forest;
use crate::inverse::{self, Cues, Lessons};
use crate::network::Network;
use crate::sentence::{Sentence, is_shouted};
use crate::template::{self, Claims};
use crate::{Design, Method, Result};

/// The share of lessons that cased text gives in lower case, so that capitals are a hint and not a need.
const FOLDED_SHARE: f64 = 0.3;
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

/// One window of one example.
struct Item {
    task: usize,
    written: Sentence,
    folded: Sentence,
    spans: Vec<UnitSpan>,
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

    fit(&network.trainables(), &rows, recipe, observer, |shard, rng| {
        let shard = || shard.iter().map(|&index| &items[index]);
        let sentences = Vec::from_iter(
            shard().map(|item| if rng.random_bool(FOLDED_SHARE) { &item.folded } else { &item.written }),
        );
        let mut forest =
            Forest::new(&network, &sentences, 0, Some(Dropout { rate: recipe.dropout, seed: rng.random() }))?;
        match design.method {
            Method::Inverse { .. } => {
                let labels = Vec::from_iter(shard().map(|item| (&cues[item.task], &item.spans[..])));
                inverse::loss(
                    &mut forest,
                    &labels,
                    Lessons { max_absent: course.max_absent, second_round: true },
                    rng,
                )
            }
            Method::Template { max_span } => {
                let labels = Vec::from_iter(shard().map(|item| (&claims[item.task], &item.spans[..])));
                template::loss(&mut forest, &labels, max_span, rng)
            }
        }
    })?;
    Ok(Adapter::new(&network.trainables(), course.storage)?)
}

fn items(tokenizer: &Tokenizer, tasks: &[Task], max_tokens: usize, observer: &Observer) -> Result<Vec<Item>> {
    let (mut items, mut adjusted, mut collided) = (Vec::new(), 0, 0);
    for (task, Task { slots, examples }) in tasks.iter().enumerate() {
        for Example { text, spans, .. } in examples {
            let units = Units::new(text);
            let aligned = Vec::from_iter(spans.iter().filter_map(|span| {
                let covering = units.covering(span.bytes.clone());
                adjusted += usize::from(units.bytes_of(covering.clone()) != span.bytes);
                Some(UnitSpan {
                    slot: slots.iter().position(|slot| slot.label == span.slot)?,
                    units: covering,
                    score: 1.0,
                })
            }));
            let aligned = without_overlaps(aligned);
            collided += spans.len() - aligned.len();

            let (written, folded) = (
                Sentence::new(tokenizer, &units, is_shouted(text))?,
                Sentence::new(tokenizer, &units, true)?,
            );
            for window in written.windows(max_tokens) {
                let (first, end) = (window.units.start, window.units.end);
                let inside = aligned[aligned.partition_point(|span| span.units.end <= first)..].iter();
                let clipped = inside.take_while(|span| span.units.start < end).map(|span| UnitSpan {
                    units: span.units.start.max(first) - first..span.units.end.min(end) - first,
                    ..*span
                });
                items.push(Item {
                    task,
                    written: written.part(first..end),
                    folded: folded.part(first..end),
                    spans: clipped.collect(),
                });
            }
        }
    }
    if adjusted > 0 {
        observer.notice(format!("spans trimmed or widened to whole words or numbers: {adjusted}"));
    }
    if collided > 0 {
        observer
            .notice(format!("spans left out, because they share a word with an earlier span: {collided}"));
    }
    Ok(items)
}
