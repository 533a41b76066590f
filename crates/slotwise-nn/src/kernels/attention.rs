//! Multi-head attention in which each query lists the rows that it sees. That one form covers unpadded batches,
//! prompt trees and cached keys. A row of `memory` is a key followed by its value.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::Exp;

use super::simd::{add_scaled, dot, vectorized};
use super::{Lists, Matrix};

/// Nearly every checkpoint has heads of this width; a constant lets the compiler unroll their loops.
const USUAL_HEAD: usize = 64;

/// Returns the mixed values, and the weights by query, then key, then head.
pub fn forward(queries: &Matrix, memory: &Matrix, seen: &Lists, heads: usize) -> (Matrix, Vec<f32>) {
    match queries.cols / heads {
        USUAL_HEAD => vectorized!(mix(queries, memory, seen, USUAL_HEAD)),
        head => vectorized!(mix(queries, memory, seen, head)),
    }
}

/// Returns the gradients of the queries and of the memory.
pub fn backward(
    gradient: &Matrix,
    inputs: [&Matrix; 2],
    seen: &Lists,
    weights: &[f32],
    heads: usize,
) -> [Matrix; 2] {
    match gradient.cols / heads {
        USUAL_HEAD => vectorized!(unmix(gradient, inputs, seen, weights, USUAL_HEAD)),
        head => vectorized!(unmix(gradient, inputs, seen, weights, head)),
    }
}

/// Each head's dot product of `vector` with some rows of the memory, from column `offset`.
struct HeadDots<'a> {
    dots: &'a mut [f32],
    vector: &'a [f32],
    memory: &'a Matrix,
    rows: &'a [u32],
    offset: usize,
}

impl SimdOp for HeadDots<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, heads) = (isa.f32(), self.dots.len() / self.rows.len());
        let head = self.vector.len() / heads;
        for (dots, &row) in self.dots.chunks_exact_mut(heads).zip(self.rows) {
            let row = &self.memory.row(row as usize)[self.offset..];
            if head != USUAL_HEAD {
                let pairs = self.vector.chunks_exact(head).zip(row.chunks_exact(head));
                dots.iter_mut().zip(pairs).for_each(|(result, (a, b))| *result = dot(a, b));
                continue;
            }
            // So short a product is mostly its final sum, which `dot` does through memory.
            let pairs = self.vector.as_chunks::<USUAL_HEAD>().0.iter().zip(row.as_chunks::<USUAL_HEAD>().0);
            for (result, (a, b)) in dots.iter_mut().zip(pairs) {
                let mut lanes = ops.zero();
                for (a, b) in a.chunks_exact(ops.len()).zip(b.chunks_exact(ops.len())) {
                    lanes = ops.mul_add(ops.load(a), ops.load(b), lanes);
                }
                *result = ops.sum(lanes);
            }
        }
    }
}

#[inline(always)]
fn add_heads(y: &mut [f32], scales: &[f32], x: &[f32], head: usize) {
    for ((y, &scale), x) in y.chunks_exact_mut(head).zip(scales).zip(x.chunks_exact(head)) {
        add_scaled(y, scale, x);
    }
}

#[inline(always)]
fn mix(queries: &Matrix, memory: &Matrix, seen: &Lists, head: usize) -> (Matrix, Vec<f32>) {
    let (width, heads, scale) = (queries.cols, queries.cols / head, (head as f32).sqrt().recip());
    let mut mixed = Matrix::zeros(queries.height(), width);
    let (mut weights, mut per_head) = (vec![0.0; seen.total() * heads], vec![0.0; heads]);
    for ((query, mixed), (rows, range)) in queries.rows().zip(mixed.rows_mut()).zip(seen.iter()) {
        let weights = &mut weights[range.start * heads..range.end * heads];
        per_head.fill(f32::MIN);
        HeadDots { dots: weights, vector: query, memory, rows, offset: 0 }.dispatch();
        for scores in weights.chunks_exact(heads) {
            per_head
                .iter_mut()
                .zip(scores)
                .for_each(|(top, &score)| *top = if score > *top { score } else { *top });
        }
        for scores in weights.chunks_exact_mut(heads) {
            // The floor keeps weights clear of subnormal numbers, which are slow.
            scores
                .iter_mut()
                .zip(&per_head)
                .for_each(|(score, top)| *score = ((*score - top) * scale).max(-30.0));
        }
        Exp {}.map_mut(weights);
        per_head.fill(0.0);
        weights.chunks_exact(heads).for_each(|weights| add_scaled(&mut per_head, 1.0, weights));
        for (weights, &row) in weights.chunks_exact_mut(heads).zip(rows) {
            weights.iter_mut().zip(&per_head).for_each(|(weight, total)| *weight /= total);
            add_heads(mixed, weights, &memory.row(row as usize)[width..], head);
        }
    }
    (mixed, weights)
}

#[inline(always)]
fn unmix(
    gradient: &Matrix,
    [queries, memory]: [&Matrix; 2],
    seen: &Lists,
    weights: &[f32],
    head: usize,
) -> [Matrix; 2] {
    let (width, heads, scale) = (queries.cols, queries.cols / head, (head as f32).sqrt().recip());
    let mut d_queries = Matrix::zeros(queries.height(), width);
    let mut d_memory = Matrix::zeros(memory.height(), memory.cols);
    let (mut d_scores, mut means) = (Vec::new(), vec![0.0; heads]);
    for (index, (rows, range)) in seen.iter().enumerate() {
        let (gradient, weights) = (gradient.row(index), &weights[range.start * heads..range.end * heads]);
        d_scores.resize(weights.len(), 0.0);
        means.fill(0.0);
        HeadDots { dots: &mut d_scores, vector: gradient, memory, rows, offset: width }.dispatch();
        for (d_weights, weights) in d_scores.chunks_exact(heads).zip(weights.chunks_exact(heads)) {
            means.iter_mut().zip(d_weights).zip(weights).for_each(|((mean, d), weight)| *mean += d * weight);
        }
        for ((d_scores, weights), &row) in
            d_scores.chunks_exact_mut(heads).zip(weights.chunks_exact(heads)).zip(rows)
        {
            for ((d, weight), mean) in d_scores.iter_mut().zip(weights).zip(&means) {
                *d = (*d - mean) * weight * scale;
            }
            let (d_key, d_value) = d_memory.row_mut(row as usize).split_at_mut(width);
            add_heads(d_key, d_scores, queries.row(index), head);
            add_heads(d_value, weights, gradient, head);
            add_heads(d_queries.row_mut(index), d_scores, memory.row(row as usize), head);
        }
    }
    [d_queries, d_memory]
}
