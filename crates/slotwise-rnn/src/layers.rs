//! Layers whose weights are trained whole. For tagging they are packed once instead.

use candle_core::Tensor;
use rand::Rng as _;
use slotwise_nn::simd::add_scaled;
use slotwise_nn::{
    Adapter, Dropout, Frozen, Matrix, Parameter, Precision, Result, Rng, View, add_product, record, seeded,
    vectorized, with_values,
};

use crate::recurrence::{Cell, Packed, Steps, recur};

/// Makes layers from saved weights or fresh ones, and keeps a list of those to train.
pub struct Builder<'a> {
    pub adapters: &'a [Adapter],
    pub precision: Precision,
    pub training_seed: Option<u64>,
    pub parameters: Vec<Parameter>,
}

impl<'a> Builder<'a> {
    pub fn new(adapters: &'a [Adapter], precision: Precision, training_seed: Option<u64>) -> Self {
        // glibc hands a batch's memory back to the system after each one, unless it has seen a block this large freed.
        // Those page faults would take as long as the network itself. Loading a transformer frees such blocks anyway.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(24 << 20)));
        Self { adapters, precision, training_seed, parameters: Vec::new() }
    }

    pub fn random(&self, name: &str, [rows, cols]: [usize; 2], bound: f32) -> Matrix {
        let fresh =
            self.training_seed.map(|seed| Matrix::uniform(rows, cols, bound, &mut seeded(seed, name)));
        fresh.unwrap_or_else(|| Matrix::zeros(rows, cols))
    }

    pub fn parameter(&mut self, name: &str, initial: Matrix) -> Result<Tensor> {
        let parameter = Parameter::load(self.adapters, name, initial, self.training_seed.is_some())?;
        let tensor = parameter.tensor().clone();
        self.parameters.push(parameter);
        Ok(tensor)
    }

    pub fn embeddings(&mut self, name: &str, shape: [usize; 2]) -> Result<Tensor> {
        self.parameter(name, self.random(name, shape, (3.0 / shape[1] as f32).sqrt()))
    }

    pub fn dense(&mut self, name: &str, inputs: usize, outputs: usize) -> Result<Dense> {
        let mut initial = self.random(name, [inputs + 1, outputs], (inputs as f32).sqrt().recip());
        initial.row_mut(inputs).fill(0.0);
        let weights = self.parameter(name, initial)?;
        if self.training_seed.is_some() {
            return Ok(Dense::Learning(weights));
        }
        let mut weights = Matrix::from_tensor(&weights)?;
        let bias = weights.data.split_off(inputs * outputs);
        Ok(Dense::Packed(Frozen::new(&weights.transposed(), self.precision).into(), bias))
    }

    /// `context` is the width of the frozen states that join its input, if any do.
    pub fn joined(
        &mut self,
        name: &str,
        inputs: usize,
        context: Option<usize>,
        outputs: usize,
    ) -> Result<Joined> {
        let context = context.map(|width| self.dense(&format!("{name}.context"), width, outputs));
        Ok(Joined { context: context.transpose()?, own: self.dense(name, inputs, outputs)? })
    }

    pub fn direction(
        &mut self,
        name: &str,
        cell: Cell,
        [inputs, hidden]: [usize; 2],
        context: Option<usize>,
    ) -> Result<Direction> {
        let (gates, recurrent) = (cell.gates() * hidden, format!("{name}.recurrent"));
        let weights = self.parameter(
            &recurrent,
            self.random(&recurrent, [gates, hidden], (hidden as f32).sqrt().recip()),
        )?;
        let recurrent = match self.training_seed {
            Some(_) => Recurrent::Learning(cell, weights, self.precision),
            None => Recurrent::Packed(
                Packed::new(cell, &Matrix::from_tensor(&weights)?, self.precision, false).into(),
            ),
        };
        Ok(Direction { input: self.joined(name, inputs, context, gates)?, recurrent })
    }

    pub fn both_ways(
        &mut self,
        name: &str,
        cell: Cell,
        shape: [usize; 2],
        context: Option<usize>,
    ) -> Result<BothWays> {
        let mut direction = |way| self.direction(&format!("{name}.{way}"), cell, shape, context);
        Ok(BothWays([direction("forward")?, direction("backward")?]))
    }
}

/// The dropout of one pass; none outside training.
pub struct Noise<'a>(pub Option<(f32, &'a mut Rng)>);

impl Noise<'_> {
    pub fn apply(&mut self, x: &Tensor) -> Result<Tensor> {
        let dropout = self.0.as_mut().map(|(rate, rng)| Dropout { rate: *rate, seed: rng.random() });
        Ok(dropout.unwrap_or_default().forward(x)?)
    }
}

#[derive(Clone)]
pub enum Dense {
    /// A row for each input, then the bias.
    Learning(Tensor),
    Packed(std::sync::Arc<Frozen>, Vec<f32>),
}

impl Dense {
    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let x = Matrix::from_tensor(input)?;
        let weights = match self {
            Self::Learning(weights) => weights,
            Self::Packed(weights, bias) => return Ok(weights.apply(&x, bias).into_tensor()?),
        };
        let outputs = weights.dim(1)?;
        let y = with_values(weights, |weights| {
            let (weights, bias) = weights.split_at(x.cols * outputs);
            let mut y = Matrix { data: bias.repeat(x.height()), cols: outputs };
            add_product(&mut y.data, 1.0, x.view(), View::new(weights, outputs));
            y
        })?;
        let (saved, is_tracked) = (weights.detach(), input.track_op());
        Ok(record([Some(input), Some(weights)], y, move |gradient| {
            let (mut d_x, mut d_all) = (Vec::new(), vec![0.0; saved.elem_count()]);
            let (d_weights, d_bias) = d_all.split_at_mut(x.cols * outputs);
            add_product(d_weights, 1.0, x.view().t(), gradient.view());
            vectorized!(for row in gradient.rows() {
                add_scaled(d_bias, 1.0, row);
            });
            if is_tracked {
                d_x.resize(x.data.len(), 0.0);
                with_values(&saved, |all| {
                    add_product(
                        &mut d_x,
                        1.0,
                        gradient.view(),
                        View::new(&all[..x.cols * outputs], outputs).t(),
                    )
                })?;
            }
            Ok([d_x, d_all])
        })?)
    }
}

/// A linear layer on an input joined with frozen states. Keeping the two apart spares the gradient of the latter.
#[derive(Clone)]
pub struct Joined {
    own: Dense,
    context: Option<Dense>,
}

impl Joined {
    pub fn forward(&self, x: &Tensor, context: Option<&Tensor>) -> Result<Tensor> {
        let own = self.own.forward(x)?;
        let Some((layer, states)) = self.context.as_ref().zip(context) else { return Ok(own) };
        Ok((own + layer.forward(states)?)?)
    }
}

#[derive(Clone)]
enum Recurrent {
    Learning(Cell, Tensor, Precision),
    Packed(std::sync::Arc<Packed>),
}

/// One direction of a recurrent layer.
#[derive(Clone)]
pub struct Direction {
    input: Joined,
    recurrent: Recurrent,
}

impl Direction {
    pub fn forward(&self, x: &Tensor, context: Option<&Tensor>, order: &Steps) -> Result<Tensor> {
        let inputs = self.input.forward(x, context)?;
        Ok(match &self.recurrent {
            Recurrent::Learning(cell, weights, precision) => {
                recur(*cell, &inputs, weights, order, *precision)?
            }
            Recurrent::Packed(packed) => packed.forward(&inputs, order)?,
        })
    }
}

#[derive(Clone)]
pub struct BothWays([Direction; 2]);

impl BothWays {
    /// The states of both directions, for sequences of `lengths` rows.
    pub fn forward(&self, x: &Tensor, context: Option<&Tensor>, lengths: &[usize]) -> Result<[Tensor; 2]> {
        let run = |way: usize| self.0[way].forward(x, context, &Steps::new(lengths, way == 1));
        Ok([run(0)?, run(1)?])
    }
}

/// Joins two matrices side by side. candle's own `cat` goes through transposes on its way back.
pub fn beside([left, right]: &[Tensor; 2]) -> Result<Tensor> {
    let (split, cols) = (left.dim(1)?, left.dim(1)? + right.dim(1)?);
    let rows = |left: &[f32], right: &[f32]| {
        let mut data = Vec::with_capacity(left.len() + right.len());
        for (left, right) in left.chunks_exact(split).zip(right.chunks_exact(cols - split)) {
            data.extend_from_slice(left);
            data.extend_from_slice(right);
        }
        data
    };
    let data = with_values(left, |left| with_values(right, |right| rows(left, right)))??;
    Ok(record([Some(left), Some(right)], Matrix { data, cols }, move |gradient| {
        Ok([0..split, split..cols]
            .map(|part| Vec::from_iter(gradient.rows().map(|row| &row[part.clone()])).concat()))
    })?)
}

#[cfg(test)]
mod tests {
    use slotwise_nn::testing::{gradient_error, random};

    use super::*;

    #[test]
    fn gradients_are_those_of_finite_differences() -> Result<()> {
        let (x, weights) = (random(1, 3, 4), random(2, 5, 2));
        let (fixed_x, fixed_weights) = (x.clone().into_tensor()?, weights.clone().into_tensor()?);
        let errors = [
            gradient_error(&x, |x| Ok(Dense::Learning(fixed_weights.clone()).forward(x).unwrap()))?,
            gradient_error(&weights, |weights| {
                Ok(Dense::Learning(weights.clone()).forward(&fixed_x).unwrap())
            })?,
            gradient_error(&x, |x| Ok(beside(&[x.narrow(1, 0, 1)?, x.sqr()?]).unwrap()))?,
        ];
        assert!(errors.iter().all(|&error| error < 0.005), "{errors:?}");
        Ok(())
    }
}
