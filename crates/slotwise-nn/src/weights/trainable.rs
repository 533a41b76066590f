use std::ops::Range;
use std::sync::Arc;

use candle_core::{CpuStorage, Device, InplaceOp1, Tensor, Var};

use super::Adapter;
use crate::Result;
use crate::graph::with_values;
use crate::kernels::Matrix;

/// Named matrices, one after another in a flat buffer.
#[derive(Default)]
pub struct Layout {
    values: Vec<f32>,
    entries: Vec<Entry>,
}

struct Entry {
    name: String,
    len: usize,
    cols: usize,
}

impl Layout {
    pub fn push(&mut self, name: String, Matrix { data, cols }: Matrix) -> Range<usize> {
        self.append(Self { entries: vec![Entry { name, len: data.len(), cols }], values: data })
    }

    pub fn append(&mut self, other: Self) -> Range<usize> {
        let start = self.values.len();
        self.values.extend(other.values);
        self.entries.extend(other.entries);
        start..self.values.len()
    }
}

/// All trainable weights of a module as one candle variable, because every variable costs the graph time.
#[derive(Clone)]
pub struct Trainable {
    var: Var,
    entries: Arc<[Entry]>,
    /// What the learning rate is multiplied by for these weights.
    pub(crate) pace: f32,
}

/// A matrix that is trained whole, not through an adapter. Clones share it.
#[derive(Clone)]
pub struct Parameter {
    trainable: Trainable,
    tensor: Tensor,
}

impl Parameter {
    /// `initial`, with its first rows replaced by those that the last of `adapters` to hold `name` has.
    pub fn load(adapters: &[Adapter], name: &str, mut initial: Matrix, training: bool) -> Result<Self> {
        let saved = adapters.iter().rev().find_map(|adapter| adapter.get(name, initial.cols).transpose());
        if let Some(saved) = saved.transpose()? {
            initial.data.iter_mut().zip(saved.data).for_each(|(value, saved)| *value = saved);
        }
        let entries = Arc::new([Entry { name: name.into(), len: initial.data.len(), cols: initial.cols }]);
        let shape = (initial.height(), initial.cols);
        let var = Var::from_vec(initial.data, shape, &Device::Cpu)?;
        let tensor = if training { var.as_tensor().clone() } else { var.as_detached_tensor() };
        Ok(Self { trainable: Trainable { var, entries, pace: 1.0 }, tensor })
    }

    /// Makes it learn `pace` times as fast as other weights.
    pub fn with_pace(mut self, pace: f32) -> Self {
        self.trainable.pace = pace;
        self
    }

    /// Its present values, as part of the graph if it was loaded for training.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// It as the optimizer sees it.
    pub fn trainable(&self) -> &Trainable {
        &self.trainable
    }
}

impl Trainable {
    pub(crate) fn new(Layout { values, entries }: Layout) -> candle_core::Result<Self> {
        let len = values.len();
        Ok(Self { var: Var::from_vec(values, len, &Device::Cpu)?, entries: entries.into(), pace: 1.0 })
    }

    /// The variable, unless the module has nothing to train.
    pub fn tracked(&self) -> Option<&Tensor> {
        (!self.entries.is_empty()).then(|| self.var.as_tensor())
    }

    /// Cuts the variable, or its gradient, into named matrices.
    pub fn split(&self, flat: &Tensor) -> candle_core::Result<Vec<(String, Matrix)>> {
        with_values(flat, |values| {
            let mut values = values.iter().copied();
            let matrix = |Entry { name, len, cols }: &Entry| {
                (name.clone(), Matrix { data: values.by_ref().take(*len).collect(), cols: *cols })
            };
            self.entries.iter().map(matrix).collect()
        })
    }

    pub(crate) fn with_values<T>(&self, read: impl FnOnce(&[f32]) -> T) -> candle_core::Result<T> {
        with_values(&self.var, read)
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut [f32])) -> candle_core::Result<()> {
        self.var.inplace_op1(&Update(std::cell::Cell::new(Some(change))))
    }
}

struct Update<F>(std::cell::Cell<Option<F>>);

impl<F: FnOnce(&mut [f32])> InplaceOp1 for Update<F> {
    fn name(&self) -> &'static str {
        "update"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &candle_core::Layout) -> candle_core::Result<()> {
        let (CpuStorage::F32(values), Some(change)) = (storage, self.0.take()) else {
            candle_core::bail!("expected one update of f32 weights")
        };
        change(values);
        Ok(())
    }
}
