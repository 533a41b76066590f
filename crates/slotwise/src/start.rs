//! Starts: adapters trained on many schemas, which know what tagging is before they see a user's slots.

use rand::Rng as _;
use rand::seq::{IndexedMutRandom, SliceRandom};
use slotwise_core::{Example, Observer};
use slotwise_nn::{Base, BaseId, Precision, Rng, Storage, seeded};
use slotwise_prompts::name_slots;
use slotwise_seq2seq::{Course, Task};

use crate::options::DEFAULT_BASE;
use crate::train::checked_labels;
use crate::{Corpus, Error, Hyperparameters, Method, Model, Result};

const MAX_ABSENT: usize = 5;
/// The share of sentences without slots that may be drawn.
const SLOT_FREE_SHARE: f64 = 0.1;
/// The share of sentences that is shown as if typed in haste: in lower case, without closing punctuation.
const CASUAL_SHARE: f64 = 0.5;

/// The shape of a start, and of every model trained from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// The whole base, full cues and two rounds.
    #[default]
    Accurate,
    /// The decoder's first and last layer, the slot's bare name as its cue, and one round.
    Fast,
}

impl Shape {
    /// The start of this shape that comes with the library. `starts/README.md` is its model card.
    pub fn bundled(self) -> Model {
        let (manifest, adapter): (&[u8], &[u8]) = match self {
            Self::Accurate => {
                (include_bytes!("../starts/accurate.json"), include_bytes!("../starts/accurate.safetensors"))
            }
            Self::Fast => {
                (include_bytes!("../starts/fast.json"), include_bytes!("../starts/fast.safetensors"))
            }
        };
        let read = |name: &str| Ok(if name.ends_with(".json") { manifest } else { adapter }.to_vec());
        Model::from_files("starts".as_ref(), read).expect("the bundled starts are tested")
    }
}

/// How to train a start.
#[derive(Clone, Debug)]
pub struct StartOptions {
    /// Its shape.
    pub shape: Shape,
    /// A hub id or a folder of a BART or GPT-2 checkpoint; BART-base by default.
    pub base: Option<String>,
    /// How many sentences to draw. Small corpora are gone through several times.
    pub sentences: usize,
    /// The same data and seed give the same start.
    pub seed: u64,
    /// Hears of progress, and can stop the run.
    pub observer: Observer,
}

impl Default for StartOptions {
    fn default() -> Self {
        Self {
            shape: Shape::default(),
            base: None,
            sentences: 20_000,
            seed: 0,
            observer: Observer::default(),
        }
    }
}

/// Trains a start: a model without slots, to train from or to give slots [by name](Model::with_slots).
pub fn train_start(corpora: &[Corpus], options: &StartOptions) -> Result<Model> {
    if options.sentences == 0
        || !corpora.iter().all(|corpus| corpus.weight > 0.0 && corpus.weight.is_finite())
    {
        return Err(Error::BadOption("the number of sentences and every weight must be above 0".into()));
    }
    let tasks = draw(corpora, options.sentences, &mut seeded(options.seed, "draw"))?;
    let base =
        Base::open(&BaseId::parse(options.base.as_deref().unwrap_or(DEFAULT_BASE)), &options.observer)?;
    let mut design = Method::Inverse.design();
    design.calibration = crate::calibration::OF_A_START;
    if options.shape == Shape::Fast {
        design.shrink(&base)?;
    }
    let hyperparameters = Hyperparameters { epochs: Some(1), dropout: Some(0.1), ..Default::default() };
    let course = Course {
        recipe: hyperparameters.recipe(options.sentences, options.seed)?,
        max_absent: MAX_ABSENT,
        precision: Precision::default(),
        storage: Storage::Int8,
        observer: options.observer.clone(),
    };
    let mut start = Model::untrained(base.id.clone(), design);
    start.learn(&base, &tasks, &course)?;
    Ok(start)
}

/// One schema's sentences in random order, and those drawn so far.
struct Deck<'a> {
    pool: Vec<&'a Example>,
    weight: f32,
    drawn: Task,
}

/// Picks a corpus by its weight, and a schema in it by the square root of its size, so that small ones count too.
fn draw(corpora: &[Corpus], sentences: usize, rng: &mut Rng) -> Result<Vec<Task>> {
    let mut decks = Vec::new();
    for corpus in corpora {
        let first = decks.len();
        for examples in
            corpus.schemas.iter().filter(|examples| examples.iter().any(|example| !example.spans.is_empty()))
        {
            let slots = name_slots(&Vec::from_iter(checked_labels(examples)?), &Default::default())?;
            let mut pool = Vec::from_iter(
                examples
                    .iter()
                    .filter(|example| !example.spans.is_empty() || rng.random_bool(SLOT_FREE_SHARE)),
            );
            pool.shuffle(rng);
            decks.push(Deck {
                weight: (pool.len() as f32).sqrt(),
                pool,
                drawn: Task { slots, examples: Vec::new() },
            });
        }
        let total: f32 = decks[first..].iter().map(|deck| deck.weight).sum();
        decks[first..].iter_mut().for_each(|deck| deck.weight *= corpus.weight / total);
    }
    for _ in 0..sentences {
        let deck = decks.choose_weighted_mut(rng, |deck| deck.weight).map_err(|_| Error::NoSpans)?;
        let mut example = deck.pool[deck.drawn.examples.len() % deck.pool.len()].clone();
        if rng.random_bool(CASUAL_SHARE) {
            let labelled = example.spans.last().map_or(0, |span| span.bytes.end);
            example.text.make_ascii_lowercase();
            example.text.truncate(example.text.trim_end_matches(['.', '?', '!', ' ']).len().max(labelled));
        }
        deck.drawn.examples.push(example);
    }
    Ok(decks.into_iter().map(|deck| deck.drawn).collect())
}

#[cfg(test)]
mod tests {
    use slotwise_core::Span;

    use super::*;

    #[test]
    fn corpora_are_drawn_by_weight_and_schemas_by_the_root_of_their_size() {
        let schema =
            |size| vec![Example::new("Call Ann Jr.!", vec![Span::new("name", 5..12)]).unwrap(); size];
        let corpora = [
            Corpus { weight: 2.0, ..Corpus::new(vec![schema(100), schema(900), vec![Example::default()]]) },
            Corpus::new(vec![schema(5)]),
        ];
        let tasks = draw(&corpora, 6000, &mut seeded(1, "test")).unwrap();
        assert_eq!(Vec::from_iter(tasks.iter().map(|task| (task.examples.len() + 250) / 500)), [2, 6, 4]);
        let texts: std::collections::BTreeSet<_> =
            tasks[0].examples.iter().map(|example| &*example.text).collect();
        assert_eq!(Vec::from_iter(texts), ["Call Ann Jr.!", "call ann jr."]);
    }
}
