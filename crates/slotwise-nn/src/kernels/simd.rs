//! Run-time choice of instruction set for plain loops.

use rten_simd::{Isa, SimdOp};

pub(crate) const LANES: usize = 16;

/// Runs `body` compiled for the widest vectors of this CPU. Only inlined code gains, hence the macro.
#[macro_export]
macro_rules! vectorized {
    ($body:expr) => {
        $crate::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub use vectorized;

/// The bound makes the closure `FnOnce` itself; any other kind is called through a shim that is not inlined.
#[inline(always)]
pub fn dispatch<T>(body: impl FnOnce() -> T) -> T {
    Vectorized(body).dispatch()
}

struct Vectorized<F>(F);

impl<T, F: FnOnce() -> T> SimdOp for Vectorized<F> {
    type Output = T;

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> T {
        (self.0)()
    }
}

/// Folds `term(a[i], b[i])` in a fixed number of lanes, which lets the compiler vectorize it
/// and gives every CPU the same rounding.
#[inline(always)]
fn fold(
    a: &[f32],
    b: &[f32],
    unit: f32,
    term: impl Fn(f32, f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [unit; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for i in 0..LANES {
            lanes[i] = join(lanes[i], term(a[i], b[i]));
        }
    }
    // Without this the compiler narrows the loop above to suit the halving below.
    let lanes = std::hint::black_box(lanes);
    let eight: [f32; 8] = std::array::from_fn(|i| join(lanes[i], lanes[i + 8]));
    let four: [f32; 4] = std::array::from_fn(|i| join(eight[i], eight[i + 4]));
    let total = join(join(four[0], four[2]), join(four[1], four[3]));
    a_rest.iter().zip(b_rest).fold(total, |total, (&a, &b)| join(total, term(a, b)))
}

/// The dot product.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    fold(a, b, 0.0, |a, b| a * b, |a, b| a + b)
}

#[inline(always)]
pub(crate) fn sum(x: &[f32]) -> f32 {
    fold(x, x, 0.0, |x, _| x, |a, b| a + b)
}

/// The largest `term(x[i])`, or 0 if that is larger.
#[inline(always)]
pub(crate) fn peak(x: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    fold(x, x, 0.0, |x, _| term(x), |a, b| if a > b { a } else { b })
}

/// `y += scale * x`
#[inline(always)]
pub fn add_scaled(y: &mut [f32], scale: f32, x: &[f32]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += scale * x;
    }
}
