//! Pretrained weights, read from disk when needed. Nothing is mapped, since mapped pages would count as memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::DType;
use candle_core::pickle::PthTensors;
use half::{bf16, f16};
use positioned_io::ReadAt;
use safetensors::tensor::{Dtype, Metadata};

use super::digest;
use crate::kernels::Matrix;
use crate::{Error, Result};

/// The tensors of a pretrained model, by name.
#[derive(Default)]
pub struct Checkpoint {
    origin: PathBuf,
    tensors: BTreeMap<String, Stored>,
}

struct Stored {
    path: PathBuf,
    shape: Vec<usize>,
    place: Place,
}

enum Place {
    Plain { dtype: Dtype, start: u64 },
    Pickled { archive: Arc<PthTensors>, name: String },
}

/// A model with a task head keeps the same tensors under one of these.
const WRAPPERS: [&str; 3] = ["model.", "transformer.", "bert."];

impl Checkpoint {
    /// Adds the tensors of a safetensors file or a zipped PyTorch one, after checking that it is whole.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let listed =
            if path.extension().is_some_and(|ending| ending == "bin") { pickled(path) } else { plain(path) };
        for (name, shape, place) in listed.map_err(|reason| Error::bad_file(path, reason))? {
            let bare = WRAPPERS.iter().find_map(|wrapper| name.strip_prefix(wrapper)).unwrap_or(&name);
            // The first BERT checkpoints have TensorFlow's names for these.
            let bare = bare
                .replace("LayerNorm.gamma", "LayerNorm.weight")
                .replace("LayerNorm.beta", "LayerNorm.bias");
            self.tensors.insert(bare, Stored { path: path.to_owned(), shape, place });
        }
        self.origin = path.to_owned();
        Ok(())
    }

    /// The file that was added last.
    pub fn path(&self) -> &Path {
        &self.origin
    }

    /// Whether there is a tensor called `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// Identifies the weights cheaply, by the start of each weight and bias.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        let mut values = Vec::new();
        for (_, stored) in
            self.tensors.iter().filter(|(name, stored)| name.ends_with(".weight") || stored.shape.len() == 1)
        {
            stored.append(stored.shape.iter().product::<usize>().min(64), &mut values)?;
        }
        Ok(digest(bytemuck::cast_slice(&values)))
    }

    fn stored(&self, name: &str) -> Result<&Stored> {
        self.tensors
            .get(name)
            .ok_or_else(|| Error::bad_file(&self.origin, format!("it has no tensor {name}")))
    }

    fn shaped(&self, name: &str, shape: &[usize]) -> Result<&Stored> {
        let stored = self.stored(name)?;
        if stored.shape != shape || shape.contains(&0) {
            let reason = format!("{name} has shape {:?}, but config.json implies {shape:?}", stored.shape);
            return Err(Error::bad_file(&stored.path, reason));
        }
        Ok(stored)
    }

    pub(crate) fn height(&self, name: &str) -> Result<usize> {
        Ok(self.stored(name)?.shape.first().copied().unwrap_or(0))
    }

    pub(crate) fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        self.append(name, shape, &mut values).map(|()| values)
    }

    pub(crate) fn append(&self, name: &str, shape: &[usize], values: &mut Vec<f32>) -> Result<()> {
        self.shaped(name, shape)?.append(shape.iter().product(), values)
    }

    pub(crate) fn table(&self, name: &str, cols: usize) -> Result<Table> {
        let shape = [self.height(name)?, cols];
        let Stored { path, place, .. } = self.shaped(name, &shape)?;
        let rows = match *place {
            Place::Plain { dtype, start } => {
                let file = File::open(path).map_err(|reason| Error::bad_file(path, reason))?;
                Rows::OnDisk { file, dtype, start }
            }
            Place::Pickled { .. } => Rows::InMemory(Matrix { data: self.read(name, &shape)?, cols }),
        };
        Ok(Table { path: path.clone(), shape, rows })
    }
}

impl Stored {
    /// Appends its first `count` values.
    fn append(&self, count: usize, values: &mut Vec<f32>) -> Result<()> {
        let mut read = || -> Result<(), Reason> {
            match &self.place {
                Place::Plain { dtype, start } => {
                    read_floats(&File::open(&self.path)?, *dtype, *start, count, values)?
                }
                Place::Pickled { archive, name } => {
                    let tensor = archive.get(name)?.ok_or("a listed tensor is missing")?.flatten_all()?;
                    values.extend(tensor.narrow(0, 0, count)?.to_dtype(DType::F32)?.to_vec1::<f32>()?);
                }
            }
            Ok(())
        };
        read().map_err(|reason| Error::bad_file(&self.path, reason))
    }
}

type Reason = Box<dyn std::error::Error>;
type Listing = Vec<(String, Vec<usize>, Place)>;

fn plain(path: &Path) -> Result<Listing, Reason> {
    const LONGEST_HEADER: u64 = 100 << 20;
    let (mut file, mut prefix) = (File::open(path)?, [0; size_of::<u64>()]);
    file.read_exact(&mut prefix)?;
    let (header_len, mut header) = (u64::from_le_bytes(prefix), Vec::new());
    if header_len > LONGEST_HEADER {
        return Err("it is not a safetensors file".into());
    }
    file.by_ref().take(header_len).read_to_end(&mut header)?;
    let (index, data_start): (Metadata, _) =
        (serde_json::from_slice(&header)?, prefix.len() as u64 + header_len);
    if file.metadata()?.len() != data_start.saturating_add(index.data_len() as u64) {
        return Err("its size is not the one in its header".into());
    }
    let listed = index.tensors().into_iter().map(|(name, info)| {
        (
            name,
            info.shape.clone(),
            Place::Plain { dtype: info.dtype, start: data_start + info.data_offsets.0 as u64 },
        )
    });
    Ok(listed.collect())
}

fn pickled(path: &Path) -> Result<Listing, Reason> {
    let archive = Arc::new(
        PthTensors::new(path, None).map_err(|e| format!("only zipped PyTorch files are read ({e})"))?,
    );
    let listed = archive.tensor_infos().iter().map(|(name, info)| {
        (
            name.clone(),
            info.layout.dims().to_vec(),
            Place::Pickled { archive: archive.clone(), name: name.clone() },
        )
    });
    Ok(listed.collect())
}

/// Reads at a position, because threads and forked processes share the file's cursor.
fn read_floats(
    file: &File,
    dtype: Dtype,
    start: u64,
    count: usize,
    values: &mut Vec<f32>,
) -> Result<(), Reason> {
    if dtype == Dtype::F32 {
        let filled = values.len();
        values.resize(filled + count, 0.0);
        return Ok(file.read_exact_at(start, bytemuck::cast_slice_mut(&mut values[filled..]))?);
    }
    let mut bytes = vec![0; count * dtype.bitsize() / 8];
    file.read_exact_at(start, &mut bytes)?;
    Ok(append_floats(dtype, &bytes, values)?)
}

pub(super) fn append_floats(dtype: Dtype, bytes: &[u8], values: &mut Vec<f32>) -> Result<(), String> {
    match dtype {
        Dtype::F32 => values.extend(bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x))),
        Dtype::F16 => values.extend(bytes.as_chunks().0.iter().map(|&x| f16::from_le_bytes(x).to_f32())),
        Dtype::BF16 => values.extend(bytes.as_chunks().0.iter().map(|&x| bf16::from_le_bytes(x).to_f32())),
        other => return Err(format!("weights of type {other:?} are not supported")),
    }
    Ok(())
}

/// An embedding table. A job uses few of its rows, so they stay on disk where the format allows.
pub struct Table {
    path: PathBuf,
    shape: [usize; 2],
    rows: Rows,
}

enum Rows {
    OnDisk { file: File, dtype: Dtype, start: u64 },
    InMemory(Matrix),
}

impl Table {
    pub fn height(&self) -> usize {
        self.shape[0]
    }

    pub fn rows(&self, indices: impl Iterator<Item = usize>) -> Result<Matrix> {
        let ([height, cols], indices) = (self.shape, indices.collect::<Vec<_>>());
        if let Some(index) = indices.iter().find(|&&index| index >= height) {
            return Err(Error::bad_file(&self.path, format!("it has no embedding for token {index}")));
        }
        let (file, dtype, start) = match &self.rows {
            Rows::InMemory(matrix) => return Ok(matrix.select(&indices)),
            Rows::OnDisk { file, dtype, start } => (file, *dtype, *start),
        };
        let (mut data, mut first_use) = (Vec::with_capacity(indices.len() * cols), BTreeMap::new());
        for index in indices {
            let at = *first_use.entry(index).or_insert(data.len());
            if at < data.len() {
                data.extend_from_within(at..at + cols);
            } else {
                let offset = start + (index * cols * dtype.bitsize() / 8) as u64;
                read_floats(file, dtype, offset, cols, &mut data)
                    .map_err(|e| Error::bad_file(&self.path, e))?;
            }
        }
        Ok(Matrix { data, cols })
    }
}
