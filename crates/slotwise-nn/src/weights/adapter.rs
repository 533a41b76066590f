use std::sync::Arc;

use half::f16;
use safetensors::SafeTensors;
use safetensors::tensor::{Dtype, Metadata, TensorView};

use super::Trainable;
use super::checkpoint::append_floats;
use crate::kernels::{Matrix, Scales, quantize_weight};
use crate::{Error, Result};

/// How an adapter's weights are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    /// Two bytes a weight.
    #[default]
    F16,
    /// One byte a weight, and a step for each row in `NAME.steps`.
    Int8,
}

/// What one training run learnt, as the bytes of a safetensors file. A model always computes from those bytes,
/// so it answers the same before and after it is saved.
#[derive(Clone)]
pub struct Adapter {
    bytes: Arc<[u8]>,
    data_start: usize,
    index: Arc<Metadata>,
}

fn bad(reason: impl ToString) -> Error {
    Error::BadAdapter(reason.to_string())
}

impl Adapter {
    /// Parses a saved adapter.
    pub fn from_bytes(bytes: impl Into<Arc<[u8]>>) -> Result<Self> {
        let bytes = bytes.into();
        let (header, index) = SafeTensors::read_metadata(&bytes).map_err(bad)?;
        Ok(Self { bytes, data_start: size_of::<u64>() + header, index: Arc::new(index) })
    }

    /// Stores the present weights of `modules`.
    pub fn new(modules: &[&Trainable], storage: Storage) -> Result<Self> {
        let mut tensors: Vec<(String, Dtype, Vec<usize>, Vec<u8>)> = Vec::new();
        for (module, weights) in modules.iter().filter_map(|module| Some((module, module.tracked()?))) {
            for (name, matrix) in module.split(weights)? {
                let shape = vec![matrix.height(), matrix.cols];
                match storage {
                    Storage::F16 => {
                        let bytes =
                            matrix.data.iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()).collect();
                        tensors.push((name, Dtype::F16, shape, bytes));
                    }
                    Storage::Int8 => {
                        let (levels, Scales { steps, .. }) = quantize_weight(&matrix, 127.0);
                        let step_bytes = steps.iter().flat_map(|step| step.to_le_bytes()).collect();
                        tensors.push((format!("{name}.steps"), Dtype::F32, vec![steps.len()], step_bytes));
                        tensors.push((name, Dtype::I8, shape, bytemuck::cast_vec(levels)));
                    }
                }
            }
        }
        let views = tensors
            .iter()
            .map(|(name, dtype, shape, bytes)| Ok((name, TensorView::new(*dtype, shape.clone(), bytes)?)));
        let views = views.collect::<Result<Vec<_>, safetensors::SafeTensorError>>().map_err(bad)?;
        Self::from_bytes(safetensors::serialize(views, None).map_err(bad)?)
    }

    /// The file's contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The matrix called `name`, if there is one. It must be `cols` wide.
    pub(crate) fn get(&self, name: &str, cols: usize) -> Result<Option<Matrix>> {
        let Some((dtype, shape, bytes)) = self.tensor(name) else { return Ok(None) };
        if !matches!(shape, [_, width] if *width == cols) {
            return Err(bad(format!("{name} has shape {shape:?}, which does not fit this base")));
        }
        let mut data = Vec::new();
        if dtype == Dtype::I8 {
            let mut steps = Vec::new();
            if let Some((dtype, _, bytes)) = self.tensor(&format!("{name}.steps")) {
                append_floats(dtype, bytes, &mut steps).map_err(bad)?;
            }
            if steps.len() != shape[0] {
                return Err(bad(format!("{name} lacks its steps")));
            }
            for (row, step) in bytes.chunks_exact(cols).zip(steps) {
                data.extend(row.iter().map(|&level| f32::from(level as i8) * step));
            }
        } else {
            append_floats(dtype, bytes, &mut data).map_err(bad)?;
        }
        Ok(Some(Matrix { data, cols }))
    }

    fn tensor(&self, name: &str) -> Option<(Dtype, &[usize], &[u8])> {
        let info = self.index.info(name)?;
        let (start, end) = info.data_offsets;
        Some((info.dtype, &info.shape, &self.bytes[self.data_start..][start..end]))
    }
}
