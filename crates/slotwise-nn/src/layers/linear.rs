use std::ops::Range;
use std::sync::Arc;

use candle_core::Tensor;

use crate::graph::record;
use crate::kernels::{Frozen, Matrix, View, add_product};
use crate::weights::{Layout, Loader, Trainable};
use crate::{Error, Result, seeded};

const RANK: usize = 16;
/// A layer computes with `weight + SCALE * upᵀ * down`. Saved adapters depend on this value.
const SCALE: f32 = 2.0;

/// Where a checkpoint keeps a linear layer. Each name is followed there by `.weight` and `.bias`.
#[derive(Clone, Debug)]
pub enum LinearSpec {
    /// Matrices with a row per output, whose outputs are joined.
    Rows(Vec<String>),
    /// Some of the outputs of a matrix with a column per output.
    Columns(String, Range<usize>),
}

pub(super) struct Linear {
    weight: Frozen,
    bias: Vec<f32>,
    training: Option<Training>,
}

struct Training {
    transposed: Frozen,
    no_bias: Vec<f32>,
    rank: usize,
    /// `[rank, inputs]`
    down: Range<usize>,
    /// `[rank, outputs]`
    up: Range<usize>,
}

impl Linear {
    /// Reads a layer of `[outputs, inputs]`, whose adapters are called `name`.
    pub fn load(
        loader: &Loader,
        name: &str,
        spec: &LinearSpec,
        shape: [usize; 2],
        layout: &mut Layout,
    ) -> Result<Self> {
        let ([outputs, inputs], checkpoint) = (shape, loader.checkpoint);
        let (weight, bias) = match spec {
            LinearSpec::Rows(parts) => {
                let (mut weight, mut bias, each) = (Vec::new(), Vec::new(), outputs / parts.len());
                for part in parts {
                    checkpoint.append(&format!("{part}.weight"), &[each, inputs], &mut weight)?;
                    checkpoint.append(&format!("{part}.bias"), &[each], &mut bias)?;
                }
                (weight, bias)
            }
            LinearSpec::Columns(whole, part) => {
                let all = checkpoint.height(&format!("{whole}.bias"))?.max(part.end);
                let bias = checkpoint.read(&format!("{whole}.bias"), &[all])?;
                let weight =
                    Matrix { data: checkpoint.read(&format!("{whole}.weight"), &[inputs, all])?, cols: all };
                let data = weight.rows().map(|row| &row[part.clone()]).collect::<Vec<_>>().concat();
                (Matrix { data, cols: outputs }.transposed().data, bias[part.clone()].to_vec())
            }
        };
        Self::new(loader, name, Matrix { data: weight, cols: inputs }, bias, RANK, layout)
    }

    fn new(
        loader: &Loader,
        name: &str,
        mut weight: Matrix,
        bias: Vec<f32>,
        rank: usize,
        layout: &mut Layout,
    ) -> Result<Self> {
        let (outputs, inputs) = (weight.height(), weight.cols);
        let (down_name, up_name) = (format!("{name}.down"), format!("{name}.up"));
        for adapter in loader.adapters {
            match (adapter.get(&down_name, inputs)?, adapter.get(&up_name, outputs)?) {
                (None, None) => {}
                (Some(down), Some(up)) if down.height() == up.height() => {
                    add_product(&mut weight.data, SCALE, up.view().t(), down.view());
                }
                _ => return Err(Error::BadAdapter(format!("the halves of {name} do not match"))),
            }
        }
        let training = loader.training_seed.map(|seed| {
            let (mut rng, bound) = (seeded(seed, name), (inputs as f32).sqrt().recip());
            let (down, up) = (Matrix::uniform(rank, inputs, bound, &mut rng), Matrix::zeros(rank, outputs));
            (layout.push(down_name, down), layout.push(up_name, up))
        });
        let training = training.map(|(down, up)| {
            let transposed = Frozen::new(&weight.transposed(), loader.precision);
            Training { transposed, no_bias: vec![0.0; inputs], rank, down, up }
        });
        Ok(Self { weight: Frozen::new(&weight, loader.precision), bias, training })
    }

    pub fn outputs(&self) -> usize {
        self.bias.len()
    }

    /// Returns the output, and the adapter's bottleneck for the backward pass.
    pub fn forward(&self, x: &Matrix, learnt: &[f32]) -> (Matrix, Matrix) {
        let mut y = self.weight.apply(x, &self.bias);
        let Some(Training { rank, down, up, .. }) = &self.training else { return (y, Matrix::default()) };
        let mut low = Matrix::zeros(x.height(), *rank);
        add_product(&mut low.data, 1.0, x.view(), View::new(&learnt[down.clone()], x.cols).t());
        add_product(&mut y.data, SCALE, low.view(), View::new(&learnt[up.clone()], self.outputs()));
        (y, low)
    }

    /// Returns the gradient of `x`.
    pub fn backward(
        &self,
        gradient: &Matrix,
        x: &Matrix,
        low: &Matrix,
        learnt: &[f32],
        d_learnt: &mut [f32],
    ) -> Matrix {
        let Training { transposed, no_bias, rank, down, up } =
            self.training.as_ref().expect("loaded for training");
        let mut d_low = Matrix::zeros(x.height(), *rank);
        add_product(
            &mut d_low.data,
            SCALE,
            gradient.view(),
            View::new(&learnt[up.clone()], gradient.cols).t(),
        );
        add_product(&mut d_learnt[up.clone()], SCALE, low.view().t(), gradient.view());
        add_product(&mut d_learnt[down.clone()], 1.0, d_low.view().t(), x.view());
        let mut d_x = transposed.apply(gradient, no_bias);
        add_product(&mut d_x.data, 1.0, d_low.view(), View::new(&learnt[down.clone()], x.cols));
        d_x
    }
}

/// A linear layer on its own, outside any [`Stack`](super::Stack).
pub struct Projection {
    linear: Arc<Linear>,
    trainable: Trainable,
}

impl Projection {
    /// A layer that starts from `weight`, which has a row per output, with adapters of `rank` called `name`.
    pub fn new(loader: &Loader, name: &str, weight: Matrix, rank: usize) -> Result<Self> {
        let (mut layout, bias) = (Layout::default(), vec![0.0; weight.height()]);
        let linear = Arc::new(Linear::new(loader, name, weight, bias, rank, &mut layout)?);
        Ok(Self { linear, trainable: Trainable::new(layout)? })
    }

    /// Its adapter's weights.
    pub fn trainable(&self) -> &Trainable {
        &self.trainable
    }

    /// Projects each row of `input`.
    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let (linear, trainable, x) =
            (self.linear.clone(), self.trainable.clone(), Matrix::from_tensor(input)?);
        let (y, low) = trainable.with_values(|learnt| linear.forward(&x, learnt))?;
        Ok(record([self.trainable.tracked(), Some(input)], y, move |gradient| {
            trainable.with_values(|learnt| {
                let mut d_learnt = vec![0.0; learnt.len()];
                let d_x = linear.backward(&gradient, &x, &low, learnt, &mut d_learnt);
                [d_learnt, d_x.data]
            })
        })?)
    }
}
