//! The one training step, and the usual loop around it.

use std::ops::ControlFlow;
use std::slice::Chunks;

use candle_core::Tensor;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use slotwise_core::{Observer, Stage};

use crate::optimizer::State;
use crate::{Error, Optimizer, Result, Trainable};

/// The generator behind every random choice. Its output is the same on every machine.
pub type Rng = rand_chacha::ChaCha8Rng;

/// A generator for one `purpose`, independent of those for others and of the order in which threads run.
pub fn seeded(seed: u64, purpose: &str) -> Rng {
    Rng::from_seed(Sha256::new().chain_update(seed.to_le_bytes()).chain_update(purpose).finalize().into())
}

/// The settings of one training run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// Passes over the examples.
    pub epochs: usize,
    /// Examples in a step.
    pub batch: usize,
    /// The highest learning rate.
    pub rate: f32,
    /// The share of each block's update that is dropped.
    pub dropout: f32,
    /// Decides the adapter's first weights, the order of examples and all noise.
    pub seed: u64,
}

/// The loss of some examples.
pub struct Loss {
    /// The sum over decisions.
    pub sum: Tensor,
    /// The number of decisions.
    pub count: usize,
}

const MAX_GRADIENT_NORM: f32 = 1.0;
/// Rows in a shard. Each costs about 0.4 MB until its backward pass.
const SHARD_ROWS: usize = 512;

/// Takes optimizer steps. Weights that a step's loss does not depend on are left alone in it.
pub struct Trainer<'a> {
    modules: Vec<(&'a Trainable, &'a Tensor, State)>,
    optimizer: Optimizer,
    recipe: Recipe,
    observer: &'a Observer,
    step: usize,
    steps: usize,
}

impl<'a> Trainer<'a> {
    /// Prepares for at most `steps` steps.
    pub fn new(
        modules: &[&'a Trainable],
        optimizer: Optimizer,
        recipe: &Recipe,
        steps: usize,
        observer: &'a Observer,
    ) -> Self {
        let prepared = |module: &&'a Trainable| {
            module.tracked().map(|weights| (*module, weights, State::new(weights.elem_count())))
        };
        let modules = modules.iter().filter_map(prepared).collect();
        Self { modules, optimizer, recipe: *recipe, observer, step: 0, steps }
    }

    /// Learns from the examples in `batch`, which take about `rows[i]` rows each. `loss` is given some of them.
    ///
    /// A batch is cut into shards that run side by side. The cut depends on the data alone, so the result does not
    /// depend on the number of threads.
    pub fn step(
        &mut self,
        batch: &[usize],
        rows: &[usize],
        loss: impl Fn(&[usize], &mut Rng) -> Result<Loss> + Sync,
    ) -> Result<()> {
        let run = |(index, shard): (usize, Vec<usize>)| {
            let mut rng = seeded(self.recipe.seed, &format!("step {} shard {index}", self.step));
            let Loss { sum, count } = loss(&shard, &mut rng)?;
            let mut gradients = sum.backward()?;
            Ok((Vec::from_iter(self.modules.iter().map(|(_, weights, _)| gradients.remove(weights))), count))
        };
        let results = shards(batch, rows).into_par_iter().enumerate().map(run).collect::<Result<Vec<_>>>()?;
        let decisions = results.iter().map(|(_, count)| count).sum::<usize>().max(1) as f32;

        let squares = self.modules.par_iter_mut().enumerate().map(|(module, (.., state))| {
            state.gather(results.iter().filter_map(|(gradients, _)| gradients[module].as_ref()))
        });
        let norm = squares.collect::<Result<Vec<_>>>()?.iter().sum::<f32>().sqrt() / decisions;
        if !norm.is_finite() {
            return Err(Error::Diverged);
        }
        let (optimizer, scale) = (self.optimizer, (MAX_GRADIENT_NORM / norm).min(1.0) / decisions);
        let rate = self.recipe.rate * optimizer.schedule(self.step, self.steps);
        self.modules.par_iter_mut().try_for_each(|(module, _, state)| {
            module.update(|weights| state.apply(optimizer, weights, scale, rate * module.pace))
        })?;
        self.step += 1;
        match self.observer.progress(Stage::Training, self.step as u64, self.steps as u64) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::Stopped),
        }
    }
}

/// Shuffles `order`, and cuts it into batches.
pub fn shuffled_batches<'a>(order: &'a mut [usize], batch: usize, rng: &mut Rng) -> Chunks<'a, usize> {
    order.shuffle(rng);
    order.chunks(batch)
}

/// Trains `modules` with AdamW, on every example once an epoch. See [`Trainer::step`] for `rows` and `loss`.
pub fn fit(
    modules: &[&Trainable],
    rows: &[usize],
    recipe: &Recipe,
    observer: &Observer,
    loss: impl Fn(&[usize], &mut Rng) -> Result<Loss> + Sync,
) -> Result<()> {
    let steps = recipe.epochs.saturating_mul(rows.len().div_ceil(recipe.batch));
    let mut trainer = Trainer::new(modules, Optimizer::AdamW, recipe, steps, observer);
    let (mut order, mut rng) = (Vec::from_iter(0..rows.len()), seeded(recipe.seed, "order"));
    (0..recipe.epochs).try_for_each(|_| {
        shuffled_batches(&mut order, recipe.batch, &mut rng)
            .try_for_each(|batch| trainer.step(batch, rows, &loss))
    })
}

/// Deals a batch into an even number of shards of similar size.
fn shards(batch: &[usize], rows: &[usize]) -> Vec<Vec<usize>> {
    let total: usize = batch.iter().map(|&example| rows[example]).sum();
    let mut shards =
        vec![(0, Vec::new()); total.div_ceil(SHARD_ROWS).next_multiple_of(2).clamp(1, batch.len())];
    let mut longest_first = batch.to_vec();
    longest_first.sort_by_key(|&example| std::cmp::Reverse(rows[example]));
    for example in longest_first {
        let (size, lightest) =
            shards.iter_mut().min_by_key(|(size, _)| *size).expect("a batch is never empty");
        *size += rows[example].max(1);
        lightest.push(example);
    }
    shards.into_iter().map(|(_, shard)| shard).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_are_balanced_and_hold_every_example() {
        assert_eq!(shards(&[0, 1, 2, 3], &[10, 40, 20, 30]), [vec![1, 0], vec![3, 2]]);
        assert_eq!(shards(&[2], &[1, 1, 9000]), [vec![2]]);
    }
}
