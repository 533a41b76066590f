//! A transformer encoder or decoder: embeddings, then residual blocks. One forward function serves training and tagging.

use std::ops::Range;
use std::sync::Arc;

use candle_core::Tensor;
use rayon::prelude::*;

use super::block::{Block, BlockSpec, Keys, Step, Trace};
use super::norm::{Norm, NormTrace};
use crate::graph::record;
use crate::kernels::simd::add_scaled;
use crate::kernels::{Dropout, Lists, Matrix};
use crate::weights::{Layout, Loader, Table, Trainable};
use crate::{Error, Result};

const MARKERS: &str = "markers";

/// The shape of a stack, and where a checkpoint keeps its weights.
#[derive(Clone, Debug)]
pub struct StackSpec {
    /// The width of a token's state.
    pub width: usize,
    /// Attention heads; they divide `width`.
    pub heads: usize,
    /// The table of token embeddings.
    pub tokens: String,
    /// What token embeddings are multiplied by.
    pub token_scale: f32,
    /// The table of position embeddings.
    pub positions: String,
    /// The row of that table for position 0.
    pub first_position: usize,
    /// The table of BERT's two segment embeddings.
    pub segments: Option<String>,
    /// Tokens to add after the vocabulary. Each starts as a copy of the one listed, and is trained.
    pub markers: Vec<u32>,
    /// Whether blocks normalize their input, as in GPT-2, or their output, as in BART.
    pub norm_first: bool,
    /// The norm outside the blocks: after them if `norm_first`, else before.
    pub outer_norm: String,
    /// Added to the variance in every norm.
    pub epsilon: f32,
    /// The blocks, in order; at least one attends to the stack's own tokens.
    pub blocks: Vec<BlockSpec>,
}

/// Tokens to run, from any number of sentences, without padding.
#[derive(Clone, Debug, Default)]
pub struct Pass {
    /// The token of each row.
    pub tokens: Vec<u32>,
    /// Its position. Those past the end of the table share its last row.
    pub positions: Vec<usize>,
    /// Its segment, if the stack has segments.
    pub segments: Vec<usize>,
    /// The rows that it attends to, counted from the first row of the cache's first pass.
    pub own: Lists,
    /// The rows of the memory that it attends to, if there is a memory.
    pub memory: Lists,
    /// The rows of this pass whose states are wanted. The last layer skips the others.
    pub read: Vec<usize>,
    /// Noise for training.
    pub dropout: Dropout,
}

/// An encoder's input: tokens that all attend to one another.
#[derive(Clone, Debug, Default)]
pub struct Sequence {
    /// All of them, with the base's opening and closing tokens.
    pub tokens: Vec<u32>,
    /// How many of the last ones are in the second segment.
    pub second: usize,
    /// The places whose states are wanted.
    pub read: Vec<usize>,
}

/// The keys and values of earlier passes. In training, a cache serves one pass.
pub struct Cache {
    memory: Option<Tensor>,
    keys: Vec<Keys>,
}

/// A loaded encoder or decoder.
pub struct Stack {
    tokens: Table,
    token_scale: f32,
    positions: Table,
    first_position: usize,
    segments: Option<Table>,
    markers: Vec<u32>,
    /// What saved adapters add to the markers' embeddings.
    marker_changes: Matrix,
    body: Arc<Body>,
    trainable: Trainable,
}

struct Body {
    /// Each block with its part of the trainable weights. The outer norm's part comes first.
    blocks: Vec<(Block, Range<usize>)>,
    outer_norm: Norm,
    norm_first: bool,
    /// The last self-attention block: past its keys, rows no longer affect one another.
    narrowing: usize,
    /// The trainable changes to the markers' embeddings.
    markers: Range<usize>,
}

/// A pass, with its lists cut down to the rows that are read.
struct Plan {
    pass: Pass,
    own: Lists,
    memory: Lists,
    /// Each row that holds a marker, with that marker's number.
    marked: Vec<(usize, usize)>,
}

impl Stack {
    /// Rows to tag at once: enough to pay for streaming the weights, few enough to stay in the CPU's cache.
    pub const CHUNK_ROWS: usize = 256;

    /// Reads the weights a tensor at a time, merges the loader's adapters and packs the result.
    pub fn load(loader: &Loader, spec: &StackSpec) -> Result<Self> {
        if spec.width == 0 || !spec.width.is_multiple_of(spec.heads) {
            return Err(Error::Unsupported(format!(
                "{} heads do not divide a width of {}",
                spec.heads, spec.width
            )));
        }
        let mut layout = Layout::default();
        let outer_norm = Norm::load(loader, &spec.outer_norm, spec.width, spec.epsilon, &mut layout)?;
        let loaded = spec.blocks.par_iter().with_max_len(1).map(|block| Block::load(loader, spec, block));
        let loaded = loaded.collect::<Result<Vec<_>>>()?;
        let blocks: Vec<_> = loaded.into_iter().map(|(block, part)| (block, layout.append(part))).collect();
        let narrowing = blocks.iter().rposition(|(block, _)| block.attends_to_itself());
        let narrowing = narrowing.ok_or_else(|| Error::Unsupported("it has no layers".into()))?;
        let mut marker_changes = Matrix::zeros(spec.markers.len(), spec.width);
        let is_trained = loader.training_seed.is_some() && !spec.markers.is_empty();
        let markers = if is_trained { layout.push(MARKERS.into(), marker_changes.clone()) } else { 0..0 };
        for adapter in loader.adapters {
            add_scaled(
                &mut marker_changes.data,
                1.0,
                &adapter.get(MARKERS, spec.width)?.unwrap_or_default().data,
            );
        }
        Ok(Self {
            segments: spec
                .segments
                .as_ref()
                .map(|name| loader.checkpoint.table(name, spec.width))
                .transpose()?,
            markers: spec.markers.clone(),
            marker_changes,
            tokens: loader.checkpoint.table(&spec.tokens, spec.width)?,
            token_scale: spec.token_scale,
            positions: loader.checkpoint.table(&spec.positions, spec.width)?,
            first_position: spec.first_position,
            body: Arc::new(Body { blocks, outer_norm, norm_first: spec.norm_first, narrowing, markers }),
            trainable: Trainable::new(layout)?,
        })
    }

    /// Its adapters' weights; none unless it was loaded for training.
    pub fn trainable(&self) -> &Trainable {
        &self.trainable
    }

    /// The number of positions that it tells apart.
    pub fn max_positions(&self) -> usize {
        self.positions.height().saturating_sub(self.first_position)
    }

    /// The number of tokens that it has embeddings for.
    pub fn vocabulary(&self) -> usize {
        self.tokens.height()
    }

    /// The unscaled embeddings of `tokens`, which double as the output layer.
    pub fn embeddings(&self, tokens: &[u32]) -> Result<Matrix> {
        self.tokens.rows(tokens.iter().map(|&token| token as usize))
    }

    /// Projects `memory` once for all passes, and makes room for about `rows` rows.
    pub fn cache(&self, memory: Option<&Tensor>, rows: usize) -> Result<Cache> {
        let values = memory.map(Matrix::from_tensor).transpose()?.unwrap_or_default();
        let keys = self.trainable.with_values(|learnt| {
            self.body
                .blocks
                .iter()
                .map(|(block, part)| block.initial_keys(&values, rows, &learnt[part.clone()]))
                .collect()
        })?;
        Ok(Cache { memory: memory.cloned(), keys })
    }

    /// The wanted states of `sequences`, one after another. With `dropout` they take one pass, as training needs.
    pub fn encode(
        &self,
        sequences: impl IntoIterator<Item = Sequence>,
        dropout: Option<Dropout>,
    ) -> Result<Tensor> {
        let (mut chunks, mut pass, mut sequences) =
            (Vec::new(), Pass::default(), sequences.into_iter().peekable());
        while let Some(Sequence { tokens, second, read }) = sequences.next() {
            let rows = pass.tokens.len()..pass.tokens.len() + tokens.len();
            pass.tokens.extend(tokens);
            pass.positions.extend(0..rows.len());
            pass.segments.extend(rows.clone().map(|row| usize::from(row + second >= rows.end)));
            pass.read.extend(read.iter().map(|place| rows.start + place));
            rows.clone().for_each(|_| pass.own.push(rows.clone()));
            if sequences.peek().is_none() || (dropout.is_none() && rows.end >= Self::CHUNK_ROWS) {
                pass.dropout = dropout.unwrap_or_default();
                chunks.push(self.forward(std::mem::take(&mut pass), &mut self.cache(None, 0)?)?);
            }
        }
        Ok(Tensor::cat(&chunks, 0)?)
    }

    /// The first states of `pass`, and its markers. Each of those is replaced by the token that it is a copy of.
    fn embed(&self, pass: &mut Pass) -> Result<(Matrix, Vec<(usize, usize)>)> {
        let last = self.positions.height().saturating_sub(1);
        let mut x =
            self.positions.rows(pass.positions.iter().map(|at| (at + self.first_position).min(last)))?;
        let mut marked = Vec::new();
        for (row, token) in pass.tokens.iter_mut().enumerate() {
            let marker = (*token as usize).checked_sub(self.vocabulary());
            if let Some(marker) = marker.filter(|&marker| marker < self.markers.len()) {
                *token = self.markers[marker];
                add_scaled(x.row_mut(row), 1.0, self.marker_changes.row(marker));
                marked.push((row, marker));
            }
        }
        add_scaled(&mut x.data, self.token_scale, &self.embeddings(&pass.tokens)?.data);
        if let Some(segments) = &self.segments {
            x.add(&segments.rows(pass.segments.iter().copied())?);
        }
        Ok((x, marked))
    }

    /// The final states of the rows that `pass` reads.
    pub fn forward(&self, mut pass: Pass, cache: &mut Cache) -> Result<Tensor> {
        let (x, marked) = self.embed(&mut pass)?;
        let memory = if cache.memory.is_some() { pass.memory.select(&pass.read) } else { Lists::default() };
        let plan = Plan { own: pass.own.select(&pass.read), memory, pass, marked };
        let (y, outer, traces) =
            self.trainable.with_values(|learnt| self.body.forward(x, &plan, cache, learnt))?;
        let Some(weights) = self.trainable.tracked() else { return Ok(y.into_tensor()?) };

        let (body, trainable) = (self.body.clone(), self.trainable.clone());
        let memory = cache.memory.as_ref().map(Matrix::from_tensor).transpose()?.unwrap_or_default();
        let saved = traces.into_iter().zip(std::mem::take(&mut cache.keys)).collect();
        Ok(record([Some(weights), cache.memory.as_ref()], y, move |gradient| {
            trainable.with_values(|learnt| body.backward(gradient, &plan, (outer, saved), &memory, learnt))
        })?)
    }
}

impl Body {
    fn step<'a>(&self, plan: &'a Plan, index: usize) -> Step<'a> {
        let pass = &plan.pass;
        let (own, memory) =
            if index < self.narrowing { (&pass.own, &pass.memory) } else { (&plan.own, &plan.memory) };
        Step {
            own,
            memory,
            kept: (index == self.narrowing).then_some(&pass.read),
            dropout: pass.dropout.at(index),
        }
    }

    fn forward(
        &self,
        mut x: Matrix,
        plan: &Plan,
        cache: &mut Cache,
        learnt: &[f32],
    ) -> (Matrix, NormTrace, Vec<Trace>) {
        assert_eq!(cache.keys.len(), self.blocks.len(), "the cache is used up or another stack's");
        let (mut outer, mut traces) = (NormTrace::default(), Vec::new());
        for &(row, marker) in plan.marked.iter().filter(|_| !learnt.is_empty()) {
            let change = &learnt[self.markers.start + marker * x.cols..];
            add_scaled(x.row_mut(row), 1.0, change);
        }
        if !self.norm_first {
            outer = self.outer_norm.forward(&mut x, learnt);
        }
        plan.pass.dropout.at(self.blocks.len()).apply(&mut x);
        for (index, ((block, part), keys)) in self.blocks.iter().zip(&mut cache.keys).enumerate() {
            let trace;
            (x, trace) = block.forward(x, keys, &self.step(plan, index), &learnt[part.clone()]);
            if !learnt.is_empty() {
                traces.push(trace);
            }
        }
        if self.norm_first {
            outer = self.outer_norm.forward(&mut x, learnt);
        }
        (x, outer, traces)
    }

    /// The gradients of the trainable weights and of the memory.
    fn backward(
        &self,
        mut gradient: Matrix,
        plan: &Plan,
        (outer, saved): (NormTrace, Vec<(Trace, Keys)>),
        memory: &Matrix,
        learnt: &[f32],
    ) -> [Vec<f32>; 2] {
        let (mut d_learnt, mut d_memory) =
            (vec![0.0; learnt.len()], Matrix::zeros(memory.height(), memory.cols));
        if self.norm_first {
            self.outer_norm.backward(&mut gradient, &outer, learnt, &mut d_learnt);
        }
        for (index, ((block, part), saved)) in self.blocks.iter().zip(saved).enumerate().rev() {
            let weights = (&learnt[part.clone()], &mut d_learnt[part.clone()]);
            gradient =
                block.backward(gradient, saved, &self.step(plan, index), (memory, &mut d_memory), weights);
        }
        if !self.norm_first {
            plan.pass.dropout.at(self.blocks.len()).apply(&mut gradient);
            self.outer_norm.backward(&mut gradient, &outer, learnt, &mut d_learnt);
        }
        for &(row, marker) in &plan.marked {
            add_scaled(&mut d_learnt[self.markers.start + marker * gradient.cols..], 1.0, gradient.row(row));
        }
        [d_learnt, d_memory.data]
    }
}
