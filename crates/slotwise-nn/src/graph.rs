//! The bridge between candle's graph and the kernels, and the small ops that need no weights.

use std::sync::Mutex;

use candle_core::{CpuStorage, CustomOp2, Device, Layout, Result, Shape, Storage, Tensor};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Exp, LogSoftmax};

use crate::kernels::simd::{add_scaled, dot, vectorized};
use crate::kernels::{Dropout, Lists, Matrix, View, add_product, standard};

/// Lends a tensor's values.
pub fn with_values<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let tensor = tensor.detach().contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(values) = &*storage else { candle_core::bail!("expected a CPU tensor") };
    Ok(read(&values.as_slice()?[layout.start_offset()..][..tensor.elem_count()]))
}

impl Matrix {
    /// A copy of a two-dimensional tensor.
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        let cols = tensor.dims2()?.1;
        with_values(tensor, |values| Self { data: values.to_vec(), cols })
    }

    /// The same values as a two-dimensional tensor.
    pub fn into_tensor(self) -> Result<Tensor> {
        let shape = (self.height(), self.cols);
        Tensor::from_vec(self.data, shape, &Device::Cpu)
    }
}

type Backward = Box<dyn FnOnce(Matrix) -> Result<[Vec<f32>; 2]> + Send>;

/// An op whose output is already computed. It is used up by one backward pass, which frees its saved values.
struct Computed {
    output: Mutex<Matrix>,
    backward: Mutex<Option<Backward>>,
}

fn take<T: Default>(cell: &Mutex<T>) -> T {
    std::mem::take(&mut cell.lock().expect("nothing panics under this lock"))
}

impl CustomOp2 for Computed {
    fn name(&self) -> &'static str {
        "slotwise"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        let output = take(&self.output);
        let shape = (output.height(), output.cols).into();
        Ok((CpuStorage::F32(output.data), shape))
    }

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let Some(backward) = take(&self.backward) else { candle_core::bail!("the graph is already used up") };
        let [d_a, d_b] = backward(Matrix::from_tensor(gradient)?)?;
        let shaped = |input: &Tensor, values| {
            input.track_op().then(|| Tensor::from_vec(values, input.shape(), &Device::Cpu)).transpose()
        };
        Ok((shaped(a, d_a)?, shaped(b, d_b)?))
    }
}

/// Makes `output` a node of the graph. `backward` turns its gradient into those of `inputs`.
pub fn record(
    inputs: [Option<&Tensor>; 2],
    output: Matrix,
    backward: impl FnOnce(Matrix) -> Result<[Vec<f32>; 2]> + Send + 'static,
) -> Result<Tensor> {
    let absent = Matrix::default().into_tensor()?;
    let [a, b] = inputs.map(|input| input.unwrap_or(&absent));
    a.apply_op2(b, Computed { output: output.into(), backward: Mutex::new(Some(Box::new(backward))) })
}

/// The listed rows of `matrix`, in that order.
pub fn select(matrix: &Tensor, rows: impl IntoIterator<Item = usize>) -> Result<Tensor> {
    let mut lists = Lists::default();
    rows.into_iter().for_each(|row| lists.push([row]));
    means(matrix, &lists)
}

/// For each list, the mean of those rows of `matrix`; zeros for an empty one.
pub fn means(matrix: &Tensor, lists: &Lists) -> Result<Tensor> {
    let (height, cols) = matrix.dims2()?;
    let mut means = Matrix::zeros(lists.iter().len(), cols);
    with_values(matrix, |values| {
        vectorized!(for (mean, (rows, _)) in means.rows_mut().zip(lists.iter()) {
            for &row in rows {
                add_scaled(mean, (rows.len() as f32).recip(), &values[row as usize * cols..][..cols]);
            }
        })
    })?;
    let lists = lists.clone();
    record([Some(matrix), None], means, move |gradient| {
        let mut d_matrix = Matrix::zeros(height, cols);
        vectorized!(for (gradient, (rows, _)) in gradient.rows().zip(lists.iter()) {
            for &row in rows {
                add_scaled(d_matrix.row_mut(row as usize), (rows.len() as f32).recip(), gradient);
            }
        });
        Ok([d_matrix.data, Vec::new()])
    })
}

/// Scales each row to length 1, and leaves a row of zeros as it is.
pub fn unit_rows(x: &Tensor) -> Result<Tensor> {
    x.broadcast_div(&(x.sqr()?.sum_keepdim(1)? + 1e-12)?.sqrt()?)
}

/// `a * bᵀ`. Unlike candle's product, it stays on this thread.
pub fn dots(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let ((rows, depth), cols) = (a.dims2()?, b.dim(0)?);
    let (mut dots, saved) = (Matrix::zeros(rows, cols), [a.detach(), b.detach()]);
    with_values(a, |a| {
        with_values(b, |b| add_product(&mut dots.data, 1.0, View::new(a, depth), View::new(b, depth).t()))
    })??;
    record([Some(a), Some(b)], dots, move |gradient| {
        let [mut d_a, mut d_b] = [rows, cols].map(|height| vec![0.0; height * depth]);
        with_values(&saved[1], |b| add_product(&mut d_a, 1.0, gradient.view(), View::new(b, depth)))?;
        with_values(&saved[0], |a| add_product(&mut d_b, 1.0, gradient.view().t(), View::new(a, depth)))?;
        Ok([d_a, d_b])
    })
}

impl Dropout {
    /// `x` with this mask applied.
    pub fn forward(self, x: &Tensor) -> Result<Tensor> {
        if self.rate == 0.0 {
            return Ok(x.clone());
        }
        let mut y = Matrix::from_tensor(x)?;
        self.apply(&mut y);
        record([Some(x), None], y, move |mut gradient| {
            self.apply(&mut gradient);
            Ok([gradient.data, Vec::new()])
        })
    }
}

/// Gives each row mean 0 and variance 1.
pub fn standardize(x: &Tensor) -> Result<Tensor> {
    let mut y = Matrix::from_tensor(x)?;
    let factors = standard::forward(&mut y, 1e-5);
    record([Some(x), None], y.clone(), move |mut gradient| {
        standard::backward(&mut gradient, &y, &factors);
        Ok([gradient.data, Vec::new()])
    })
}

/// For each query, the log-softmax of its dot products with the keys that `choices` lists for it.
/// The result is one column, in the order of the lists' items.
pub fn choose(queries: &Tensor, keys: &Tensor, choices: &Lists) -> Result<Tensor> {
    let query_rows = Matrix::from_tensor(queries)?;
    let width = query_rows.cols;
    let mut scores = Matrix::zeros(choices.total(), 1);
    with_values(keys, |keys| {
        vectorized!(for (query, (rows, range)) in query_rows.rows().zip(choices.iter()) {
            let scores = &mut scores.data[range];
            for (score, &row) in scores.iter_mut().zip(rows) {
                *score = dot(query, &keys[row as usize * width..][..width]);
            }
            LogSoftmax::new_mut(scores).dispatch();
        })
    })?;
    let (saved_keys, choices, log_chances) = (keys.detach(), choices.clone(), scores.data.clone());
    record([Some(queries), Some(keys)], scores, move |gradient| {
        let keys = Matrix::from_tensor(&saved_keys)?;
        let (mut d_queries, mut d_keys) =
            (Matrix::zeros(query_rows.height(), width), Matrix::zeros(keys.height(), width));
        vectorized!(for (index, (rows, range)) in choices.iter().enumerate() {
            let total: f32 = gradient.data[range.clone()].iter().sum();
            for (item, &row) in range.zip(rows) {
                let d_score = gradient.data[item] - total * log_chances[item].max(-30.0).exp();
                add_scaled(d_queries.row_mut(index), d_score, keys.row(row as usize));
                add_scaled(d_keys.row_mut(row as usize), d_score, query_rows.row(index));
            }
        });
        Ok([d_queries.data, d_keys.data])
    })
}

/// The log-softmax of each row of `logits`, at the columns that `columns` lists for it, as one column.
pub fn log_softmax_at(logits: &Tensor, columns: &Lists) -> Result<Tensor> {
    let (mut all, mut picked) = (Matrix::from_tensor(logits)?, Matrix::zeros(0, 1));
    for (row, (columns, _)) in all.rows_mut().zip(columns.iter()) {
        let row = LogSoftmax::new_mut(row).dispatch();
        picked.data.extend(columns.iter().map(|&column| row[column as usize]));
    }
    let columns = columns.clone();
    record([Some(logits), None], picked, move |gradient| {
        for (row, (columns, range)) in all.rows_mut().zip(columns.iter()) {
            let total: f32 = gradient.data[range.clone()].iter().sum();
            row.iter_mut().for_each(|x| *x = x.max(-30.0));
            Exp {}.map_mut(row);
            row.iter_mut().for_each(|chance| *chance *= -total);
            range.zip(columns).for_each(|(item, &column)| row[column as usize] += gradient.data[item]);
        }
        Ok([all.data, Vec::new()])
    })
}
