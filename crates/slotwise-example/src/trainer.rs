//! A lesson encodes a few examples of a few slots and a few queries, and asks every query about every slot.

use std::iter;
use std::ops::Range;

use candle_core::Tensor;
use rand::Rng as _;
use rand::seq::IndexedRandom;
use slotwise_method::{Bert, Course, Item, Task, items};
use slotwise_nn::{
    Adapter, Base, Dropout, Lists, Loss, Result, Rng, choose, dots, fit, means, seeded, select, unit_rows,
};

use crate::{SCALE, query};

const QUERIES: usize = 8;
const SLOTS: usize = 4;
const EXAMPLES: usize = 3;

struct Lesson<'a> {
    queries: Vec<&'a Item<'a>>,
    /// Each slot that is asked about, with its examples.
    slots: Vec<(usize, Vec<Shown<'a>>)>,
}

type Shown<'a> = (&'a Item<'a>, Range<usize>);

/// Trains one more adapter on top of `adapters`. Each sentence of `tasks` is a query about once an epoch.
pub fn train((base, adapters): (&Base, &[Adapter]), tasks: &[Task], course: &Course) -> Result<Adapter> {
    let Course { recipe, precision, observer, .. } = course;
    let bert = Bert::load(base, &base.loader(adapters, *precision, Some(recipe.seed)), None, true)?;
    let items = items(Some(&bert.tokenizer), tasks, bert.max_window(), observer)?;
    let (mut lessons, mut rng) = (Vec::new(), seeded(recipe.seed, "lessons"));
    for domain in items.chunk_by(|a, b| a.task == b.task) {
        let mut by_slot = vec![Vec::new(); tasks[domain[0].task].slots.len()];
        for item in domain {
            item.spans.iter().for_each(|span| by_slot[span.slot].push((item, span.units.clone())));
        }
        lessons
            .extend(domain.chunks(QUERIES).filter_map(|queries| Lesson::draw(queries, &by_slot, &mut rng)));
    }
    let (rows, trainables) = (vec![1; lessons.len()], [bert.stack.trainable()]);
    fit(&trainables, &rows, recipe, observer, |shard, rng| {
        let losses = shard.iter().map(|&lesson| lessons[lesson].loss(&bert, recipe.dropout, rng));
        let chances = Tensor::cat(&losses.collect::<Result<Vec<_>>>()?, 0)?;
        Ok(Loss { count: chances.dim(0)?, sum: chances.sum_all()?.neg()? })
    })?;
    Adapter::new(&trainables, course.storage)
}

impl<'a> Lesson<'a> {
    /// Slots are drawn by how many of the queries hold them, so that about half the answers are values.
    fn draw(queries: &'a [Item<'a>], by_slot: &[Vec<Shown<'a>>], rng: &mut Rng) -> Option<Self> {
        let holds = |query: &&Item, slot| query.spans.iter().any(|span| span.slot == slot);
        let weight = |&slot: &usize| 0.5 + queries.iter().filter(|query| holds(query, slot)).count() as f32;
        let known = Vec::from_iter((0..by_slot.len()).filter(|&slot| !by_slot[slot].is_empty()));
        let asked = Vec::from_iter(known.choose_multiple_weighted(rng, SLOTS, weight).ok()?.copied());
        let slots = Vec::from_iter(asked.into_iter().map(|slot| {
            let mut shown = Vec::from_iter(by_slot[slot].choose_multiple(rng, EXAMPLES + QUERIES).cloned());
            // A query would find its own value too easily.
            shown.sort_by_key(|(item, _)| {
                queries.iter().any(|query| query.folded.tokens == item.folded.tokens)
            });
            shown.truncate(EXAMPLES);
            (slot, shown)
        }));
        (!slots.is_empty()).then(|| Self { queries: queries.iter().collect(), slots })
    }

    /// The log-chance of the right start and end for each query and slot, as one column.
    fn loss(&self, bert: &Bert, dropout: f32, rng: &mut Rng) -> Result<Tensor> {
        let shown = self.slots.iter().flat_map(|(_, shown)| shown).map(|(item, value)| {
            let mut sequence = bert.marked(&item.written, value.clone());
            sequence.read.extend(1..sequence.tokens.len() - 1);
            sequence
        });
        let sequences =
            Vec::from_iter(self.queries.iter().map(|item| query(bert, &item.written)).chain(shown));
        let (mut places, mut rows) = (Lists::default(), 0..);
        sequences.iter().for_each(|sequence| places.push(rows.by_ref().take(sequence.read.len())));
        let states = bert.stack.encode(sequences, Some(Dropout { rate: dropout, seed: rng.random() }))?;
        let gists = unit_rows(&means(&states, &places)?)?;

        // For each slot and marker, a row for each query: its examples' markers, weighted by their likeness to it.
        let (queries, mut first, mut probes) = (self.queries.len(), self.queries.len(), Vec::new());
        for (_, shown) in &self.slots {
            let examples = first..first + shown.len();
            let likeness = dots(&select(&gists, 0..queries)?, &select(&gists, examples.clone())?)?.exp()?;
            let weights = likeness.broadcast_div(&likeness.sum_keepdim(1)?)?;
            for marker in 0..2 {
                let markers =
                    select(&states, examples.clone().map(|example| places.range(example).start + marker))?;
                probes.push(dots(&weights, &markers.t()?)?);
            }
            first = examples.end;
        }
        // A value must beat `[CLS]` and every other word but its like, and `[CLS]` must beat those words too,
        // since tagging keeps whatever beats it.
        let (mut asking, mut choices) = (Vec::new(), Lists::default());
        for (probe, (query, item)) in
            (0..probes.len()).flat_map(|probe| iter::repeat(probe).zip(self.queries.iter().enumerate()))
        {
            let (rows, values) =
                (places.range(query), item.spans.iter().filter(|span| span.slot == self.slots[probe / 2].0));
            let right = Vec::from_iter(
                values.map(|value| rows.start + [value.units.start + 1, value.units.end][probe % 2]),
            );
            let others = rows.filter(|row| !right.contains(row));
            right.iter().for_each(|&row| choices.push([row].into_iter().chain(others.clone())));
            choices.push(others);
            asking.resize(choices.iter().len(), probe * queries + query);
        }
        let probes = (select(&Tensor::cat(&probes, 0)?, asking)? * f64::from(SCALE))?;
        Ok(select(&choose(&probes, &states, &choices)?, choices.iter().map(|(_, range)| range.start))?)
    }
}
