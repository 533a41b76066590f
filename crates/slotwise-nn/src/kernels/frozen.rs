//! The product with a weight that never changes: nearly all the time of training and tagging.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_tensor::NdTensorView;
use serde::{Deserialize, Serialize};

use super::Matrix;
use super::quantize::{Inputs, Scales, quantize_weight};
use super::simd::vectorized;
#[cfg(target_arch = "x86_64")]
use super::vnni::Panels;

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
pub struct Frozen(Packed);

enum Packed {
    F32(PackedBMatrix<f32>),
    Int8(PackedBMatrix<i8>, Scales),
    #[cfg(target_arch = "x86_64")]
    Vnni(Panels, Scales),
}

impl Frozen {
    /// Packs `weight`, which has a row per output.
    pub fn new(weight: &Matrix, precision: Precision) -> Self {
        if precision == Precision::F32 {
            return Self(Packed::F32(
                F32.with(|gemm| gemm.prepack_b(view(&weight.data, weight.cols).transposed())),
            ));
        }
        let (levels, scales) = quantize_weight(weight, top_level(INT8.with(Int8Gemm::may_saturate)));
        #[cfg(target_arch = "x86_64")]
        if let Some(panels) = Panels::new(&levels, weight.cols) {
            return Self(Packed::Vnni(panels, scales));
        }
        Self::portable((levels, scales), weight.cols)
    }

    fn portable((levels, scales): (Vec<i8>, Scales), inputs: usize) -> Self {
        Self(Packed::Int8(INT8.with(|gemm| gemm.prepack_b(view(&levels, inputs).transposed())), scales))
    }

    /// `x * weightᵀ + bias`
    pub fn apply(&self, x: &Matrix, bias: &[f32]) -> Matrix {
        match &self.0 {
            Packed::F32(weight) => {
                let mut y = Matrix { data: bias.repeat(x.height()), cols: bias.len() };
                let (a, b) = (GemmInputA::Unpacked(view(&x.data, x.cols)), GemmInputB::Packed(weight));
                let options = GemmOptions { beta: 1.0, ..GemmOptions::default() };
                F32.with(|gemm| gemm.gemm(&mut y.data, a, b, options)).expect("shapes match");
                y
            }
            Packed::Int8(weight, Scales { steps, sums }) => {
                let (inputs, mut y) = (Inputs::new(x), Matrix::zeros(x.height(), bias.len()));
                let (a, b) = (GemmInputA::Unpacked(view(&inputs.levels, x.cols)), GemmInputB::Packed(weight));
                let products = bytemuck::cast_slice_mut(&mut y.data);
                INT8.with(|gemm| gemm.gemm(products, a, b, GemmOptions::default())).expect("shapes match");
                vectorized!(for (row, grid) in y.rows_mut().zip(inputs.grids) {
                    for (((y, step), sum), bias) in row.iter_mut().zip(steps).zip(sums).zip(bias) {
                        let product = (y.to_bits() as i32).wrapping_sub(grid.zero.wrapping_mul(*sum));
                        *y = product as f32 * (grid.step * step) + bias;
                    }
                });
                y
            }
            #[cfg(target_arch = "x86_64")]
            Packed::Vnni(panels, scales) => {
                Matrix { data: panels.multiply(&Inputs::new(x), scales, bias), cols: bias.len() }
            }
        }
    }
}

fn view<T>(data: &[T], cols: usize) -> NdTensorView<'_, T, 2> {
    NdTensorView::from_data([data.len() / cols, cols], data)
}

/// Without VNNI, x86 adds two `u8 * i8` products in 16 bits and silently saturates, so weights give up a bit.
fn top_level(may_saturate: bool) -> f32 {
    if may_saturate { 63.0 } else { 127.0 }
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
                (Frozen::new(&weight, Precision::F32), 1e-5),
                (Frozen::new(&weight, Precision::Int8), 0.03),
                (Frozen::portable(quantize_weight(&weight, top_level(true)), inputs), 0.03),
            ] {
                let y = frozen.apply(&x, &bias.data);
                assert!(relative_error(&tensor(&y), &plain) < tolerance);
                let last = frozen.apply(&x.select(&[rows - 1]), &bias.data);
                assert_eq!(last.data, y.row(rows - 1), "neighbours changed a row");
            }
        }
    }

    #[test]
    fn the_kernel_for_this_cpu_equals_the_portable_one_exactly() {
        for (rows, outputs) in (0..14).zip([1, 15, 16, 17, 63, 64, 65, 200].into_iter().cycle()) {
            let (x, weight, bias) = (random(1, rows, 36), random(2, outputs, 36), random(3, 1, outputs).data);
            let portable =
                Frozen::portable(quantize_weight(&weight, top_level(INT8.with(Int8Gemm::may_saturate))), 36);
            assert_eq!(Frozen::new(&weight, Precision::Int8).apply(&x, &bias), portable.apply(&x, &bias));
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
        let frozen = Frozen::new(&Matrix { data: vec![1.0; 512], cols: 512 }, Precision::Int8);
        let x = Matrix { data: [[2.0; 512], [0.0; 512], [-2.0; 512]].concat(), cols: 512 };
        let y = frozen.apply(&x, &[0.0]).data;
        assert!((y[0] - 1024.0).abs() < 0.01 && y[1] == 0.0 && (y[2] + 1024.0).abs() < 0.01, "{y:?}");
    }
}
