//! Training on episodes.

use rand::Rng as _;
use rand::seq::{IndexedRandom, index};
use slotwise_method::{Course, Task};
use slotwise_nn::{Adapter, Base, Dropout, Error, Loss, Optimizer, Result, Trainer, seeded, select};

use super::Design;
use super::network::{Network, Support};
use crate::Scheme;

/// The pool holds this many references for each tag.
const REFERENCES_PER_TAG: usize = 3;

/// The episodes of one schema.
pub struct Domain {
    /// Each episode's support set and queries. All have the same slots.
    pub episodes: Vec<[Task; 2]>,
    /// How often it is drawn, relative to others.
    pub weight: f32,
}

/// Trains one more adapter on top of `adapters`, on `queries` queries an epoch.
/// A step takes its queries from one domain, each with a support set of its own.
pub fn train(
    (base, adapters): (&Base, &[Adapter]),
    design: Design,
    domains: &[Domain],
    queries: usize,
    course: &Course,
) -> Result<Adapter> {
    let Course { recipe, precision, observer, .. } = course;
    let slots = domains.iter().map(|domain| domain.episodes[0][0].slots.len()).max().unwrap_or(0);
    let pool = REFERENCES_PER_TAG * Scheme::Bio.count(slots);
    let network = Network::load(base, design, &base.loader(adapters, *precision, Some(recipe.seed)), pool)?;

    let (steps, trainables) =
        (recipe.epochs.saturating_mul(queries.div_ceil(recipe.batch)), network.trainables());
    let mut trainer = Trainer::new(&trainables, Optimizer::AdamW, recipe, steps, observer);
    let mut rng = seeded(recipe.seed, "episodes");
    for _ in 0..steps {
        let domain = domains
            .choose_weighted(&mut rng, |domain| domain.weight)
            .map_err(|e| Error::BadInput(e.to_string()))?;
        let (slots, mut lessons) = (&domain.episodes[0][0].slots, Vec::new());
        for _ in 0..recipe.batch {
            let [support, queries] = domain.episodes.choose(&mut rng).expect("a domain has episodes");
            let mut queries = network.bert.windows(queries)?;
            let query = queries.swap_remove(rng.random_range(0..queries.len()));
            lessons.push((query, Support::new(network.bert.windows(support)?, slots.len())));
        }
        let rows =
            Vec::from_iter(lessons.iter().map(|(query, support)| support.paired_tokens(&query.written)));
        // Each shard encodes the names again, so the batch is cut as if its examples were short.
        let longest = rows.iter().copied().max().unwrap_or(1);
        let rows = Vec::from_iter(rows.iter().map(|rows| rows * 256 / longest.max(256)));
        trainer.step(&Vec::from_iter(0..lessons.len()), &rows, |shard, rng| {
            let assigned = index::sample(rng, pool, Scheme::Bio.count(slots.len()));
            let mut dropout = || Some(Dropout { rate: recipe.dropout, seed: rng.random() });
            let references =
                network.named(select(network.references.tensor(), assigned)?, slots, dropout())?;
            let (mut emissions, mut gold) = (Vec::new(), Vec::new());
            for (query, support) in shard.iter().map(|&lesson| &lessons[lesson]) {
                let (words, anchors) = network.encode(&query.written, support, dropout())?;
                emissions.push(network.emissions(&words, &anchors, &references)?);
                gold.push(Scheme::Bio.tags(&query.spans, query.written.len()));
            }
            let (emissions, gold) =
                (candle_core::Tensor::cat(&emissions, 0)?, Vec::from_iter(gold.iter().map(Vec::as_slice)));
            Ok(Loss {
                sum: crate::loss(&emissions, &network.transitions(slots.len())?, &gold, 0.0)?,
                count: shard.len(),
            })
        })?;
    }
    Adapter::new(&trainables, course.storage)
}
