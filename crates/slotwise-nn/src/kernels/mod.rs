//! Arithmetic on plain buffers. Each kernel treats rows separately, so a row's neighbours never change its result.

mod activation;
pub(crate) mod attention;
mod dropout;
mod frozen;
mod lists;
mod matrix;
mod quantize;
pub mod simd;
pub(crate) mod standard;
#[cfg(target_arch = "x86_64")]
mod vnni;

pub use activation::Activation;
pub use dropout::Dropout;
pub use frozen::{Frozen, Precision};
pub use lists::Lists;
pub use matrix::{Matrix, View, add_product};
pub(crate) use quantize::{Scales, quantize_weight};
