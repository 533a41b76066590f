//! One residual block: `x + last(mix(first(x)))`, with a norm before or after. Self-attention, cross-attention and
//! the feed-forward network differ only in `mix`.

use super::linear::{Linear, LinearSpec};
use super::norm::{Norm, NormTrace};
use super::stack::StackSpec;
use crate::Result;
use crate::kernels::{Activation, Dropout, Lists, Matrix, attention};
use crate::weights::{Layout, Loader};

/// Where a checkpoint keeps one residual block.
#[derive(Clone, Debug)]
pub struct BlockSpec {
    /// Names the block's adapters.
    pub name: String,
    /// The name of its layer normalization.
    pub norm: String,
    /// Makes the queries, or widens the input.
    pub first: LinearSpec,
    /// Makes the update.
    pub last: LinearSpec,
    /// What happens between the two.
    pub kind: BlockKind,
}

/// What a block does between its two linear layers.
#[derive(Clone, Debug)]
pub enum BlockKind {
    /// Attends to the stack's own tokens. The layer makes keys, then values.
    SelfAttention(LinearSpec),
    /// Attends to the output of another stack. The layer makes keys, then values.
    CrossAttention(LinearSpec),
    /// Applies a function to this many hidden values.
    FeedForward(Activation, usize),
}

enum Mix {
    SelfAttention(Linear),
    CrossAttention(Linear),
    FeedForward(Activation),
}

pub(super) struct Block {
    norm: Norm,
    first: Linear,
    mix: Mix,
    last: Linear,
    heads: usize,
    norm_first: bool,
    training: bool,
}

/// The keys and values of an attention block.
#[derive(Default)]
pub(super) struct Keys {
    rows: Matrix,
    low: Matrix,
}

/// What a block needs to know besides its input.
pub(super) struct Step<'a> {
    pub own: &'a Lists,
    pub memory: &'a Lists,
    /// When set, self-attention makes keys for every row and goes on with these alone; the lists are theirs.
    pub kept: Option<&'a [usize]>,
    pub dropout: Dropout,
}

/// What the backward pass needs of the forward pass.
#[derive(Default)]
pub(super) struct Trace {
    norm: NormTrace,
    all_inputs: Option<Matrix>,
    input: Matrix,
    first_low: Matrix,
    first: Matrix,
    weights: Vec<f32>,
    mixed: Matrix,
    last_low: Matrix,
}

impl Block {
    pub fn load(loader: &Loader, stack: &StackSpec, spec: &BlockSpec) -> Result<(Self, Layout)> {
        let (width, mut layout) = (stack.width, Layout::default());
        let norm = Norm::load(loader, &spec.norm, width, stack.epsilon, &mut layout)?;
        let mut linear = |part: &str, source, shape| {
            Linear::load(loader, &format!("{}.{part}", spec.name), source, shape, &mut layout)
        };
        let (mix, hidden) = match &spec.kind {
            BlockKind::SelfAttention(keys) => {
                (Mix::SelfAttention(linear("keys", keys, [2 * width, width])?), width)
            }
            BlockKind::CrossAttention(keys) => {
                (Mix::CrossAttention(linear("keys", keys, [2 * width, width])?), width)
            }
            BlockKind::FeedForward(activation, hidden) => (Mix::FeedForward(*activation), *hidden),
        };
        let (first, last) =
            (linear("first", &spec.first, [hidden, width])?, linear("last", &spec.last, [width, hidden])?);
        let training = loader.training_seed.is_some();
        Ok((
            Self { norm, first, mix, last, heads: stack.heads, norm_first: stack.norm_first, training },
            layout,
        ))
    }

    pub fn attends_to_itself(&self) -> bool {
        matches!(self.mix, Mix::SelfAttention(_))
    }

    /// The keys that are known before the first pass, with room for `rows` of the stack's own.
    pub fn initial_keys(&self, memory: &Matrix, rows: usize, learnt: &[f32]) -> Keys {
        let (rows, low) = match &self.mix {
            Mix::CrossAttention(linear) => linear.forward(memory, learnt),
            Mix::SelfAttention(_) => {
                let cols = 2 * self.last.outputs();
                (Matrix { data: Vec::with_capacity(rows * cols), cols }, Matrix::default())
            }
            Mix::FeedForward(_) => Default::default(),
        };
        Keys { rows, low }
    }

    pub fn forward(&self, mut x: Matrix, keys: &mut Keys, step: &Step, learnt: &[f32]) -> (Matrix, Trace) {
        let mut trace = Trace::default();
        let mut residual = self.norm_first.then(|| x.clone());
        if self.norm_first {
            trace.norm = self.norm.forward(&mut x, learnt);
        }
        if let Mix::SelfAttention(linear) = &self.mix {
            let (rows, low) = linear.forward(&x, learnt);
            keys.rows.data.extend_from_slice(&rows.data);
            keys.low = low;
        }
        if let Some(kept) = step.kept {
            residual = residual.map(|residual| residual.select(kept));
            let selected = x.select(kept);
            trace.all_inputs = Some(std::mem::replace(&mut x, selected));
        }
        (trace.first, trace.first_low) = self.first.forward(&x, learnt);
        (trace.mixed, trace.weights) = match &self.mix {
            Mix::FeedForward(activation) => {
                let mut hidden =
                    if self.training { trace.first.clone() } else { std::mem::take(&mut trace.first) };
                activation.apply(&mut hidden);
                (hidden, Vec::new())
            }
            _ => attention::forward(&trace.first, &keys.rows, self.seen(step), self.heads),
        };
        let mut y;
        (y, trace.last_low) = self.last.forward(&trace.mixed, learnt);
        step.dropout.apply(&mut y);
        y.add(residual.as_ref().unwrap_or(&x));
        if !self.norm_first {
            trace.norm = self.norm.forward(&mut y, learnt);
        }
        trace.input = x;
        (y, trace)
    }

    /// Returns the gradient of the input, and adds that of `memory` to `d_memory`.
    pub fn backward(
        &self,
        mut gradient: Matrix,
        (trace, keys): (Trace, Keys),
        step: &Step,
        (memory, d_memory): (&Matrix, &mut Matrix),
        (learnt, d_learnt): (&[f32], &mut [f32]),
    ) -> Matrix {
        if !self.norm_first {
            self.norm.backward(&mut gradient, &trace.norm, learnt, d_learnt);
        }
        let mut d_update = gradient.clone();
        step.dropout.apply(&mut d_update);
        let d_mixed = self.last.backward(&d_update, &trace.mixed, &trace.last_low, learnt, d_learnt);
        let [d_first, d_keys] = match &self.mix {
            Mix::FeedForward(activation) => [activation.backward(trace.first, &d_mixed), Matrix::default()],
            _ => attention::backward(
                &d_mixed,
                [&trace.first, &keys.rows],
                self.seen(step),
                &trace.weights,
                self.heads,
            ),
        };
        let mut d_x = self.first.backward(&d_first, &trace.input, &trace.first_low, learnt, d_learnt);
        let all_inputs = trace.all_inputs.as_ref().unwrap_or(&trace.input);
        if let Some(kept) = step.kept {
            [d_x, gradient] = [d_x, gradient].map(|part| part.scatter(kept, all_inputs.height()));
        }
        match &self.mix {
            Mix::SelfAttention(linear) => {
                d_x.add(&linear.backward(&d_keys, all_inputs, &keys.low, learnt, d_learnt))
            }
            Mix::CrossAttention(linear) => {
                d_memory.add(&linear.backward(&d_keys, memory, &keys.low, learnt, d_learnt))
            }
            Mix::FeedForward(_) => {}
        }
        if self.norm_first {
            self.norm.backward(&mut d_x, &trace.norm, learnt, d_learnt);
        }
        d_x.add(&gradient);
        d_x
    }

    fn seen<'a>(&self, step: &Step<'a>) -> &'a Lists {
        if self.attends_to_itself() { step.own } else { step.memory }
    }
}
