//! The product with a weight that never changes: nearly all the time of training and tagging.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_tensor::NdTensorView;
use serde::{Deserialize, Serialize};

use super::Matrix;
use super::simd::{add_scaled, peak, vectorized};

/// The number type of the products with the base model's weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Weights with a scale per output, and activations with a scale per token.
    #[default]
    Int8,
    /// The exact reference: about three times slower and four times larger.
    F32,
}

type Int8Gemm = GemmExecutor<u8, i8, i32>;

thread_local! {
    static INT8: Int8Gemm = Int8Gemm::new();
    static F32: GemmExecutor = GemmExecutor::new();
}

/// A weight matrix, packed once for this CPU's kernel.
pub struct Frozen {
    outputs: usize,
    packed: Packed,
}

enum Packed {
    F32(PackedBMatrix<f32>),
    Int8 { levels: PackedBMatrix<i8>, steps: Vec<f32>, sums: Vec<i32> },
}

impl Frozen {
    /// Packs `weight`, which has a row per output.
    pub fn new(weight: Matrix, precision: Precision) -> Self {
        match precision {
            Precision::Int8 => Self::int8(weight, top_level(INT8.with(Int8Gemm::may_saturate))),
            Precision::F32 => {
                let packed = F32.with(|gemm| gemm.prepack_b(view(&weight.data, weight.cols).transposed()));
                Self { outputs: weight.height(), packed: Packed::F32(packed) }
            }
        }
    }

    fn int8(weight: Matrix, top: f32) -> Self {
        let (levels, steps, sums) = quantize_weight(&weight, top);
        let levels = INT8.with(|gemm| gemm.prepack_b(view(&levels, weight.cols).transposed()));
        Self { outputs: weight.height(), packed: Packed::Int8 { levels, steps, sums } }
    }

    /// `x * weightᵀ + bias`
    pub fn apply(&self, x: &Matrix, bias: &[f32]) -> Matrix {
        let mut y = Matrix::zeros(x.height(), self.outputs);
        match &self.packed {
            Packed::F32(weight) => {
                let (a, b) = (GemmInputA::Unpacked(view(&x.data, x.cols)), GemmInputB::Packed(weight));
                F32.with(|gemm| gemm.gemm(&mut y.data, a, b, GemmOptions::default())).expect("shapes match");
                y.rows_mut().for_each(|row| add_scaled(row, 1.0, bias));
            }
            Packed::Int8 { levels, steps, sums } => {
                let (inputs, grids) = quantize_inputs(x);
                let (a, b) = (GemmInputA::Unpacked(view(&inputs, x.cols)), GemmInputB::Packed(levels));
                let products = bytemuck::cast_slice_mut(&mut y.data);
                INT8.with(|gemm| gemm.gemm(products, a, b, GemmOptions::default())).expect("shapes match");
                vectorized!(for (row, grid) in y.rows_mut().zip(grids) {
                    for (((y, step), sum), bias) in row.iter_mut().zip(steps).zip(sums).zip(bias) {
                        let product = (y.to_bits() as i32).wrapping_sub(grid.zero.wrapping_mul(*sum));
                        *y = product as f32 * (grid.step * step) + bias;
                    }
                });
            }
        }
        y
    }
}

fn view<T>(data: &[T], cols: usize) -> NdTensorView<'_, T, 2> {
    NdTensorView::from_data([data.len() / cols, cols], data)
}

/// Without VNNI, x86 adds two `u8 * i8` products in 16 bits and silently saturates, so weights give up a bit.
fn top_level(may_saturate: bool) -> f32 {
    if may_saturate { 63.0 } else { 127.0 }
}

/// Adding this to a small float leaves its nearest integer in the low bits; unlike `as`, that vectorizes.
const ROUNDER: f32 = 12_582_912.0;

/// Levels in `-top..=top`, and each row's step and sum of levels.
pub(crate) fn quantize_weight(weight: &Matrix, top: f32) -> (Vec<i8>, Vec<f32>, Vec<i32>) {
    let (mut levels, mut steps, mut sums) = (vec![0; weight.data.len()], Vec::new(), Vec::new());
    vectorized!(for (row, levels) in weight.rows().zip(levels.chunks_exact_mut(weight.cols)) {
        let step = (peak(row, f32::abs) / top).max(f32::MIN_POSITIVE);
        let per_step = step.recip();
        for (level, w) in levels.iter_mut().zip(row) {
            *level = (w * per_step + ROUNDER).to_bits() as i8;
        }
        steps.push(step);
        sums.push(levels.iter().map(|&level| i32::from(level)).sum());
    });
    (levels, steps, sums)
}

/// A token's value is `(level - zero) * step`.
struct Grid {
    step: f32,
    zero: i32,
}

fn quantize_inputs(x: &Matrix) -> (Vec<u8>, Vec<Grid>) {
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
    (levels, grids)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{random, relative_error, tensor};

    #[test]
    fn every_precision_matches_the_plain_product() {
        for (rows, inputs, outputs) in [(1, 7, 3), (5, 64, 33), (70, 1100, 130)] {
            let (x, weight, bias) =
                (random(1, rows, inputs), random(2, outputs, inputs), random(3, 1, outputs));
            let product = tensor(&x).matmul(&tensor(&weight).t().unwrap()).unwrap();
            let plain = product.broadcast_add(&tensor(&bias)).unwrap();
            for (frozen, tolerance) in [
                (Frozen::new(weight.clone(), Precision::F32), 1e-5),
                (Frozen::new(weight.clone(), Precision::Int8), 0.03),
                (Frozen::int8(weight.clone(), top_level(true)), 0.03),
            ] {
                let y = frozen.apply(&x, &bias.data);
                assert!(relative_error(&tensor(&y), &plain) < tolerance);
                let last = frozen.apply(&x.select(&[rows - 1]), &bias.data);
                assert_eq!(last.data, y.row(rows - 1), "neighbours changed a row");
            }
        }
    }

    #[test]
    fn no_pair_of_products_can_saturate() {
        let (levels, ..) = quantize_weight(&random(4, 50, 50), top_level(true));
        let largest = levels.iter().map(|level| i32::from(*level).abs()).max().unwrap();
        assert!(2 * 255 * largest <= i32::from(i16::MAX));
    }

    #[test]
    fn extreme_and_empty_rows_are_exact() {
        let frozen = Frozen::new(Matrix { data: vec![1.0; 512], cols: 512 }, Precision::Int8);
        let x = Matrix { data: [[2.0; 512], [0.0; 512], [-2.0; 512]].concat(), cols: 512 };
        let y = frozen.apply(&x, &[0.0]).data;
        assert!((y[0] - 1024.0).abs() < 0.01 && y[1] == 0.0 && (y[2] + 1024.0).abs() < 0.01, "{y:?}");
    }
}
