//! A GRU or an LSTM over a batch of sequences, as one op with its own backward pass.
//!
//! The inputs' share of the gates is computed beforehand, in one large product. Sequences are sorted by length, so
//! each step works on those that still run, and nothing is padded.

use std::ops::Range;

use candle_core::{Result, Tensor};
use rten_simd::SimdUnaryOp;
use rten_vecmath::{Sigmoid, Tanh};
use serde::{Deserialize, Serialize};
use slotwise_nn::simd::add_scaled;
use slotwise_nn::{Frozen, Matrix, Precision, add_product, record, vectorized};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cell {
    /// Gates: reset, keep, candidate. The reset comes before the candidate's product, as in Cho et al. (2014).
    Gru,
    /// Gates: input, forget, output, candidate.
    Lstm,
}

impl Cell {
    pub fn gates(self) -> usize {
        self.stages(1).last().map_or(0, |stage| stage.end)
    }

    /// The gate values of each product within a step.
    fn stages(self, hidden: usize) -> Vec<Range<usize>> {
        match self {
            Self::Gru => vec![0..2 * hidden, 2 * hidden..3 * hidden],
            Self::Lstm => std::iter::once(0..4 * hidden).collect(),
        }
    }
}

/// The order in which one direction visits the rows of some sequences.
#[derive(Clone)]
pub struct Steps {
    rows: Vec<usize>,
    /// Each step's part of `rows`.
    steps: Vec<Range<usize>>,
}

impl Steps {
    /// For sequences of these `lengths`, whose rows lie one after another.
    pub fn new(lengths: &[usize], backwards: bool) -> Self {
        let starts = lengths.iter().scan(0, |at, length| Some(std::mem::replace(at, *at + length)));
        let mut sequences = Vec::from_iter(starts.zip(lengths));
        sequences.sort_by_key(|&(_, &length)| std::cmp::Reverse(length));
        let (mut rows, mut steps) = (Vec::new(), Vec::new());
        for step in 0..lengths.iter().copied().max().unwrap_or(0) {
            let (first, running) = (rows.len(), sequences.iter().take_while(|&&(_, &length)| step < length));
            rows.extend(
                running.map(|&(start, &length)| start + if backwards { length - 1 - step } else { step }),
            );
            steps.push(first..rows.len());
        }
        Self { rows, steps }
    }
}

/// Recurrent weights, packed for the products of a step.
pub struct Packed {
    cell: Cell,
    hidden: usize,
    stages: Vec<(Range<usize>, Frozen)>,
    zeros: Vec<f32>,
}

/// What the backward pass needs, with rows in the order of the steps.
struct Trace {
    gates: Matrix,
    /// The previous state, then the GRU's reset state or the LSTM's previous memory.
    previous: [Matrix; 2],
    /// The GRU's candidate, or the tanh of the LSTM's memory.
    squashed: Matrix,
}

fn split<const N: usize>(row: &[f32], hidden: usize) -> [&[f32]; N] {
    std::array::from_fn(|gate| &row[gate * hidden..][..hidden])
}

fn split_mut<const N: usize>(row: &mut [f32], hidden: usize) -> [&mut [f32]; N] {
    let mut gates = row.chunks_exact_mut(hidden);
    std::array::from_fn(|_| gates.next().expect("a row holds every gate"))
}

impl Packed {
    /// `weights` has a row for each gate value. Packed `transposed`, it takes gradients back a step.
    pub fn new(cell: Cell, weights: &Matrix, precision: Precision, transposed: bool) -> Self {
        let stages = cell.stages(weights.cols).into_iter().map(|stage| {
            let part = weights.select(&Vec::from_iter(stage.clone()));
            (stage, Frozen::new(&if transposed { part.transposed() } else { part }, precision))
        });
        Self { cell, hidden: weights.cols, stages: stages.collect(), zeros: vec![0.0; weights.height()] }
    }

    /// The gates of `stage`: the product with `state`, plus the inputs' share, through their activations.
    fn open(&self, stage: usize, state: &Matrix, inputs: &[f32], rows: &[usize]) -> Matrix {
        let ((columns, weights), width) = (&self.stages[stage], self.zeros.len());
        let mut gates = weights.apply(state, &self.zeros[columns.clone()]);
        vectorized!(for (gates, row) in gates.rows_mut().zip(rows) {
            add_scaled(gates, 1.0, &inputs[row * width + columns.start..]);
        });
        // The last gate is the candidate.
        let sigmoids = columns.end.min(width - self.hidden) - columns.start;
        for row in gates.rows_mut() {
            let (switches, candidate) = row.split_at_mut(sigmoids);
            Sigmoid {}.map_mut(switches);
            Tanh {}.map_mut(candidate);
        }
        gates
    }

    fn run(&self, inputs: &[f32], order: &Steps, mut trace: Option<&mut Trace>) -> Matrix {
        let hidden = self.hidden;
        let mut outputs = Matrix::zeros(order.rows.len(), hidden);
        let [mut state, mut memory] = [(); 2].map(|()| Matrix::zeros(order.steps[0].len(), hidden));
        for rows in order.steps.iter().map(|step| &order.rows[step.clone()]) {
            [&mut state, &mut memory].iter_mut().for_each(|all| all.data.truncate(rows.len() * hidden));
            let gates = self.open(0, &state, inputs, rows);
            if self.cell == Cell::Gru {
                vectorized!(for ((reset, state), gates) in
                    memory.rows_mut().zip(state.rows()).zip(gates.rows())
                {
                    reset
                        .iter_mut()
                        .zip(state)
                        .zip(gates)
                        .for_each(|((reset, state), gate)| *reset = gate * state);
                });
            }
            if let Some(Trace { previous, .. }) = &mut trace {
                previous.iter_mut().zip([&state, &memory]).for_each(|(all, now)| all.data.extend(&now.data));
            }
            let candidates = match self.cell {
                Cell::Gru => self.finish_gru(&gates, &mut state, self.open(1, &memory, inputs, rows)),
                Cell::Lstm => self.finish_lstm(&gates, &mut state, &mut memory),
            };
            state.rows().zip(rows).for_each(|(state, &row)| outputs.row_mut(row).copy_from_slice(state));
            if let Some(trace) = &mut trace {
                trace.gates.data.extend(gates.data);
                trace.squashed.data.extend(candidates.data);
            }
        }
        outputs
    }

    fn finish_gru(&self, gates: &Matrix, state: &mut Matrix, candidates: Matrix) -> Matrix {
        vectorized!(for ((state, gates), candidate) in
            state.rows_mut().zip(gates.rows()).zip(candidates.rows())
        {
            for ((state, keep), candidate) in state.iter_mut().zip(&gates[self.hidden..]).zip(candidate) {
                *state = candidate + keep * (*state - candidate);
            }
        });
        candidates
    }

    fn finish_lstm(&self, gates: &Matrix, state: &mut Matrix, memory: &mut Matrix) -> Matrix {
        vectorized!(for (memory, gates) in memory.rows_mut().zip(gates.rows()) {
            let [input, forget, _, candidate] = split(gates, self.hidden);
            for (((memory, input), forget), candidate) in
                memory.iter_mut().zip(input).zip(forget).zip(candidate)
            {
                *memory = forget * *memory + input * candidate;
            }
        });
        let mut squashed = memory.clone();
        Tanh {}.map_mut(&mut squashed.data);
        vectorized!(
            for ((state, gates), squashed) in state.rows_mut().zip(gates.rows()).zip(squashed.rows()) {
                for ((state, output), squashed) in
                    state.iter_mut().zip(&gates[2 * self.hidden..]).zip(squashed)
                {
                    *state = output * squashed;
                }
            }
        );
        squashed
    }

    /// The state at each row of `inputs`, without a graph.
    pub fn forward(&self, inputs: &Tensor, order: &Steps) -> Result<Tensor> {
        slotwise_nn::with_values(inputs, |inputs| self.run(inputs, order, None))?.into_tensor()
    }

    fn back(&self, stage: usize, d_gates: &Matrix) -> Matrix {
        self.stages[stage].1.apply(d_gates, &self.zeros[..self.hidden])
    }

    /// Turns the gradient of the states after the step at `first` into that of those before it.
    /// Returns the gradient of each stage's gates.
    fn back_gru(&self, trace: &Trace, first: usize, d_state: &mut Matrix) -> Vec<Matrix> {
        let (hidden, rows) = (self.hidden, d_state.height());
        let (mut d_gates, mut d_candidates) = (Matrix::zeros(rows, 2 * hidden), Matrix::zeros(rows, hidden));
        vectorized!(for row in 0..rows {
            let [keep, previous, candidate] = [
                &trace.gates.row(first + row)[hidden..],
                trace.previous[0].row(first + row),
                trace.squashed.row(first + row),
            ]
            .map(|all| &all[..hidden]);
            let [d_state, d_keep, d_candidate] =
                [d_state.row_mut(row), &mut d_gates.row_mut(row)[hidden..], d_candidates.row_mut(row)]
                    .map(|all| &mut all[..hidden]);
            for i in 0..hidden {
                d_candidate[i] = d_state[i] * (1.0 - keep[i]) * (1.0 - candidate[i] * candidate[i]);
                d_keep[i] = d_state[i] * (previous[i] - candidate[i]) * keep[i] * (1.0 - keep[i]);
                d_state[i] *= keep[i];
            }
        });
        let d_reset_states = self.back(1, &d_candidates);
        vectorized!(for row in 0..rows {
            let [reset, previous, d_product] =
                [trace.gates.row(first + row), trace.previous[0].row(first + row), d_reset_states.row(row)]
                    .map(|all| &all[..hidden]);
            let [d_state, d_reset] =
                [d_state.row_mut(row), d_gates.row_mut(row)].map(|all| &mut all[..hidden]);
            for i in 0..hidden {
                d_reset[i] = d_product[i] * previous[i] * reset[i] * (1.0 - reset[i]);
                d_state[i] += d_product[i] * reset[i];
            }
        });
        d_state.add(&self.back(0, &d_gates));
        vec![d_gates, d_candidates]
    }

    /// As [`back_gru`](Self::back_gru), with the memory's gradient beside the state's.
    fn back_lstm(
        &self,
        trace: &Trace,
        first: usize,
        d_state: &mut Matrix,
        d_memory: &mut Matrix,
    ) -> Vec<Matrix> {
        let (hidden, rows) = (self.hidden, d_state.height());
        let mut d_gates = Matrix::zeros(rows, 4 * hidden);
        vectorized!(for row in 0..rows {
            let [input, forget, output, candidate] = split(trace.gates.row(first + row), hidden);
            let [previous, squashed, d_state] =
                [trace.previous[1].row(first + row), trace.squashed.row(first + row), d_state.row(row)]
                    .map(|all| &all[..hidden]);
            let [d_input, d_forget, d_output, d_candidate] = split_mut(d_gates.row_mut(row), hidden);
            let d_memory = &mut d_memory.row_mut(row)[..hidden];
            for i in 0..hidden {
                let d = d_memory[i] + d_state[i] * output[i] * (1.0 - squashed[i] * squashed[i]);
                d_input[i] = d * candidate[i] * input[i] * (1.0 - input[i]);
                d_forget[i] = d * previous[i] * forget[i] * (1.0 - forget[i]);
                d_output[i] = d_state[i] * squashed[i] * output[i] * (1.0 - output[i]);
                d_candidate[i] = d * input[i] * (1.0 - candidate[i] * candidate[i]);
                d_memory[i] = d * forget[i];
            }
        });
        *d_state = self.back(0, &d_gates);
        vec![d_gates]
    }

    /// The gradients of the inputs and of the weights. `self` is packed transposed.
    fn backward(&self, gradient: &Matrix, trace: &Trace, order: &Steps) -> [Vec<f32>; 2] {
        let (hidden, total) = (self.hidden, order.rows.len());
        let mut d_inputs = Matrix::zeros(total, self.zeros.len());
        let mut d_stages =
            Vec::from_iter(self.stages.iter().map(|(columns, _)| Matrix::zeros(total, columns.len())));
        let [mut d_state, mut d_memory] = [(); 2].map(|()| Matrix::zeros(0, hidden));
        for step in order.steps.iter().rev() {
            let rows = &order.rows[step.clone()];
            [&mut d_state, &mut d_memory]
                .iter_mut()
                .for_each(|all| all.data.resize(rows.len() * hidden, 0.0));
            d_state.add(&gradient.select(rows));
            let d_gates = match self.cell {
                Cell::Gru => self.back_gru(trace, step.start, &mut d_state),
                Cell::Lstm => self.back_lstm(trace, step.start, &mut d_state, &mut d_memory),
            };
            for ((d_gates, all), (columns, _)) in d_gates.iter().zip(&mut d_stages).zip(&self.stages) {
                all.data[step.start * d_gates.cols..step.end * d_gates.cols].copy_from_slice(&d_gates.data);
                for (d_gates, &row) in d_gates.rows().zip(rows) {
                    d_inputs.row_mut(row)[columns.clone()].copy_from_slice(d_gates);
                }
            }
        }
        let mut d_weights = vec![0.0; self.zeros.len() * hidden];
        for ((d_gates, (columns, _)), read) in d_stages.iter().zip(&self.stages).zip(&trace.previous) {
            add_product(
                &mut d_weights[columns.start * hidden..columns.end * hidden],
                1.0,
                d_gates.view().t(),
                read.view(),
            );
        }
        [d_inputs.data, d_weights]
    }
}

/// The state at each row of `inputs`, as a node of the graph. The weights are packed afresh, since every step of
/// training changes them; that is repaid within a few words.
pub fn recur(
    cell: Cell,
    inputs: &Tensor,
    weights: &Tensor,
    order: &Steps,
    precision: Precision,
) -> Result<Tensor> {
    let values = Matrix::from_tensor(weights)?;
    let (packed, hidden) = (Packed::new(cell, &values, precision, false), values.cols);
    let room = |cols| Matrix { data: Vec::with_capacity(order.rows.len() * cols), cols };
    let mut trace = Trace {
        gates: room(packed.stages[0].0.len()),
        previous: [room(hidden), room(hidden)],
        squashed: room(hidden),
    };
    let (outputs, order) = (
        slotwise_nn::with_values(inputs, |inputs| packed.run(inputs, order, Some(&mut trace)))?,
        order.clone(),
    );
    record([Some(inputs), Some(weights)], outputs, move |gradient| {
        Ok(Packed::new(cell, &values, precision, true).backward(&gradient, &trace, &order))
    })
}

#[cfg(test)]
mod tests {
    use slotwise_nn::simd::dot;
    use slotwise_nn::testing::{gradient_error, random, relative_error};

    use super::*;

    const HIDDEN: usize = 4;
    const LENGTHS: [usize; 3] = [2, 4, 1];

    /// The textbook equations, a sequence and a number at a time.
    fn plain(cell: Cell, inputs: &Matrix, weights: &Matrix, backwards: bool) -> Matrix {
        let (mut outputs, mut start) = (Matrix::zeros(inputs.height(), HIDDEN), 0);
        for length in LENGTHS {
            let (mut h, mut c) = ([0.0; HIDDEN], [0.0; HIDDEN]);
            for row in (0..length).map(|step| start + if backwards { length - 1 - step } else { step }) {
                let sum = |gate: usize, i: usize, h: &[f32]| {
                    inputs.row(row)[gate * HIDDEN + i] + dot(weights.row(gate * HIDDEN + i), h)
                };
                let switch = |gate, i| 1.0 / (1.0 + (-sum(gate, i, &h)).exp());
                if cell == Cell::Gru {
                    let reset: [f32; HIDDEN] = std::array::from_fn(|i| switch(0, i) * h[i]);
                    h = std::array::from_fn(|i| {
                        switch(1, i) * h[i] + (1.0 - switch(1, i)) * sum(2, i, &reset).tanh()
                    });
                } else {
                    c = std::array::from_fn(|i| switch(1, i) * c[i] + switch(0, i) * sum(3, i, &h).tanh());
                    h = std::array::from_fn(|i| switch(2, i) * c[i].tanh());
                }
                outputs.row_mut(row).copy_from_slice(&h);
            }
            start += length;
        }
        outputs
    }

    #[test]
    fn both_cells_match_the_equations_and_finite_differences() -> Result<()> {
        for (cell, backwards) in
            [(Cell::Gru, false), (Cell::Gru, true), (Cell::Lstm, false), (Cell::Lstm, true)]
        {
            let (mut inputs, mut weights) =
                (random(1, 7, cell.gates() * HIDDEN), random(2, cell.gates() * HIDDEN, HIDDEN));
            inputs.data.iter_mut().chain(&mut weights.data).for_each(|x| *x *= 3.0);
            let (x, w, order) = (
                inputs.clone().into_tensor()?,
                weights.clone().into_tensor()?,
                Steps::new(&LENGTHS, backwards),
            );
            let expected = plain(cell, &inputs, &weights, backwards).into_tensor()?;
            for (precision, tolerance) in [(Precision::F32, 1e-5), (Precision::Int8, 0.02)] {
                assert!(relative_error(&recur(cell, &x, &w, &order, precision)?, &expected) < tolerance);
                let packed = Packed::new(cell, &weights, precision, false);
                assert!(relative_error(&packed.forward(&x, &order)?, &expected) < tolerance);
            }
            assert!(gradient_error(&inputs, |x| recur(cell, x, &w, &order, Precision::F32))? < 0.005);
            assert!(gradient_error(&weights, |w| recur(cell, &x, w, &order, Precision::F32))? < 0.005);
        }
        Ok(())
    }
}
