//! Floats to bytes: weights with a scale per output, and activations with a scale per token, so that a sentence's
//! neighbours in a batch cannot change its result.

use super::Matrix;
use super::simd::{peak, vectorized};

/// Adding this to a small float leaves its nearest integer in the low bits; unlike `as`, that vectorizes.
const ROUNDER: f32 = 12_582_912.0;

/// For each row of a weight, the value of one level, and the sum of its levels.
pub struct Scales {
    pub steps: Vec<f32>,
    pub sums: Vec<i32>,
}

/// Levels in `-top..=top`.
pub fn quantize_weight(weight: &Matrix, top: f32) -> (Vec<i8>, Scales) {
    let (mut levels, mut steps, mut sums) = (vec![0; weight.data.len()], Vec::new(), Vec::new());
    vectorized!(for (row, levels) in weight.rows().zip(levels.chunks_exact_mut(weight.cols)) {
        let step = (peak(row, f32::abs) / top).max(f32::MIN_POSITIVE);
        let (per_step, mut sum) = (step.recip(), 0);
        for (level, w) in levels.iter_mut().zip(row) {
            *level = (w * per_step + ROUNDER).to_bits() as i8;
            sum += i32::from(*level);
        }
        steps.push(step);
        sums.push(sum);
    });
    (levels, Scales { steps, sums })
}

/// A token's value is `(level - zero) * step`.
pub struct Grid {
    pub step: f32,
    pub zero: i32,
}

/// Activations, with a grid for each row.
pub struct Inputs {
    pub levels: Vec<u8>,
    pub grids: Vec<Grid>,
}

impl Inputs {
    pub fn new(x: &Matrix) -> Self {
        let (mut levels, mut grids) = (vec![0; x.data.len()], Vec::with_capacity(x.height()));
        vectorized!(for (row, levels) in x.rows().zip(levels.chunks_exact_mut(x.cols)) {
            let (below, above) = (peak(row, |x| -x), peak(row, |x| x));
            // One level is spare, because the zero point is rounded too.
            let step = ((below + above) / 254.0).max(f32::MIN_POSITIVE);
            let per_step = step.recip();
            let zero = (below * per_step).round_ties_even();
            for (level, x) in levels.iter_mut().zip(row) {
                *level = (x * per_step + (zero + ROUNDER)).to_bits() as u8;
            }
            grids.push(Grid { step, zero: zero as i32 });
        });
        Self { levels, grids }
    }
}
