//! What the tests of custom ops share, in this crate and in those built on it.

use candle_core::{Result, Tensor, Var};

use crate::{Matrix, seeded};

/// Values from -0.5 to 0.5.
pub fn random(seed: u64, rows: usize, cols: usize) -> Matrix {
    Matrix::uniform(rows, cols, 0.5, &mut seeded(seed, "test"))
}

/// The size of the difference, as a share of that of `expected`.
pub fn relative_error(found: &Tensor, expected: &Tensor) -> f32 {
    let norm = |x: &Tensor| x.sqr().unwrap().sum_all().unwrap().to_scalar::<f32>().unwrap().sqrt();
    norm(&(found - expected).unwrap()) / norm(expected)
}

/// The [`relative_error`] of the gradient of `function` at `at`, against finite differences in every cell.
pub fn gradient_error(at: &Matrix, function: impl Fn(&Tensor) -> Result<Tensor>) -> Result<f32> {
    const STEP: f32 = 1e-2;
    let total = |x: &Tensor| {
        let y = function(x)?;
        let (rows, cols) = y.dims2()?;
        (y * (random(99, rows, cols).into_tensor()? + 1.0)?)?.sum_all()
    };
    let var = Var::from_tensor(&at.clone().into_tensor()?)?;
    let gradient = total(&var)?.backward()?.remove(&var).expect("the function depends on its input");
    let slope = |cell: usize| {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut moved = at.clone();
            moved.data[cell] += step;
            total(&moved.into_tensor()?)?.to_scalar::<f32>()
        });
        Ok((above? - below?) / (2.0 * STEP))
    };
    let slopes = Matrix { data: (0..at.data.len()).map(slope).collect::<Result<_>>()?, cols: at.cols };
    Ok(relative_error(&gradient, &slopes.into_tensor()?))
}
