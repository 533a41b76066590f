use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdUnaryOp};
use rten_vecmath::{ApproxGelu, Erf, Exp, Gelu, Tanh};
use serde::Deserialize;

use super::Matrix;
use super::simd::vectorized;

/// The non-linearity of a feed-forward block, named as in a transformers configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// The exact GELU.
    #[default]
    Gelu,
    /// GELU's tanh approximation.
    #[serde(alias = "gelu_pytorch_tanh", alias = "gelu_fast")]
    GeluNew,
    /// `max(x, 0)`
    Relu,
}

impl Activation {
    pub(crate) fn apply(self, x: &mut Matrix) {
        match self {
            Self::Gelu => Gelu {}.map_mut(&mut x.data),
            Self::GeluNew => ApproxGelu {}.map_mut(&mut x.data),
            Self::Relu => x.data.iter_mut().for_each(|x| *x = x.max(0.0)),
        }
    }

    /// The gradient of the input `x`, written over it.
    pub(crate) fn backward(self, mut x: Matrix, gradient: &Matrix) -> Matrix {
        match self {
            Self::Gelu => GeluSlope.map_mut(&mut x.data),
            Self::GeluNew => GeluNewSlope.map_mut(&mut x.data),
            Self::Relu => x.data.iter_mut().for_each(|x| *x = f32::from(*x > 0.0)),
        }
        vectorized!(for (slope, gradient) in x.data.iter_mut().zip(&gradient.data) {
            *slope *= gradient;
        });
        x
    }
}

const SQRT_2_OVER_PI: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

struct GeluSlope;

impl SimdUnaryOp<f32> for GeluSlope {
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        let ops = isa.f32();
        let half = ops.splat(0.5);
        let below = ops.mul_add(Erf::apply(isa, ops.mul(x, ops.splat(FRAC_1_SQRT_2))), half, half);
        // The floor keeps the result clear of subnormal numbers, which are slow.
        let bell = Exp::apply(isa, ops.max(ops.mul(ops.mul(x, x), ops.splat(-0.5)), ops.splat(-30.0)));
        ops.mul_add(ops.mul(x, ops.splat(SQRT_2_OVER_PI / 2.0)), bell, below)
    }
}

struct GeluNewSlope;

impl SimdUnaryOp<f32> for GeluNewSlope {
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        const CUBIC: f32 = 0.044715 * SQRT_2_OVER_PI;
        let ops = isa.f32();
        let (half, linear, square) = (ops.splat(0.5), ops.splat(SQRT_2_OVER_PI), ops.mul(x, x));
        let tanh = Tanh::apply(isa, ops.mul(x, ops.mul_add(square, ops.splat(CUBIC), linear)));
        let inner_slope = ops.mul_add(square, ops.splat(3.0 * CUBIC), linear);
        let tanh_slope = ops.mul(ops.sub(ops.one(), ops.mul(tanh, tanh)), inner_slope);
        ops.mul_add(ops.mul_add(x, tanh_slope, tanh), half, half)
    }
}
