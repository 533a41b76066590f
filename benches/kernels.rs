//! The frozen product at each number type, and the most that this machine's cores can do: `cargo bench`.
//! An element is one multiplication or addition, so Gelem/s reads as Gop/s.
#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use slotwise_nn::{Frozen, Matrix, Precision};

const INPUTS: usize = 768;
const OUTPUTS: usize = 3072;

fn varied(rows: usize, cols: usize) -> Matrix {
    Matrix { data: (0..rows * cols).map(|index| (index as f32).sin()).collect(), cols }
}

fn product(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("product");
    let (weight, bias) = (varied(OUTPUTS, INPUTS), vec![0.0; OUTPUTS]);
    for precision in [Precision::Int8, Precision::F32] {
        let frozen = Frozen::new(&weight, precision);
        for rows in [4, 12, 48, 256] {
            let x = varied(rows, INPUTS);
            group.throughput(Throughput::Elements((2 * rows * INPUTS * OUTPUTS) as u64));
            group.bench_function(BenchmarkId::new(format!("{precision:?}"), rows), |bencher| {
                // Layers call it from inside the pool.
                bencher.iter_custom(|times| {
                    rayon::scope(|_| {
                        let began = std::time::Instant::now();
                        (0..times).for_each(|_| drop(std::hint::black_box(frozen.apply(&x, &bias))));
                        began.elapsed()
                    })
                });
            });
        }
    }
}

fn packing(criterion: &mut Criterion) {
    let weight = varied(OUTPUTS, INPUTS);
    criterion.bench_function("packing", |bencher| bencher.iter(|| Frozen::new(&weight, Precision::Int8)));
}

/// Every core multiplies bytes in registers, with no memory traffic.
#[cfg(target_arch = "x86_64")]
fn peak(criterion: &mut Criterion) {
    use std::arch::x86_64::*;
    use std::hint::black_box;
    const STEPS: usize = 100_000;
    const CHAINS: usize = 24;

    #[target_feature(enable = "avx512f,avx512vnni")]
    fn spin() {
        let (a, b) = black_box((_mm512_set1_epi8(3), _mm512_set1_epi8(5)));
        let mut sums = black_box([_mm512_setzero_si512(); CHAINS]);
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = _mm512_dpbusd_epi32(*sum, a, b);
            }
        }
        black_box(sums.into_iter().reduce(|a, b| _mm512_add_epi32(a, b)));
    }

    if is_x86_feature_detected!("avx512vnni") {
        let mut group = criterion.benchmark_group("peak");
        group.throughput(Throughput::Elements((128 * CHAINS * STEPS * rayon::current_num_threads()) as u64));
        // SAFETY: the CPU has the instructions.
        group.bench_function("Int8", |bencher| bencher.iter(|| rayon::broadcast(|_| unsafe { spin() })));
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn peak(_: &mut Criterion) {}

criterion_group!(benches, peak, product, packing);
criterion_main!(benches);
