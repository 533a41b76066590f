//! A vector for each word from its spelling.

use std::collections::HashMap;

use candle_core::Tensor;
use serde::{Deserialize, Serialize};
use slotwise_nn::{Matrix, Result, record, select};

use crate::layers::{BothWays, Builder, Dense, beside};
use crate::recurrence::Cell;

const CHARACTER_WIDTH: usize = 24;
const FILTER_SPAN: usize = 3;
/// The width of a word's vector.
pub const WIDTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Spelling {
    /// Each filter's best match.
    Cnn,
    /// The last state of each direction.
    Gru,
}

#[derive(Clone)]
pub struct Characters {
    table: Tensor,
    reader: Reader,
}

#[derive(Clone)]
enum Reader {
    Cnn(Dense),
    Gru(BothWays),
}

impl Characters {
    pub fn new(builder: &mut Builder, kind: Spelling, rows: usize) -> Result<Self> {
        let reader = match kind {
            Spelling::Cnn => {
                Reader::Cnn(builder.dense("characters.filters", FILTER_SPAN * CHARACTER_WIDTH, WIDTH)?)
            }
            Spelling::Gru => {
                Reader::Gru(builder.both_ways("characters", Cell::Gru, [CHARACTER_WIDTH, WIDTH / 2], None)?)
            }
        };
        let table =
            builder.parameter("characters", builder.random("characters", [rows, CHARACTER_WIDTH], 1.0))?;
        Ok(Self { table, reader })
    }

    /// A row for each of `spellings`. One that is repeated is read once.
    pub fn forward<'a>(&self, spellings: impl Iterator<Item = &'a Vec<usize>>) -> Result<Tensor> {
        let (mut distinct, mut places) = (Vec::new(), HashMap::new());
        let rows = Vec::from_iter(spellings.map(|spelling| {
            *places.entry(spelling).or_insert_with(|| {
                distinct.push(spelling);
                distinct.len() - 1
            })
        }));
        let vectors = match &self.reader {
            Reader::Cnn(filters) => {
                let spans = distinct.iter().flat_map(|spelling| spelling.windows(FILTER_SPAN));
                let spans = select(&self.table, spans.flatten().copied())?
                    .reshape(((), FILTER_SPAN * CHARACTER_WIDTH))?;
                let counts = distinct.iter().map(|spelling| spelling.len() + 1 - FILTER_SPAN);
                maxima(&filters.forward(&spans)?, counts)?.tanh()?
            }
            Reader::Gru(layer) => {
                let lengths = Vec::from_iter(distinct.iter().map(|spelling| spelling.len()));
                let letters = select(&self.table, distinct.into_iter().flatten().copied())?;
                let [forward, backward] = layer.forward(&letters, None, &lengths)?;
                let starts = lengths.iter().scan(0, |at, length| Some(std::mem::replace(at, *at + length)));
                let lasts = starts.clone().zip(&lengths).map(|(start, length)| start + length - 1);
                beside(&[select(&forward, lasts)?, select(&backward, starts)?])?
            }
        };
        Ok(select(&vectors, rows)?)
    }
}

/// The highest value of each column within each run of `counts` rows.
fn maxima(input: &Tensor, counts: impl Iterator<Item = usize>) -> candle_core::Result<Tensor> {
    let (x, mut first) = (Matrix::from_tensor(input)?, 0);
    let (mut highest, mut winners) = (Matrix::zeros(0, x.cols), Vec::new());
    for count in counts {
        let done = winners.len();
        highest.data.resize(done + x.cols, f32::MIN);
        winners.resize(done + x.cols, 0);
        for row in first..first + count {
            for ((top, winner), &value) in
                highest.data[done..].iter_mut().zip(&mut winners[done..]).zip(x.row(row))
            {
                (*top, *winner) = if value > *top { (value, row as u32) } else { (*top, *winner) };
            }
        }
        first += count;
    }
    record([Some(input), None], highest, move |gradient| {
        let mut d_x = Matrix::zeros(x.height(), x.cols);
        for (cell, (&row, gradient)) in winners.iter().zip(gradient.data).enumerate() {
            d_x.row_mut(row as usize)[cell % x.cols] = gradient;
        }
        Ok([d_x.data, Vec::new()])
    })
}

#[cfg(test)]
mod tests {
    use slotwise_nn::testing::gradient_error;

    use super::*;

    #[test]
    fn each_column_of_each_run_gives_its_highest_value() -> Result<()> {
        let x = Matrix { data: vec![1.0, -5.0, 3.0, -7.0, 2.0, 0.0], cols: 2 };
        let of_runs = |x: &Tensor| maxima(x, [2, 1].into_iter());
        assert_eq!(of_runs(&x.clone().into_tensor()?)?.to_vec2::<f32>()?, [[3.0, -5.0], [2.0, 0.0]]);
        assert!(gradient_error(&x, of_runs)? < 0.005);
        Ok(())
    }
}
