//! The int8 product on x86 with AVX-512 VNNI.
//!
//! rten-gemm serves every other CPU. Its kernel repacks the activations for each call, needs a second pass to apply
//! the scales, and waits for memory when there are few rows. Here activations are read in place, scales are applied
//! from registers, and the next weights are fetched while the present ones are in use.

use std::arch::x86_64::*;

use rayon::prelude::*;

use super::quantize::{Inputs, Scales};

/// Outputs in a panel: four vectors. With six rows that is 24 of the 32 registers.
const PANEL: usize = 64;
const VECTORS: usize = PANEL / 16;
const TILE_ROWS: usize = 6;
/// Smaller weights stay in one core's cache, and are multiplied sooner than another thread wakes.
const SMALL_BYTES: usize = 400 << 10;

/// Four consecutive inputs' weights for each of a panel's outputs.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Step([[i8; 4]; PANEL]);

/// Weight levels, a panel after another.
pub struct Panels {
    steps: Vec<Step>,
    /// Steps in a panel.
    depth: usize,
}

/// Where the tasks write; each has its own columns.
struct Output(*mut f32);

// SAFETY: see `Panels::multiply`.
unsafe impl Sync for Output {}

impl Panels {
    /// Packs `levels`, which has a row of `inputs` per output, if this CPU and shape suit the kernel.
    pub fn new(levels: &[i8], inputs: usize) -> Option<Self> {
        if !(is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512vnni")
            && inputs.is_multiple_of(4))
        {
            return None;
        }
        let depth = inputs / 4;
        let mut steps = Vec::with_capacity(levels.len().div_ceil(PANEL * inputs) * depth);
        for panel in levels.as_chunks::<4>().0.chunks(PANEL * depth) {
            let at = |step: usize| {
                std::array::from_fn(|output| panel.get(output * depth + step).copied().unwrap_or_default())
            };
            steps.extend((0..depth).map(|step| Step(at(step))));
        }
        Some(Self { steps, depth })
    }

    /// The scaled products with `x`, plus `bias`.
    pub fn multiply(&self, x: &Inputs, scales: &Scales, bias: &[f32]) -> Vec<f32> {
        let (rows, outputs, panels) = (x.grids.len(), bias.len(), self.steps.len() / self.depth);
        assert!(
            x.levels.len() == rows * self.depth * 4 && outputs.div_ceil(PANEL) == panels,
            "shapes do not match"
        );
        assert!(scales.steps.len() == outputs && scales.sums.len() == outputs, "shapes do not match");
        let mut y = Vec::with_capacity(rows * outputs);
        let is_small = size_of_val(&self.steps[..]) < SMALL_BYTES;
        let share = panels.div_ceil(if is_small { 1 } else { rayon::current_num_threads() });
        let output = &Output(y.as_mut_ptr());
        (0..panels).into_par_iter().with_min_len(share).for_each(|panel| {
            for row in (0..rows).step_by(TILE_ROWS) {
                let tile = match rows - row {
                    1 => Self::tile::<1>,
                    2 => Self::tile::<2>,
                    3 => Self::tile::<3>,
                    4 => Self::tile::<4>,
                    5 => Self::tile::<5>,
                    _ => Self::tile::<TILE_ROWS>,
                };
                // SAFETY: `new` found the instructions, the shapes were checked above, and no two tiles share a cell.
                unsafe { tile(self, x, scales, bias, [row, panel], output.0) };
            }
        });
        // SAFETY: the tiles cover every row and column.
        unsafe { y.set_len(rows * outputs) };
        y
    }

    /// Writes `ROWS` rows from `row` of one panel's columns.
    ///
    /// # Safety
    /// The CPU has the features, those rows and that panel exist, and `y` has room for a row per row of `x`.
    #[target_feature(enable = "avx512f,avx512vnni")]
    unsafe fn tile<const ROWS: usize>(
        &self,
        x: &Inputs,
        scales: &Scales,
        bias: &[f32],
        [row, panel]: [usize; 2],
        y: *mut f32,
    ) {
        let (depth, outputs) = (self.depth, bias.len());
        let steps = &self.steps[panel * depth..][..depth];
        let levels = x.levels[row * depth * 4..][..ROWS * depth * 4].as_ptr().cast::<i32>();
        // The tiles of this panel each fetch their share of the next.
        let stride = size_of::<Step>().div_ceil(x.grids.len().div_ceil(TILE_ROWS));
        let mut ahead = steps.as_ptr_range().end.cast::<i8>().wrapping_add(row / TILE_ROWS * stride * depth);

        let mut sums = [[_mm512_setzero_si512(); VECTORS]; ROWS];
        for (index, step) in steps.iter().enumerate() {
            _mm_prefetch::<_MM_HINT_T1>(ahead);
            _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(stride / 2));
            ahead = ahead.wrapping_add(stride);
            // SAFETY: a step is as large as four vectors, and as aligned.
            let weights = unsafe { *std::ptr::from_ref(step).cast::<[__m512i; VECTORS]>() };
            for (offset, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `levels` holds `ROWS` rows of `depth` groups of four.
                let inputs =
                    _mm512_set1_epi32(unsafe { levels.add(offset * depth + index).read_unaligned() });
                for (sum, weights) in sums.iter_mut().zip(weights) {
                    *sum = _mm512_dpbusd_epi32(*sum, inputs, weights);
                }
            }
        }

        let grids = &x.grids[row..][..ROWS];
        #[expect(clippy::needless_range_loop, reason = "it is the inner index of `sums`")]
        for vector in 0..VECTORS {
            let column = panel * PANEL + vector * 16;
            let mask = ((1u32 << outputs.saturating_sub(column).min(16)) - 1) as __mmask16;
            // SAFETY: the mask leaves out every column past the last.
            unsafe {
                let steps = _mm512_maskz_loadu_ps(mask, scales.steps.as_ptr().wrapping_add(column));
                let level_sums = _mm512_maskz_loadu_epi32(mask, scales.sums.as_ptr().wrapping_add(column));
                let bias = _mm512_maskz_loadu_ps(mask, bias.as_ptr().wrapping_add(column));
                for offset in 0..ROWS {
                    let grid = &grids[offset];
                    let product = _mm512_sub_epi32(
                        sums[offset][vector],
                        _mm512_mullo_epi32(_mm512_set1_epi32(grid.zero), level_sums),
                    );
                    let scaled = _mm512_mul_ps(
                        _mm512_cvtepi32_ps(product),
                        _mm512_mul_ps(_mm512_set1_ps(grid.step), steps),
                    );
                    _mm512_mask_storeu_ps(
                        y.wrapping_add((row + offset) * outputs + column),
                        mask,
                        _mm512_add_ps(scaled, bias),
                    );
                }
            }
        }
    }
}
