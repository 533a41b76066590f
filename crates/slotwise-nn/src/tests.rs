//! The custom ops against the same networks in plain candle ops, and against finite differences.

use std::collections::HashMap;

use candle_core::{D, Device, Tensor, Var};
use candle_nn::ops::{layer_norm_slow, log_softmax, softmax};

use crate::testing::gradient_error;
pub use crate::testing::{random, relative_error};
use crate::*;

type Weights = HashMap<String, Tensor>;

pub fn tensor(matrix: &Matrix) -> Tensor {
    matrix.clone().into_tensor().unwrap()
}

/// Two layers of a decoder with random weights, and a tree of six tokens over a memory of three.
struct Fixture {
    spec: StackSpec,
    weights: Weights,
    checkpoint: Checkpoint,
    memory: Var,
    pass: Pass,
    _folder: tempfile::TempDir,
}

const HIDDEN: usize = 40;

fn fixture(width: usize, norm_first: bool, activation: Activation) -> Result<Fixture> {
    let mut weights = Weights::new();
    let mut add = |name: &str, rows, cols| -> Result<String> {
        let seed = weights.len() as u64;
        let weight = (tensor(&random(seed, rows, cols)) * (2.0 / (cols as f64).sqrt()))?;
        weights
            .insert(format!("{name}.weight"), if cols == 1 { (weight.squeeze(1)? + 1.0)? } else { weight });
        weights.insert(format!("{name}.bias"), tensor(&random(seed + 1, 1, rows)).squeeze(0)?);
        Ok(name.to_owned())
    };
    let mut blocks = Vec::new();
    for index in 0..6 {
        let (name, hidden) = (format!("block{index}"), if index % 3 == 2 { HIDDEN } else { width });
        let norm = add(&format!("{name}.norm"), width, 1)?;
        let mut linear = |part, rows, cols| {
            add(&format!("{name}.{part}"), rows, cols).map(|name| LinearSpec::Rows(vec![name]))
        };
        let kind = match index % 3 {
            0 => BlockKind::SelfAttention(linear("keys", 2 * width, width)?),
            1 => BlockKind::CrossAttention(linear("keys", 2 * width, width)?),
            _ => BlockKind::FeedForward(activation, HIDDEN),
        };
        let (first, last) = (linear("first", hidden, width)?, linear("last", width, hidden)?);
        blocks.push(BlockSpec { name, norm, first, last, kind });
    }
    let spec = StackSpec {
        width,
        heads: 2,
        tokens: add("tokens", 9, width)? + ".weight",
        token_scale: 3.0,
        positions: add("positions", 9, width)? + ".weight",
        first_position: 2,
        segments: None,
        markers: Vec::new(),
        norm_first,
        outer_norm: add("outer", width, 1)?,
        epsilon: 1e-5,
        blocks,
    };
    let (folder, mut checkpoint) = (tempfile::tempdir().unwrap(), Checkpoint::default());
    let path = folder.path().join("model.safetensors");
    candle_core::safetensors::save(&weights, &path)?;
    checkpoint.add_file(&path)?;

    let mut pass = Pass { tokens: vec![2, 0, 5, 7, 5, 8], read: vec![3, 1, 5], ..Pass::default() };
    for ancestors in [&[0][..], &[0, 1], &[0, 1, 2], &[0, 1, 2, 3], &[0, 1, 4], &[0, 1, 4, 5]] {
        pass.positions.push(ancestors.len() - 1);
        pass.own.push(ancestors.iter().copied());
        pass.memory.push(ancestors.len() % 2..3);
    }
    Ok(Fixture {
        spec,
        weights,
        checkpoint,
        memory: Var::from_tensor(&tensor(&random(99, 3, width)))?,
        pass,
        _folder: folder,
    })
}

impl Fixture {
    fn load(&self, adapters: &[Adapter], precision: Precision, training_seed: Option<u64>) -> Result<Stack> {
        Stack::load(&Loader { checkpoint: &self.checkpoint, adapters, precision, training_seed }, &self.spec)
    }

    /// A stack part-way through training: at the start half of the gradients are zero.
    fn trained(&self, precision: Precision) -> Result<Stack> {
        let stack = self.load(&[], precision, Some(1))?;
        stack.trainable().update(|learnt| {
            let noise = random(7, 1, learnt.len()).data;
            learnt.iter_mut().zip(noise).for_each(|(weight, noise)| *weight += noise / 10.0);
        })?;
        Ok(stack)
    }

    fn run(&self, stack: &Stack) -> Result<Tensor> {
        stack.forward(self.pass.clone(), &mut stack.cache(Some(&self.memory), 0)?)
    }

    /// The same network in plain candle ops.
    fn plain(&self, learnt: &HashMap<String, Var>) -> candle_core::Result<Tensor> {
        let (spec, pass) = (&self.spec, &self.pass);
        let part = |name: &str, ending: &str| &self.weights[&format!("{name}.{ending}")];
        let norm = |name: &str, x: &Tensor| {
            let (gain, bias) =
                (part(name, "weight") + learnt[name].get(0)?, part(name, "bias") + learnt[name].get(1)?);
            layer_norm_slow(x, &gain?, &bias?, spec.epsilon)
        };
        let linear = |name: String, x: &Tensor| {
            let low =
                x.matmul(&learnt[&format!("{name}.down")].t()?)?.matmul(&learnt[&format!("{name}.up")])?;
            x.matmul(&part(&name, "weight").t()?)?.broadcast_add(part(&name, "bias"))? + (low * 2.0)?
        };
        let attend = |queries: Tensor, memory: Tensor, seen: &Lists| {
            let mut mask = Matrix { data: vec![-1e9; 6 * memory.dim(0)?], cols: memory.dim(0)? };
            for (mask, (rows, _)) in mask.rows_mut().zip(seen.iter()) {
                rows.iter().for_each(|&row| mask[row as usize] = 0.0);
            }
            let heads = |x: &Tensor| x.reshape((x.dim(0)?, spec.heads, ()))?.transpose(0, 1)?.contiguous();
            let halves = memory.chunk(2, 1)?;
            let scores = (heads(&queries)?.matmul(&heads(&halves[0])?.t()?)?
                / ((spec.width / spec.heads) as f64).sqrt())?;
            softmax(&scores.broadcast_add(&tensor(&mask))?, D::Minus1)?
                .matmul(&heads(&halves[1])?)?
                .transpose(0, 1)?
                .flatten_from(1)
        };
        let rows = |x: &Tensor, rows: Vec<u32>| x.index_select(&Tensor::new(rows, &Device::Cpu)?, 0);

        let positions =
            rows(&self.weights[&spec.positions], pass.positions.iter().map(|&at| at as u32 + 2).collect())?;
        let mut x = ((rows(&self.weights[&spec.tokens], pass.tokens.clone())? * 3.0)? + positions)?;
        x = if spec.norm_first { x } else { norm("outer", &x)? };
        for BlockSpec { name, kind, norm: norm_name, .. } in &spec.blocks {
            let input = if spec.norm_first { norm(norm_name, &x)? } else { x.clone() };
            let first = linear(format!("{name}.first"), &input)?;
            let mixed = match kind {
                BlockKind::SelfAttention(_) => {
                    attend(first, linear(format!("{name}.keys"), &input)?, &pass.own)?
                }
                BlockKind::CrossAttention(_) => {
                    attend(first, linear(format!("{name}.keys"), &self.memory)?, &pass.memory)?
                }
                BlockKind::FeedForward(Activation::Gelu, _) => first.gelu_erf()?,
                BlockKind::FeedForward(Activation::GeluNew, _) => first.gelu()?,
                BlockKind::FeedForward(Activation::Relu, _) => first.relu()?,
            };
            x = (x + linear(format!("{name}.last"), &mixed)?)?;
            x = if spec.norm_first { x } else { norm(norm_name, &x)? };
        }
        x = if spec.norm_first { norm("outer", &x)? } else { x };
        rows(&x, pass.read.iter().map(|&row| row as u32).collect())
    }
}

/// A loss in which every output has its own weight.
fn probe(output: &Tensor) -> Tensor {
    let (rows, cols) = output.dims2().unwrap();
    (output * tensor(&random(3, rows, cols))).unwrap().sum_all().unwrap()
}

#[test]
fn a_stack_and_every_gradient_match_plain_candle() -> Result<()> {
    for (width, norm_first, activation, precision, tolerance) in [
        (128, false, Activation::Gelu, Precision::F32, 1e-3),
        (24, true, Activation::GeluNew, Precision::F32, 1e-3),
        (24, false, Activation::Relu, Precision::F32, 1e-3),
        (128, false, Activation::Gelu, Precision::Int8, 0.15),
    ] {
        let fixture = fixture(width, norm_first, activation)?;
        let stack = fixture.trained(precision)?;
        let (trainable, flat) = (stack.trainable(), stack.trainable().tracked().unwrap());
        let to_var = |(name, matrix)| (name, Var::from_tensor(&tensor(&matrix)).unwrap());
        let learnt: HashMap<_, _> = trainable.split(flat)?.into_iter().map(to_var).collect();
        let (fast, plain) = (fixture.run(&stack)?, fixture.plain(&learnt)?);
        assert!(relative_error(&fast, &plain) < tolerance);

        let (fast, plain) = (probe(&fast).backward()?, probe(&plain).backward()?);
        assert!(
            relative_error(fast.get(&fixture.memory).unwrap(), plain.get(&fixture.memory).unwrap())
                < tolerance
        );
        for (name, gradient) in trainable.split(fast.get(flat).unwrap())? {
            let error = relative_error(&tensor(&gradient), plain.get(&learnt[&name]).unwrap());
            assert!(error < tolerance, "{name} is off by {error}");
        }
    }
    Ok(())
}

#[test]
fn gradients_match_finite_differences_under_dropout() -> Result<()> {
    for norm_first in [false, true] {
        let mut fixture = fixture(24, norm_first, Activation::Gelu)?;
        fixture.pass.dropout = Dropout { rate: 0.2, seed: 4 };
        let stack = fixture.trained(Precision::F32)?;
        let flat = stack.trainable().tracked().unwrap();
        let gradient = probe(&fixture.run(&stack)?).backward()?.get(flat).unwrap().to_vec1::<f32>()?;
        let direction = random(8, 1, gradient.len()).data;
        let moved = |by: f32| -> Result<f32> {
            stack.trainable().update(|learnt| kernels::simd::add_scaled(learnt, by, &direction))?;
            Ok(probe(&fixture.run(&stack)?).to_scalar()?)
        };
        let measured = (moved(1e-3)? - moved(-2e-3)?) / 2e-3;
        let expected = kernels::simd::dot(&gradient, &direction);
        assert!((measured / expected - 1.0).abs() < 0.01, "{measured} against {expected}");
    }
    Ok(())
}

#[test]
fn a_stored_adapter_merges_to_the_network_that_was_trained() -> Result<()> {
    let fixture = fixture(24, false, Activation::Gelu)?;
    let trained = fixture.trained(Precision::F32)?;
    let error = |adapters: &[Adapter]| -> Result<f32> {
        Ok(relative_error(
            &fixture.run(&fixture.load(adapters, Precision::F32, None)?)?,
            &fixture.run(&trained)?,
        ))
    };
    assert!(error(&[])? > 0.1);
    assert!(error(&[Adapter::new(&[trained.trainable()], Storage::F16)?])? < 1e-3);
    assert!(error(&[Adapter::new(&[trained.trainable()], Storage::Int8)?])? < 1e-2);
    Ok(())
}

#[test]
fn passes_of_one_token_equal_one_pass_of_all() -> Result<()> {
    let fixture = fixture(128, false, Activation::Gelu)?;
    let (stack, all) = (fixture.load(&[], Precision::Int8, None)?, &fixture.pass);
    let (mut cache, mut states) = (stack.cache(Some(&fixture.memory.detach()), 0)?, Vec::new());
    for row in 0..6 {
        let (own, memory) = (all.own.select(&[row]), all.memory.select(&[row]));
        let (tokens, positions) = (vec![all.tokens[row]], vec![all.positions[row]]);
        let read = if all.read.contains(&row) { vec![0] } else { vec![] };
        states.push(
            stack.forward(Pass { tokens, positions, own, memory, read, ..Pass::default() }, &mut cache)?,
        );
    }
    let read: Vec<_> = all.read.iter().map(|&row| &states[row]).collect();
    assert_eq!(Tensor::cat(&read, 0)?.to_vec2::<f32>()?, fixture.run(&stack)?.to_vec2::<f32>()?);
    Ok(())
}

#[test]
fn the_pointer_ops_match_plain_candle() -> Result<()> {
    let fixture = fixture(24, false, Activation::Gelu)?;
    let loader = Loader {
        checkpoint: &fixture.checkpoint,
        adapters: &[],
        precision: Precision::F32,
        training_seed: Some(1),
    };
    let weight = random(5, 20, 20);
    let projection = Projection::new(&loader, "pointer", weight.clone(), 4)?;
    let (queries, keys) =
        (Var::from_tensor(&tensor(&random(1, 2, 20)))?, Var::from_tensor(&tensor(&random(2, 4, 20)))?);
    let mut choices = Lists::default();
    choices.push(0..3);
    choices.push(2..4);
    let fast = choose(&projection.forward(&standardize(&queries)?)?, &keys, &choices)?;

    let ones = Tensor::ones(20, queries.dtype(), &Device::Cpu)?;
    let projected =
        layer_norm_slow(&queries, &ones, &ones.zeros_like()?, 1e-5)?.matmul(&tensor(&weight).t()?)?;
    let scores = projected.matmul(&keys.t()?)?;
    let lists = [
        log_softmax(&scores.get(0)?.narrow(0, 0, 3)?, 0)?,
        log_softmax(&scores.get(1)?.narrow(0, 2, 2)?, 0)?,
    ];
    let plain = Tensor::cat(&lists, 0)?.unsqueeze(1)?;
    assert!(relative_error(&fast, &plain) < 1e-4);

    let (fast, plain) = (probe(&fast).backward()?, probe(&plain).backward()?);
    for input in [queries, keys] {
        assert!(relative_error(fast.get(&input).unwrap(), plain.get(&input).unwrap()) < 1e-4);
    }
    Ok(())
}

#[test]
fn picked_log_chances_match_plain_candle() -> Result<()> {
    let (logits, mut columns) = (Var::from_tensor(&tensor(&random(1, 2, 50)))?, Lists::default());
    columns.push([7, 3, 7]);
    columns.push([49]);
    let fast = log_softmax_at(&logits, &columns)?;
    let plain = log_softmax(&logits, 1)?
        .reshape((100, 1))?
        .index_select(&Tensor::new(&[7u32, 3, 7, 99], &Device::Cpu)?, 0)?;
    assert!(relative_error(&fast, &plain) < 1e-5);
    let (fast, plain) = (probe(&fast).backward()?, probe(&plain).backward()?);
    assert!(relative_error(fast.get(&logits).unwrap(), plain.get(&logits).unwrap()) < 1e-4);
    Ok(())
}

#[test]
fn the_small_ops_have_the_gradients_of_finite_differences() -> Result<()> {
    let (x, other, mut lists) = (random(1, 4, 5), tensor(&random(2, 3, 5)), Lists::default());
    [&[0, 2][..], &[], &[2, 2, 3]].iter().for_each(|list| lists.push(list.iter().copied()));
    let errors = [
        gradient_error(&x, |x| means(x, &lists))?,
        gradient_error(&x, |x| dots(x, &other))?,
        gradient_error(&x, |x| dots(&other, x))?,
        gradient_error(&x, |x| unit_rows(&means(x, &lists)?))?,
        gradient_error(&x, |x| Dropout { rate: 0.3, seed: 1 }.forward(x))?,
    ];
    assert!(errors.iter().all(|&error| error < 0.01), "{errors:?}");
    Ok(())
}
