//! Arithmetic on plain buffers. Each kernel treats rows separately, so a row's neighbours never change its result.

mod activation;
pub(crate) mod attention;
mod dropout;
mod frozen;
mod lists;
mod matrix;
pub(crate) mod simd;
pub(crate) mod standard;

pub use activation::Activation;
pub use dropout::Dropout;
pub(crate) use frozen::quantize_weight;
pub use frozen::{Frozen, Precision};
pub use lists::Lists;
pub use matrix::Matrix;
pub(crate) use matrix::{View, add_product};
