//! From gradients to changes of weights.

use candle_core::Tensor;
use rayon::prelude::*;

use crate::Result;
use crate::graph::with_values;
use crate::kernels::simd::{add_scaled, dot, vectorized};

const WARM_UP: f32 = 0.1;
const WEIGHT_DECAY: f32 = 0.01;
const BETAS: [f32; 2] = [0.9, 0.999];
/// Weights in one task.
const CHUNK: usize = 1 << 15;

/// How weights follow their gradients.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Optimizer {
    /// With a rate that climbs over the first tenth of the steps, then falls to 0.
    AdamW,
    /// With a constant rate, as its steps shrink by themselves.
    AdaGrad,
}

impl Optimizer {
    /// The share of the highest rate at `step`, counted from 0.
    pub(crate) fn schedule(self, step: usize, steps: usize) -> f32 {
        let (climbing, falling) = ((step + 1) as f32 / WARM_UP, (steps - step) as f32 / (1.0 - WARM_UP));
        if self == Self::AdamW { (climbing.min(falling) / steps as f32).min(1.0) } else { 1.0 }
    }
}

/// What an optimizer remembers about some weights.
pub(crate) struct State {
    gradient: Vec<f32>,
    has_gradient: bool,
    mean: Vec<f32>,
    square: Vec<f32>,
    steps: usize,
}

impl State {
    pub fn new(len: usize) -> Self {
        let zeros = || vec![0.0; len];
        Self { gradient: zeros(), has_gradient: false, mean: zeros(), square: zeros(), steps: 0 }
    }

    /// Adds the shards' gradients, and returns the square of the sum's norm.
    pub fn gather<'a>(&mut self, shards: impl Iterator<Item = &'a Tensor>) -> Result<f32> {
        for shard in shards {
            self.has_gradient = true;
            with_values(shard, |part| {
                let chunks = self.gradient.par_chunks_mut(CHUNK).zip(part.par_chunks(CHUNK));
                chunks.for_each(|(total, part)| vectorized!(add_scaled(total, 1.0, part)));
            })?;
        }
        let squares: Vec<f32> =
            self.gradient.par_chunks(CHUNK).map(|chunk| vectorized!(dot(chunk, chunk))).collect();
        Ok(squares.iter().sum())
    }

    /// Takes a step along `scale` times the gradient, if there is one, and clears it.
    pub fn apply(&mut self, optimizer: Optimizer, weights: &mut [f32], scale: f32, rate: f32) {
        if !std::mem::take(&mut self.has_gradient) {
            return;
        }
        self.steps += 1;
        // AdaGrad is the same rule with no momentum and no decay, and a sum of squares that never forgets.
        let (old, new, [mean_share, square_share], kept) = match optimizer {
            Optimizer::AdamW => {
                let shares = BETAS.map(|beta| 1.0 - beta.powf(self.steps as f32));
                (BETAS, BETAS.map(|beta| 1.0 - beta), shares, 1.0 - rate * WEIGHT_DECAY)
            }
            Optimizer::AdaGrad => ([0.0, 1.0], [1.0; 2], [1.0; 2], 1.0),
        };
        let (stride, per_square) = (rate / mean_share, square_share.recip());
        let chunks = [weights, &mut self.gradient, &mut self.mean, &mut self.square]
            .map(|all| all.par_chunks_mut(CHUNK));
        <(_, _, _, _)>::from(chunks).into_par_iter().for_each(|(weights, gradients, means, squares)| {
            vectorized!(for (((weight, gradient), mean), square) in
                weights.iter_mut().zip(gradients).zip(means).zip(squares)
            {
                let gradient = std::mem::take(gradient) * scale;
                // The mean of a rare word's row would fade into subnormal numbers, which are slow.
                *mean = if mean.abs() < 1e-30 { 0.0 } else { old[0] * *mean } + new[0] * gradient;
                *square = old[1] * *square + new[1] * gradient * gradient;
                *weight = *weight * kept - stride * *mean / ((*square * per_square).sqrt() + 1e-8);
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Var;
    use candle_nn::{AdamW, Optimizer as _, ParamsAdamW};

    use super::*;
    use crate::tests::{random, relative_error, tensor};

    #[test]
    fn steps_match_candles_adamw() {
        let mut weights = random(1, 3, CHUNK / 2);
        let plain = Var::from_tensor(&tensor(&weights)).unwrap();
        let mut optimizer =
            AdamW::new(vec![plain.clone()], ParamsAdamW { lr: 0.1, ..Default::default() }).unwrap();
        let mut state = State::new(weights.data.len());
        for step in 1..5 {
            let halves = [tensor(&random(step, 3, CHUNK / 2)), tensor(&random(step + 9, 3, CHUNK / 2))];
            let gradient = (&halves[0] + &halves[1]).unwrap();
            optimizer.backward_step(&plain.mul(&gradient).unwrap().sum_all().unwrap()).unwrap();
            state.gather(halves.iter()).unwrap();
            state.apply(Optimizer::AdamW, &mut weights.data, 1.0, 0.1);
        }
        assert!(relative_error(&tensor(&weights), &plain) < 1e-4);
    }

    #[test]
    fn adagrad_divides_by_the_root_of_all_squares_so_far() {
        let (mut weight, mut state) = ([0.0], State::new(1));
        for gradient in [3.0f32, 4.0] {
            state.gather([Tensor::new(&[gradient], &candle_core::Device::Cpu).unwrap()].iter()).unwrap();
            state.apply(Optimizer::AdaGrad, &mut weight, 1.0, 0.5);
        }
        assert!((weight[0] + 0.5 * (3.0 / 3.0 + 4.0 / 5.0)).abs() < 1e-6);
    }
}
