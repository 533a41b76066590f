//! Collapsed dependency transfer: transitions that know `O`, `B` and `I`, and whether the slot stays the same.
//! They are learnt on some slots and expanded to any others.

use candle_core::{Result, Tensor};
use slotwise_nn::{Matrix, select};

use crate::Scheme;
use crate::tags::Part;

/// From `O`, `B`, `I` or the start.
const ROWS: usize = 4;
/// To `O`, the same slot's `B` or `I`, another slot's `B` or `I`, or the end.
const COLUMNS: usize = 6;

/// The table before training, as one column.
pub fn empty() -> Matrix {
    Matrix::zeros(ROWS * COLUMNS, 1)
}

/// The transitions among the BIO tags of `slots` slots.
pub fn expand(table: &Tensor, slots: usize) -> Result<Tensor> {
    let border = Scheme::Bio.count(slots);
    let kind = |tag| Scheme::Bio.meaning(tag).map_or(0, |(_, part)| 1 + usize::from(part == Part::Inside));
    let slot = |tag| Scheme::Bio.meaning(tag).filter(|_| tag != border).map(|(slot, _)| slot);
    let cell = |from, to| {
        let changes = slot(from).zip(slot(to)).is_some_and(|(from, to)| from != to);
        let row = if from == border { ROWS - 1 } else { kind(from) };
        row * COLUMNS + if to == border { COLUMNS - 1 } else { kind(to) + 2 * usize::from(changes) }
    };
    select(table, (0..=border).flat_map(|from| (0..=border).map(move |to| cell(from, to))))?
        .reshape((border + 1, ()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cell_comes_from_the_one_that_the_paper_names() -> Result<()> {
        let data = (0..ROWS * COLUMNS).map(|cell| (cell / COLUMNS * 10 + cell % COLUMNS) as f32).collect();
        let expanded =
            expand(&Matrix { data, cols: 1 }.into_tensor()?, 2)?.to_dtype(candle_core::DType::U8)?;
        let expected = [
            [0, 1, 2, 1, 2, 5],
            [10, 11, 12, 13, 14, 15],
            [20, 21, 22, 23, 24, 25],
            [10, 13, 14, 11, 12, 15],
            [20, 23, 24, 21, 22, 25],
            [30, 31, 32, 31, 32, 35],
        ];
        assert_eq!(expanded.to_vec2::<u8>()?, expected);
        Ok(())
    }
}
