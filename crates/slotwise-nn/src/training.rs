//! The one training loop: shuffled batches, AdamW, warm-up then linear decay.

use candle_core::Tensor;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use slotwise_core::{Observer, Stage};

use crate::graph::with_values;
use crate::kernels::simd::{add_scaled, dot, vectorized};
use crate::{Error, Result, Trainable};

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

const WARM_UP: f32 = 0.1;
const WEIGHT_DECAY: f32 = 0.01;
const BETAS: [f32; 2] = [0.9, 0.999];
const MAX_GRADIENT_NORM: f32 = 1.0;
/// Rows in a shard. Each costs about 0.4 MB until its backward pass.
const SHARD_ROWS: usize = 512;
/// Weights in one task of the optimizer.
const CHUNK: usize = 1 << 15;

/// Trains `modules` on examples that take about `rows[i]` rows each. `loss` is given the indices of some examples.
///
/// A batch is cut into shards that run side by side. The cut depends on the data alone, so the result does not
/// depend on the number of threads.
pub fn fit<E: From<Error> + Send>(
    modules: &[&Trainable],
    rows: &[usize],
    recipe: &Recipe,
    observer: &Observer,
    loss: impl Fn(&[usize], &mut Rng) -> Result<Loss, E> + Sync,
) -> Result<(), E> {
    let modules: Vec<_> = modules.iter().filter_map(|module| Some((*module, module.tracked()?))).collect();
    let mut states: Vec<_> =
        modules.iter().map(|(_, weights)| AdamState::new(weights.elem_count())).collect();
    let (mut order, mut shuffler) = ((0..rows.len()).collect::<Vec<_>>(), seeded(recipe.seed, "order"));
    let (steps, mut step) = (recipe.epochs.saturating_mul(rows.len().div_ceil(recipe.batch)), 0);
    for _ in 0..recipe.epochs {
        order.shuffle(&mut shuffler);
        for batch in order.chunks(recipe.batch) {
            let run = |(index, shard): (usize, Vec<usize>)| -> Result<_, E> {
                let Loss { sum, count } =
                    loss(&shard, &mut seeded(recipe.seed, &format!("step {step} shard {index}")))?;
                let mut gradients = sum.backward().map_err(Error::from)?;
                Ok((modules.iter().map(|(_, weights)| gradients.remove(weights)).collect::<Vec<_>>(), count))
            };
            let results =
                shards(batch, rows).into_par_iter().enumerate().map(run).collect::<Result<Vec<_>, E>>()?;
            let decisions = results.iter().map(|(_, count)| count).sum::<usize>().max(1) as f32;

            let norms = states.par_iter_mut().enumerate().map(|(module, state)| {
                state.gather(results.iter().filter_map(|(gradients, _)| gradients[module].as_ref()))
            });
            let norm = norms.collect::<Result<Vec<_>>>()?.iter().sum::<f32>().sqrt() / decisions;
            if !norm.is_finite() {
                return Err(Error::Diverged.into());
            }
            let scale = (MAX_GRADIENT_NORM / norm).min(1.0) / decisions;
            let rate = recipe.rate * schedule(step, steps);
            step += 1;
            let updates = states.par_iter_mut().zip(&modules);
            let updates = updates
                .map(|(state, (module, _))| module.update(|weights| state.apply(weights, scale, rate, step)));
            updates.collect::<candle_core::Result<()>>().map_err(Error::from)?;
            if observer.progress(Stage::Training, step as u64, steps as u64).is_break() {
                return Err(Error::Stopped.into());
            }
        }
    }
    Ok(())
}

fn schedule(step: usize, steps: usize) -> f32 {
    (((step + 1) as f32 / WARM_UP).min((steps - step) as f32 / (1.0 - WARM_UP)) / steps as f32).min(1.0)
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

struct AdamState {
    gradient: Vec<f32>,
    mean: Vec<f32>,
    square: Vec<f32>,
}

impl AdamState {
    fn new(len: usize) -> Self {
        Self { gradient: vec![0.0; len], mean: vec![0.0; len], square: vec![0.0; len] }
    }

    /// Adds the shards' gradients, and returns the square of the sum's norm.
    fn gather<'a>(&mut self, shards: impl Iterator<Item = &'a Tensor>) -> Result<f32> {
        for shard in shards {
            with_values(shard, |part| {
                let chunks = self.gradient.par_chunks_mut(CHUNK).zip(part.par_chunks(CHUNK));
                chunks.for_each(|(total, part)| vectorized!(add_scaled(total, 1.0, part)));
            })?;
        }
        let squares: Vec<f32> =
            self.gradient.par_chunks(CHUNK).map(|chunk| vectorized!(dot(chunk, chunk))).collect();
        Ok(squares.iter().sum())
    }

    /// Takes step number `step`, counted from 1, along `scale` times the gradient, and clears the gradient.
    fn apply(&mut self, weights: &mut [f32], scale: f32, rate: f32, step: usize) {
        let [mean_share, square_share] = BETAS.map(|beta| 1.0 - beta.powf(step as f32));
        let (stride, per_square, kept) = (rate / mean_share, square_share.recip(), 1.0 - rate * WEIGHT_DECAY);
        let chunks = [weights, &mut self.gradient, &mut self.mean, &mut self.square]
            .map(|all| all.par_chunks_mut(CHUNK));
        <(_, _, _, _)>::from(chunks).into_par_iter().for_each(|(weights, gradients, means, squares)| {
            vectorized!(for (((weight, gradient), mean), square) in
                weights.iter_mut().zip(gradients).zip(means).zip(squares)
            {
                let gradient = std::mem::take(gradient) * scale;
                *mean = BETAS[0] * *mean + (1.0 - BETAS[0]) * gradient;
                *square = BETAS[1] * *square + (1.0 - BETAS[1]) * gradient * gradient;
                *weight = *weight * kept - stride * *mean / ((*square * per_square).sqrt() + 1e-8);
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Var;
    use candle_nn::{AdamW, Optimizer, ParamsAdamW};

    use super::*;
    use crate::tests::{random, relative_error, tensor};

    #[test]
    fn steps_match_candles_adamw() {
        let mut weights = random(1, 3, CHUNK / 2);
        let plain = Var::from_tensor(&tensor(&weights)).unwrap();
        let mut optimizer =
            AdamW::new(vec![plain.clone()], ParamsAdamW { lr: 0.1, ..Default::default() }).unwrap();
        let mut state = AdamState::new(weights.data.len());
        for step in 1..5 {
            let halves = [tensor(&random(step, 3, CHUNK / 2)), tensor(&random(step + 9, 3, CHUNK / 2))];
            let gradient = (&halves[0] + &halves[1]).unwrap();
            optimizer.backward_step(&plain.mul(&gradient).unwrap().sum_all().unwrap()).unwrap();
            state.gather(halves.iter()).unwrap();
            state.apply(&mut weights.data, 1.0, 0.1, step as usize);
        }
        assert!(relative_error(&tensor(&weights), &plain) < 1e-4);
    }

    #[test]
    fn shards_are_balanced_and_hold_every_example() {
        assert_eq!(shards(&[0, 1, 2, 3], &[10, 40, 20, 30]), [vec![1, 0], vec![3, 2]]);
        assert_eq!(shards(&[2], &[1, 1, 9000]), [vec![2]]);
    }
}
