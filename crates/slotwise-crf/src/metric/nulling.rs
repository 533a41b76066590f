//! Linear error nulling. With the errors as the rows of E, the projection is `I - Eᵀ (E Eᵀ)⁻¹ E`, so it takes no SVD.

use candle_core::{Result, Tensor};
use slotwise_nn::{Matrix, add_product, dots, record, unit_rows};

/// Keeps the inverse finite when errors depend on one another.
const RIDGE: f64 = 1e-5;

/// How far each tag's reference, less the mean of the others, is from its prototype in direction.
pub fn errors(references: &Tensor, prototypes: &Tensor) -> Result<Tensor> {
    let others = references.sum_keepdim(0)?.broadcast_sub(references)? / (references.dim(0)? - 1) as f64;
    unit_rows(&(references - others)?)? - unit_rows(prototypes)?
}

/// `words * P * tagsᵀ`, where P projects onto the space in which `errors` vanish.
pub fn projected_dots(words: &Tensor, tags: &Tensor, errors: &Tensor) -> Result<Tensor> {
    let along_errors = dots(&dots(words, errors)?, &inverse(&dots(errors, errors)?)?)?;
    dots(words, tags)? - dots(&along_errors, &dots(tags, errors)?)?
}

/// The inverse of a positive semi-definite matrix, by Gauss-Jordan elimination, which needs no pivoting for those.
fn inverse(gram: &Tensor) -> Result<Tensor> {
    let Matrix { data, cols: size } = Matrix::from_tensor(gram)?;
    let mut cells = Vec::from_iter(data.into_iter().map(f64::from));
    cells.iter_mut().step_by(size + 1).for_each(|cell| *cell += RIDGE);
    for at in 0..size {
        let mut pivot = cells[at * size..][..size].to_vec();
        let scale = std::mem::replace(&mut pivot[at], 1.0).recip();
        pivot.iter_mut().for_each(|cell| *cell *= scale);
        for row in cells.chunks_exact_mut(size) {
            let factor = std::mem::take(&mut row[at]);
            row.iter_mut().zip(&pivot).for_each(|(cell, pivot)| *cell -= factor * pivot);
        }
        cells[at * size..][..size].copy_from_slice(&pivot);
    }
    let inverse = Matrix { data: cells.into_iter().map(|cell| cell as f32).collect(), cols: size };
    record([Some(gram), None], inverse.clone(), move |gradient| {
        let [mut half, mut whole] = [(); 2].map(|()| Matrix::zeros(size, size));
        add_product(&mut half.data, -1.0, inverse.view().t(), gradient.view());
        add_product(&mut whole.data, 1.0, half.view(), inverse.view().t());
        Ok([whole.data, Vec::new()])
    })
}

#[cfg(test)]
mod tests {
    use slotwise_nn::testing::{gradient_error, random, relative_error};

    use super::*;

    #[test]
    fn errors_vanish_and_what_is_square_to_them_stays() -> Result<()> {
        let (mut errors, mut square) = (random(1, 3, 8), random(2, 2, 8));
        errors.rows_mut().for_each(|row| row[5..].fill(0.0));
        square.rows_mut().for_each(|row| row[..5].fill(0.0));
        // A repeated error changes nothing.
        let (errors, square) = (errors.select(&[0, 1, 2, 1]).into_tensor()?, square.into_tensor()?);
        let (words, tags) = ((&square + errors.narrow(0, 0, 2)?)?, random(3, 4, 8).into_tensor()?);
        assert!(relative_error(&projected_dots(&words, &tags, &errors)?, &dots(&square, &tags)?) < 0.01);
        Ok(())
    }

    #[test]
    fn gradients_pass_through_the_projection() -> Result<()> {
        let (words, references) = (random(1, 2, 8).into_tensor()?, random(2, 3, 8).into_tensor()?);
        let scores =
            |prototypes: &Tensor| projected_dots(&words, &references, &errors(&references, prototypes)?);
        assert!(gradient_error(&random(3, 3, 8), scores)? < 0.01);
        Ok(())
    }
}
