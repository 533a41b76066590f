use super::Matrix;
use super::simd::vectorized;

/// A dropout mask that is a function of its seed, so the backward pass can redo it and nothing is stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dropout {
    /// The share of values to drop. The default drops none.
    pub rate: f32,
    /// Chooses the mask.
    pub seed: u32,
}

#[inline(always)]
fn scramble(mut x: u32) -> u32 {
    x = (x ^ (x >> 16)).wrapping_mul(0x85EB_CA6B);
    x = (x ^ (x >> 13)).wrapping_mul(0xC2B2_AE35);
    x ^ (x >> 16)
}

impl Dropout {
    /// An unrelated mask for another place in the network.
    pub fn at(self, place: usize) -> Self {
        Self { seed: scramble(scramble(self.seed).wrapping_add(place as u32 + 1)), ..self }
    }

    pub(crate) fn apply(self, x: &mut Matrix) {
        if self.rate > 0.0 {
            let (threshold, boost) = ((self.rate * u32::MAX as f32) as u32, (1.0 - self.rate).recip());
            vectorized!(for (index, x) in x.data.iter_mut().enumerate() {
                *x *= if scramble(self.seed.wrapping_add(index as u32)) < threshold { 0.0 } else { boost };
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_its_share_keeps_the_mean_and_differs_by_place() {
        let masked = |place| {
            let mut x = Matrix { data: vec![1.0; 20_000], cols: 100 };
            Dropout { rate: 0.2, seed: 5 }.at(place).apply(&mut x);
            x.data
        };
        let (first, second) = (masked(0), masked(1));
        assert!((first.iter().sum::<f32>() / 20_000.0 - 1.0).abs() < 0.02);
        let dropped_twice = first.iter().zip(&second).filter(|(a, b)| **a + **b == 0.0).count();
        assert!((700..900).contains(&dropped_twice), "{dropped_twice}");
    }
}
