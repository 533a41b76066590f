//! The forward-backward algorithm and Viterbi's.

use candle_core::{Result, Tensor};
use slotwise_nn::{Matrix, record, vectorized};

/// Scores this far below the best count as equally hopeless, which keeps chances clear of underflow.
const FLOOR: f32 = -100.0;

/// Transitions, prepared for any number of sentences.
pub struct Chain {
    tags: usize,
    scores: Matrix,
    /// The exponentials of `scores - top`, by row and by column.
    weights: [Vec<f64>; 2],
    top: f32,
}

/// The sum over all paths through one sentence. Each table has a row for each word.
struct Paths {
    log_total: f64,
    /// The chance of each tag given the words so far.
    before: Vec<f64>,
    /// What multiplies `before` into the chance given all words.
    after: Vec<f64>,
    /// What multiplies the previous word's `before` and a transition's weight into the chance of that transition.
    arriving: Vec<f64>,
}

fn top_of(scores: &[f32]) -> f32 {
    scores.iter().copied().fold(f32::MIN, f32::max)
}

fn weight(score: f32, top: f32) -> f64 {
    f64::from((score - top).max(FLOOR)).exp()
}

/// `sum += Σ shares[i] * rows[i]`, where rows are longer than `sum` by the border.
#[inline(always)]
fn mix(sum: &mut [f64], shares: &[f64], rows: &[f64]) {
    for (share, row) in shares.iter().zip(rows.chunks_exact(sum.len() + 1)) {
        sum.iter_mut().zip(row).for_each(|(sum, x)| *sum += share * x);
    }
}

impl Chain {
    /// Prepares `transitions`.
    pub fn new(transitions: &Tensor) -> Result<Self> {
        let scores = Matrix::from_tensor(transitions)?;
        let top = top_of(&scores.data);
        let weights =
            [&scores, &scores.transposed()].map(|all| all.data.iter().map(|&x| weight(x, top)).collect());
        Ok(Self { tags: scores.cols - 1, scores, weights, top })
    }

    fn border(&self, side: usize) -> &[f64] {
        &self.weights[side][self.tags * (self.tags + 1)..][..self.tags]
    }

    fn score(&self, emissions: &[f32], path: &[usize]) -> f64 {
        let emitted = emissions.chunks_exact(self.tags).zip(path).map(|(row, &tag)| row[tag]);
        emitted.chain(self.moves(path).map(|cell| self.scores.data[cell])).map(f64::from).sum()
    }

    /// The cells of the transitions that `path` takes, with its start and end.
    fn moves(&self, path: &[usize]) -> impl Iterator<Item = usize> {
        let (from, to) =
            ([self.tags].into_iter().chain(path.iter().copied()), path.iter().copied().chain([self.tags]));
        from.zip(to).map(|(from, to)| from * (self.tags + 1) + to)
    }

    fn paths(&self, emissions: &[f32]) -> Paths {
        let (tags, words) = (self.tags, emissions.len() / self.tags);
        let mut log_total = f64::from(self.top) * (words + 1) as f64;
        let (mut before, mut after, mut arriving) =
            (vec![0.0; words * tags], vec![0.0; words * tags], Vec::new());
        before[..tags].copy_from_slice(self.border(0));
        vectorized!({
            for (word, row) in emissions.chunks_exact(tags).enumerate() {
                let (earlier, rest) = before.split_at_mut(word * tags);
                let (here, top) = (&mut rest[..tags], top_of(row));
                mix(here, &earlier[earlier.len().saturating_sub(tags)..], &self.weights[0]);
                arriving.extend(row.iter().map(|&score| weight(score, top)));
                let emitted = &mut arriving[word * tags..];
                let total: f64 = here.iter().zip(&*emitted).map(|(a, b)| a * b).sum();
                for (chance, emitted) in here.iter_mut().zip(emitted) {
                    *emitted /= total;
                    *chance *= *emitted;
                }
                log_total += total.ln() + f64::from(top);
            }
            let last = (words - 1) * tags;
            let total: f64 = before[last..].iter().zip(self.border(1)).map(|(a, b)| a * b).sum();
            log_total += total.ln();
            after[last..].iter_mut().zip(self.border(1)).for_each(|(after, end)| *after = end / total);
            for word in (0..words).rev() {
                let (earlier, here) = after.split_at_mut(word * tags);
                let arriving = &mut arriving[word * tags..][..tags];
                arriving.iter_mut().zip(&*here).for_each(|(arriving, after)| *arriving *= after);
                if word > 0 {
                    mix(&mut earlier[(word - 1) * tags..], arriving, &self.weights[1]);
                }
            }
        });
        Paths { log_total, before, after, arriving }
    }

    /// The best path through a sentence's `emissions`, which have a row of scores for each of its words.
    pub fn viterbi(&self, emissions: &[f32]) -> Vec<usize> {
        let (tags, mut best) = (self.tags, emissions.to_vec());
        let mut reaching = self.scores.row(tags)[..tags].to_vec();
        vectorized!(for here in best.chunks_exact_mut(tags) {
            here.iter_mut().zip(&reaching).for_each(|(score, reaching)| *score += reaching);
            reaching.fill(f32::MIN);
            for (&score, moves) in here.iter().zip(self.scores.rows()) {
                for (top, step) in reaching.iter_mut().zip(moves) {
                    *top = if score + step > *top { score + step } else { *top };
                }
            }
        });
        // Finding the one way back again is cheaper than noting every way forward.
        let mut next = tags;
        let backwards = best.chunks_exact(tags).rev().map(|here| {
            next = argmax(here.iter().zip(self.scores.rows()).map(|(score, moves)| score + moves[next]));
            next
        });
        let mut path = Vec::from_iter(backwards);
        path.reverse();
        path
    }

    /// For each word, the chance over all paths that it has its tag in `path`.
    pub fn chances(&self, emissions: &[f32], path: &[usize]) -> Vec<f32> {
        let Paths { before, after, .. } = self.paths(emissions);
        let cells = path.iter().enumerate().map(|(word, tag)| word * self.tags + tag);
        cells.map(|cell| (before[cell] * after[cell]) as f32).collect()
    }
}

/// The place of the first of the highest scores.
pub(crate) fn argmax(scores: impl Iterator<Item = f32>) -> usize {
    scores.enumerate().fold((0, f32::MIN), |best, next| if next.1 > best.1 { next } else { best }).0
}

/// The negative log-chance of the `gold` paths, summed into one cell. `emissions` has a row for each of their words.
///
/// A `margin` above 0 is added to every wrong tag's score first, which makes it the cost-augmented loss.
pub fn loss(emissions: &Tensor, transitions: &Tensor, gold: &[&[usize]], margin: f32) -> Result<Tensor> {
    let (chain, mut gradient) = (Chain::new(transitions)?, Matrix::from_tensor(emissions)?);
    let (tags, mut total, mut rest) = (chain.tags, 0.0, &mut gradient.data[..]);
    let (mut uses, mut flows) =
        (vec![0.0f32; chain.scores.data.len()], vec![0.0f64; chain.scores.data.len()]);
    for path in gold {
        let rows;
        (rows, rest) = rest.split_at_mut(path.len() * tags);
        total -= chain.score(rows, path);
        for (row, &right) in rows.chunks_exact_mut(tags).zip(*path) {
            (0..tags).filter(|&tag| tag != right).for_each(|tag| row[tag] += margin);
        }
        let Paths { log_total, before, after, arriving } = chain.paths(rows);
        total += log_total;

        rows.iter_mut().zip(before.iter().zip(&after)).for_each(|(cell, (a, b))| *cell = (a * b) as f32);
        for tag in 0..tags {
            uses[tags * (tags + 1) + tag] += rows[tag];
            uses[tag * (tags + 1) + tags] += rows[rows.len() - tags + tag];
        }
        vectorized!(for (from, to) in before.chunks_exact(tags).zip(arriving.chunks_exact(tags).skip(1)) {
            for (share, row) in from.iter().zip(flows.chunks_exact_mut(tags + 1)) {
                row.iter_mut().zip(to).for_each(|(flow, to)| *flow += share * to);
            }
        });
        chain.moves(path).for_each(|cell| uses[cell] -= 1.0);
        rows.chunks_exact_mut(tags).zip(*path).for_each(|(row, &right)| row[right] -= 1.0);
    }
    for ((uses, flow), weight) in uses.iter_mut().zip(flows).zip(&chain.weights[0]) {
        *uses += (flow * weight) as f32;
    }
    record([Some(emissions), Some(transitions)], Matrix { data: vec![total as f32], cols: 1 }, move |outer| {
        // Tiny gradients would turn subnormal further back, which is slow.
        let scaled = |x: f32| if x.abs() < 1e-12 { 0.0 } else { x * outer.data[0] };
        Ok([gradient.data, uses].map(|all| all.into_iter().map(scaled).collect()))
    })
}

#[cfg(test)]
mod tests {
    use slotwise_nn::testing::{gradient_error, random};

    use super::*;

    /// Every path of `words` words, with its score added up term by term.
    fn enumerate(emissions: &Matrix, transitions: &Matrix) -> Vec<(Vec<usize>, f64)> {
        let (words, tags) = (emissions.height(), emissions.cols);
        let scored = (0..tags.pow(words as u32)).map(|code| {
            let path = Vec::from_iter((0..words).map(|word| code / tags.pow(word as u32) % tags));
            let mut score = transitions.row(tags)[path[0]] + transitions.row(path[words - 1])[tags];
            score += (0..words).map(|word| emissions.row(word)[path[word]]).sum::<f32>();
            score += path.windows(2).map(|pair| transitions.row(pair[0])[pair[1]]).sum::<f32>();
            (path, f64::from(score))
        });
        scored.collect()
    }

    #[test]
    fn the_loss_the_best_path_and_its_chances_equal_those_of_enumeration() -> Result<()> {
        for (seed, words, tags, spread, margin) in [
            (1, 1, 3, 4.0, 0.0),
            (2, 5, 3, 4.0, 0.0),
            (3, 4, 5, 4.0, 5.0),
            (4, 6, 2, 900.0, 0.0),
            (5, 3, 1, 1.0, 0.0),
        ] {
            let (mut emissions, mut transitions) =
                (random(seed, words, tags), random(seed + 9, tags + 1, tags + 1));
            emissions.data.iter_mut().for_each(|x| *x *= spread);
            transitions.data.iter_mut().for_each(|x| *x *= 6.0);
            let all = enumerate(&emissions, &transitions);
            let (gold, gold_score) = &all[all.len() / 3];
            let (best, top) = all.iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
            let cost = |path: &[usize]| {
                f64::from(margin) * path.iter().zip(gold).filter(|(a, b)| a != b).count() as f64
            };
            let expected =
                all.iter().map(|(path, score)| (score + cost(path) - top).exp()).sum::<f64>().ln() + top;

            let transitions = transitions.into_tensor()?;
            let twice = Matrix { data: emissions.data.repeat(2), cols: tags }.into_tensor()?;
            let found = loss(&twice, &transitions, &[gold, gold], margin)?.sum_all()?.to_scalar::<f32>()?;
            assert!(
                (f64::from(found) - 2.0 * (expected - gold_score)).abs() < 1e-4 * f64::from(spread),
                "{seed}"
            );

            let chain = Chain::new(&transitions)?;
            assert_eq!(chain.viterbi(&emissions.data), *best);
            for (word, chance) in chain.chances(&emissions.data, best).into_iter().enumerate() {
                let weights = all.iter().map(|(path, score)| (path[word] == best[word], (score - top).exp()));
                let (agreeing, total) =
                    weights.fold((0.0, 0.0), |(a, t), (is, w)| (a + f64::from(is) * w, t + w));
                assert!((f64::from(chance) - agreeing / total).abs() < 1e-4);
            }
        }
        Ok(())
    }

    #[test]
    fn its_gradients_are_those_of_finite_differences() -> Result<()> {
        let (emissions, transitions, gold) =
            (random(1, 6, 3), random(2, 4, 4), [&[0, 2, 1, 1][..], &[2], &[0]]);
        let [fixed_emissions, fixed_transitions] =
            [&emissions, &transitions].map(|x| x.clone().into_tensor().unwrap());
        for margin in [0.0, 2.0] {
            assert!(gradient_error(&emissions, |x| loss(x, &fixed_transitions, &gold, margin))? < 0.01);
            assert!(gradient_error(&transitions, |x| loss(&fixed_emissions, x, &gold, margin))? < 0.01);
        }
        Ok(())
    }
}
