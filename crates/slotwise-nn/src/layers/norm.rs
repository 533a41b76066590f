use std::ops::Range;

use crate::Result;
use crate::kernels::simd::{add_scaled, vectorized};
use crate::kernels::{Matrix, standard};
use crate::weights::{Layout, Loader};

/// Layer normalization. Adapters hold changes to its gain and bias.
pub(super) struct Norm {
    /// The gain, then the bias.
    frozen: Vec<f32>,
    change: Range<usize>,
    epsilon: f32,
}

#[derive(Default)]
pub(super) struct NormTrace {
    standardized: Matrix,
    factors: Vec<f32>,
}

impl Norm {
    pub fn load(
        loader: &Loader,
        name: &str,
        width: usize,
        epsilon: f32,
        layout: &mut Layout,
    ) -> Result<Self> {
        let mut frozen = loader.checkpoint.read(&format!("{name}.weight"), &[width])?;
        loader.checkpoint.append(&format!("{name}.bias"), &[width], &mut frozen)?;
        for adapter in loader.adapters {
            if let Some(change) = adapter.get(name, width)? {
                add_scaled(&mut frozen, 1.0, &change.data);
            }
        }
        let change = loader.training_seed.map(|_| layout.push(name.to_owned(), Matrix::zeros(2, width)));
        Ok(Self { frozen, change: change.unwrap_or_default(), epsilon })
    }

    fn gain_and_bias(&self, learnt: &[f32]) -> Vec<f32> {
        let mut both = self.frozen.clone();
        add_scaled(&mut both, 1.0, &learnt[self.change.clone()]);
        both
    }

    pub fn forward(&self, x: &mut Matrix, learnt: &[f32]) -> NormTrace {
        let factors = standard::forward(x, self.epsilon);
        let standardized = if self.change.is_empty() { Matrix::default() } else { x.clone() };
        let both = self.gain_and_bias(learnt);
        let (gain, bias) = both.split_at(x.cols);
        vectorized!(for row in x.rows_mut() {
            row.iter_mut().zip(gain).zip(bias).for_each(|((x, gain), bias)| *x = *x * gain + bias);
        });
        NormTrace { standardized, factors }
    }

    /// Turns the gradient of the output into that of the input.
    pub fn backward(&self, gradient: &mut Matrix, trace: &NormTrace, learnt: &[f32], d_learnt: &mut [f32]) {
        let gain = self.gain_and_bias(learnt);
        let (d_gain, d_bias) = d_learnt[self.change.clone()].split_at_mut(gradient.cols);
        vectorized!(for (gradient, x) in gradient.rows_mut().zip(trace.standardized.rows()) {
            add_scaled(d_bias, 1.0, gradient);
            for (((gradient, x), gain), d_gain) in gradient.iter_mut().zip(x).zip(&gain).zip(&mut *d_gain) {
                *d_gain += *gradient * x;
                *gradient *= gain;
            }
        });
        standard::backward(gradient, &trace.standardized, &trace.factors);
    }
}
