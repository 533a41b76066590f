//! Joint training on a target task and any sources, with early stopping.

use std::collections::BTreeMap;

use candle_core::Tensor;
use rand::Rng as _;
use rand::seq::{IndexedRandom, index};
use rayon::prelude::*;
use slotwise_core::{Stage, UnitSpan};
use slotwise_crf::Chain;
use slotwise_method::{Course, Item, Reading, Task, items};
use slotwise_nn::{
    Adapter, Base, Error, Loss, Optimizer, Parameter, Recipe, Result, Rng, Trainer, seeded, shuffled_batches,
};

use crate::context::Context;
use crate::design::Descent;
use crate::layers::{Builder, Noise};
use crate::network::{Head, Network, SCHEME, Words};
use crate::vocabulary::{Index, Text, Vocabulary, count_words};
use crate::{Design, Embeddings, Sharing};

/// Lessons in lower case make capitals a hint and not a need.
const FOLDED_SHARE: f64 = 0.15;
/// A word with a pretrained vector is as well known as one that occurs this often.
const PRETRAINED_COUNT: usize = 20;
/// Sentences that are run at once outside training steps.
const CHUNK: usize = 32;

/// What a recurrent tagger learns from.
pub struct Materials<'a> {
    /// The user's sentences.
    pub target: Task,
    /// Sentences with the same slots, whose score picks the epoch. Without any, the last one is kept.
    pub dev: Task,
    /// Other tasks. Under [`Sharing::A`] they have the target's slots.
    pub sources: Vec<Task>,
    /// Pretrained word vectors.
    pub embeddings: Option<&'a Embeddings>,
    /// Whether the slots differ from those that the saved weights were trained for.
    pub has_new_slots: bool,
}

struct Lesson {
    /// As written, and in lower case.
    texts: [Text; 2],
    /// The frozen states, computed once.
    context: Option<Tensor>,
    spans: Vec<UnitSpan>,
    tags: Vec<usize>,
}

/// A task with the network that learns it.
struct Subject {
    network: Network,
    lessons: Vec<Lesson>,
    rows: Vec<usize>,
    /// How often each word occurs in the tasks that share its table.
    counts: Vec<u32>,
}

/// Trains the whole network, from the weights in `adapters` where they fit, and returns it.
/// `design` gains the new words, and `reading` is widened to suit the target.
pub fn train(
    (base, adapters): (Option<&Base>, &[Adapter]),
    (design, reading): (&mut Design, &mut Reading),
    materials: &Materials,
    course: &Course,
) -> Result<Adapter> {
    let (Course { recipe, precision, observer, .. }, Materials { embeddings, .. }) = (course, materials);
    let context = Context::load(design, base, adapters, *precision)?;
    let windows =
        |task| items(context.tokenizer(), std::slice::from_ref(task), context.max_window(), observer);
    let (target, dev) = (windows(&materials.target)?, windows(&materials.dev)?);
    let sources = materials.sources.iter().map(windows).collect::<Result<Vec<_>>>()?;
    reading.widen(&target);
    if let Some(width) = embeddings.map(|all| all.vectors.cols).filter(|&width| width != design.word_width) {
        if !design.vocabulary.words.is_empty() {
            return Err(Error::BadInput(format!(
                "the model's word vectors have {} numbers, not {width}",
                design.word_width
            )));
        }
        design.word_width = width;
    }
    let sharing = if design.sharing == Sharing::C { &[] } else { &sources[..] };
    let mut counts = add_words(&mut design.vocabulary, &target, sharing);
    for (_, count) in
        counts.iter_mut().filter(|(word, _)| embeddings.is_some_and(|all| all.get(word).is_some()))
    {
        *count += PRETRAINED_COUNT;
    }
    design.vocabulary.add_characters(units(sources.iter().flatten().chain(&target)));

    let slots = materials.target.slots.len();
    let mut builder = Builder::new(adapters, *precision, Some(recipe.seed));
    let network =
        Network::new(&mut builder, (design, *embeddings), (slots, materials.has_new_slots), context.width())?;
    let own = builder.parameters.len();
    let prepare = |items: &[Item], index: &Index| lessons(items, index, &context, reading.fold_case);
    let subject = |network, items: &[Item], vocabulary: &Vocabulary, counts: &BTreeMap<String, usize>| {
        let counts = vocabulary.words.iter().map(|word| counts.get(word).map_or(0, |&count| count as u32));
        let (counts, rows) = (
            [0].into_iter().chain(counts).collect(),
            items.iter().map(|item| item.written.len() / 2).collect(),
        );
        Ok(Subject { network, lessons: prepare(items, &vocabulary.index())?, rows, counts })
    };
    builder.adapters = &[];
    let sources = sources.iter().zip(&materials.sources).map(|(items, task)| {
        let mut network = network.clone();
        if design.sharing != Sharing::A {
            network.head = Head::new(&mut builder, design, task.slots.len(), context.width())?;
        }
        if design.sharing != Sharing::C {
            return subject(network, items, &design.vocabulary, &counts);
        }
        let mut vocabulary = design.vocabulary.clone();
        vocabulary.words.clear();
        let counts = add_words(&mut vocabulary, &[], std::slice::from_ref(items));
        network.words = Words::new(&mut builder, design, (&vocabulary, None), context.width())?;
        subject(network, items, &vocabulary, &counts)
    });
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let (target, dev) =
        (subject(network, &target, &design.vocabulary, &counts)?, prepare(&dev, &design.vocabulary.index())?);
    let best = run((&target, &sources, &dev), (&builder.parameters, own), design, course)?;

    // Words that training never met keep their pretrained vectors, and have cost its steps nothing.
    let Some(pretrained) = embeddings else { return Ok(best) };
    design.vocabulary.add_words(pretrained.words.iter());
    let mut builder = Builder::new(std::slice::from_ref(&best), *precision, Some(recipe.seed));
    Network::new(&mut builder, (design, *embeddings), (slots, false), context.width())?;
    Adapter::new(&Vec::from_iter(builder.parameters.iter().map(Parameter::trainable)), course.storage)
}

fn units<'a>(items: impl Iterator<Item = &'a Item<'a>>) -> impl Iterator<Item = &'a str> {
    items.flat_map(|item| item.units.iter())
}

/// Adds the target's words, and those that occur twice in all. Returns how often each occurs.
fn add_words(vocabulary: &mut Vocabulary, target: &[Item], sources: &[Vec<Item>]) -> BTreeMap<String, usize> {
    vocabulary.add_words(count_words(units(target.iter())).keys());
    let counts = count_words(units(sources.iter().flatten().chain(target)));
    vocabulary.add_words(counts.iter().filter(|(_, count)| **count > 1).map(|(word, _)| word));
    counts
}

fn lessons(items: &[Item], index: &Index, context: &Context, fold_case: bool) -> Result<Vec<Lesson>> {
    let chunks = items.par_chunks(CHUNK).map(|chunk| {
        let (states, mut end) = (context.states(chunk.iter().map(|item| (&item.units, &item.written)))?, 0);
        let lessons = chunk.iter().map(|Item { units, has_capitals, written, spans, .. }| {
            end += written.len();
            Ok(Lesson {
                texts: [index.text(units, fold_case || !has_capitals), index.text(units, true)],
                context: states
                    .as_ref()
                    .map(|all| all.narrow(0, end - written.len(), written.len()))
                    .transpose()?,
                tags: SCHEME.tags(spans, written.len()),
                spans: spans.clone(),
            })
        });
        lessons.collect::<Result<Vec<_>>>()
    });
    Ok(chunks.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn context_of<'a>(lessons: impl Iterator<Item = &'a Lesson>) -> Result<Option<Tensor>> {
    let states: Option<Vec<_>> = lessons.map(|lesson| lesson.context.as_ref()).collect();
    Ok(states.map(|states| Tensor::cat(&states, 0)).transpose()?)
}

/// Runs the epochs, and returns the first `own` of `parameters` as they were after the best.
fn run(
    (target, sources, dev): (&Subject, &[Subject], &[Lesson]),
    (parameters, own): (&[Parameter], usize),
    design: &Design,
    course: &Course,
) -> Result<Adapter> {
    let Course { recipe, observer, storage, .. } = course;
    let source_steps = if sources.is_empty() { 0 } else { design.source_steps };
    let steps =
        recipe.epochs.saturating_mul(target.lessons.len().div_ceil(recipe.batch) * (1 + source_steps));
    let optimizer = if design.optimizer == Descent::Adam { Optimizer::AdamW } else { Optimizer::AdaGrad };
    let trainables = Vec::from_iter(parameters.iter().map(Parameter::trainable));
    let mut trainer = Trainer::new(&trainables, optimizer, recipe, steps, observer);
    let mut step = |subject: &Subject, batch: &[usize]| {
        trainer.step(batch, &subject.rows, |shard, rng| subject.loss(shard, recipe, design.margin, rng))
    };
    let (mut order, mut rng) = (Vec::from_iter(0..target.lessons.len()), seeded(recipe.seed, "order"));
    let (mut best, patience) = (None::<(f32, usize, Adapter)>, (recipe.epochs / 2).max(3));
    for epoch in 0..recipe.epochs {
        for batch in shuffled_batches(&mut order, recipe.batch, &mut rng) {
            for _ in 0..source_steps {
                let source = sources.choose(&mut rng).expect("there are sources");
                let count = source.lessons.len();
                step(source, &index::sample(&mut rng, count, recipe.batch.min(count)).into_vec())?;
            }
            step(target, batch)?;
        }
        if dev.is_empty() {
            continue;
        }
        let score = f1(&target.network, dev)?;
        match &best {
            Some((top, at, _)) if score < *top && epoch >= at + patience => break,
            Some((top, ..)) if score < *top => {}
            _ => best = Some((score, epoch, Adapter::new(&trainables[..own], *storage)?)),
        }
    }
    let _ = observer.progress(Stage::Training, steps as u64, steps as u64);
    let Some((score, epoch, adapter)) = best else { return Adapter::new(&trainables[..own], *storage) };
    observer.notice(format!(
        "kept epoch {} of {}, with F1 {:.1} on held-out sentences",
        epoch + 1,
        recipe.epochs,
        100.0 * score
    ));
    Ok(adapter)
}

impl Subject {
    fn loss(&self, shard: &[usize], recipe: &Recipe, margin: f32, rng: &mut Rng) -> Result<Loss> {
        let lessons = shard.iter().map(|&lesson| &self.lessons[lesson]);
        let texts = Vec::from_iter(lessons.clone().map(|lesson| {
            let mut text = lesson.texts[usize::from(rng.random_bool(FOLDED_SHARE))].clone();
            // Rare words often stand in for those that training will never meet.
            text.words
                .iter_mut()
                .filter(|word| rng.random_ratio(1, 1 + self.counts[**word]))
                .for_each(|word| *word = 0);
            text
        }));
        let (context, mut noise) = (context_of(lessons.clone())?, Noise(Some((recipe.dropout, rng))));
        let emissions = self.network.emissions(&Vec::from_iter(&texts), context.as_ref(), &mut noise)?;
        let gold = Vec::from_iter(lessons.map(|lesson| &lesson.tags[..]));
        Ok(Loss {
            sum: slotwise_crf::loss(&emissions, &self.network.head.transitions()?, &gold, margin)?,
            count: shard.len(),
        })
    }
}

fn f1(network: &Network, dev: &[Lesson]) -> Result<f32> {
    let chain = Chain::new(&network.head.transitions()?)?;
    let chunks = dev.par_chunks(CHUNK).map(|chunk| {
        let texts = Vec::from_iter(chunk.iter().map(|lesson| &lesson.texts[0]));
        network.find(&chain, &texts, context_of(chunk.iter())?.as_ref())
    });
    let (mut right, mut all) = (0, 0);
    for (found, Lesson { spans, .. }) in chunks.collect::<Result<Vec<_>>>()?.into_iter().flatten().zip(dev) {
        let is_right = |found: &&UnitSpan| {
            spans.iter().any(|span| (span.slot, &span.units) == (found.slot, &found.units))
        };
        right += found.iter().filter(is_right).count();
        all += found.len() + spans.len();
    }
    Ok(2.0 * right as f32 / all.max(1) as f32)
}
