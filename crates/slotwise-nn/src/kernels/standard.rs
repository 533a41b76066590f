//! Layer normalization without its gain and bias.

use super::Matrix;
use super::simd::{dot, sum, vectorized};

/// Gives each row mean 0 and variance 1, and returns what each was multiplied by.
pub fn forward(x: &mut Matrix, epsilon: f32) -> Vec<f32> {
    let (width, mut factors) = (x.cols as f32, Vec::with_capacity(x.height()));
    vectorized!(for row in x.rows_mut() {
        let mean = sum(row) / width;
        row.iter_mut().for_each(|x| *x -= mean);
        let factor = (dot(row, row) / width + epsilon).sqrt().recip();
        row.iter_mut().for_each(|x| *x *= factor);
        factors.push(factor);
    });
    factors
}

/// Turns the gradient of the output `y` into that of the input.
pub fn backward(gradient: &mut Matrix, y: &Matrix, factors: &[f32]) {
    let width = y.cols as f32;
    vectorized!(for ((gradient, y), factor) in gradient.rows_mut().zip(y.rows()).zip(factors) {
        let (mean, along_y) = (sum(gradient) / width, dot(gradient, y) / width);
        for (gradient, y) in gradient.iter_mut().zip(y) {
            *gradient = (*gradient - mean - y * along_y) * factor;
        }
    });
}
