//! Measures one model in a process of its own, so that load time and peak memory are its alone.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use slotwise::{Counts, Example, Model, Precision, Report, TagOptions, Tagger};

use crate::model::RunArgs;

/// Sentences that are timed one at a time, unless the seconds run out first.
const TIMED_ALONE: usize = 200;
const SECONDS_ALONE: u64 = 10;
/// Sentences that are tagged with each number of slots.
const TIMED_BY_SLOTS: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct Job {
    test: Vec<Example>,
    rounds: Option<usize>,
    min_score: f32,
    precision: Precision,
    with_costs: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Scores {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    pub sentences_per_second: f64,
}

/// The mean cost of a sentence at one length or number of slots.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cost {
    pub at: usize,
    pub tokens: f64,
    pub milliseconds: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub sentences: usize,
    #[serde(flatten)]
    pub scores: Scores,
    /// The same with later rounds turned off, if there are any.
    pub first_round: Option<Scores>,
    #[serde(flatten)]
    pub counts: Counts,
    pub median_ms: f64,
    pub p99_ms: f64,
    pub load_seconds: f64,
    /// Known on Linux only.
    pub peak_mb: Option<f64>,
    pub by_words: Vec<Cost>,
    pub by_slots: Vec<Cost>,
}

impl Job {
    pub fn new(test: &[Example], run: &RunArgs, with_costs: bool) -> Self {
        let TagOptions { rounds, min_score, precision, .. } = run.options();
        Self { test: test.to_vec(), rounds, min_score, precision, with_costs }
    }
}

pub fn in_new_process(model: &Model, job: Job) -> Result<Measurement> {
    let folder = tempfile::tempdir()?;
    model.save(folder.path().join("model"))?;
    fs::write(folder.path().join("job.json"), serde_json::to_vec(&job)?)?;
    let mut command = Command::new(std::env::current_exe()?);
    let output = command.args(["bench", "--measure"]).arg(folder.path()).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "measuring failed ({})", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

pub fn in_this_process(folder: &Path) -> Result<()> {
    let Job { test, rounds, min_score, precision, with_costs } =
        serde_json::from_slice(&fs::read(folder.join("job.json"))?)?;
    let options = TagOptions { rounds, min_score, precision, ..TagOptions::default() };
    let began = Instant::now();
    let model = Model::load(folder.join("model"))?;
    let tagger = Tagger::new(&model, &options)?;
    let load_seconds = began.elapsed().as_secs_f64();
    let (scores, counts) = (score(&tagger, &test)?, tagger.counts());

    let spaced = |count: usize| {
        Vec::from_iter(test.iter().step_by(test.len().div_ceil(count)).map(|example| &*example.text))
    };
    let began = Instant::now();
    let alone = spaced(TIMED_ALONE)
        .into_iter()
        .take_while(|_| began.elapsed().as_secs() < SECONDS_ALONE)
        .map(|text| cost(&tagger, &[text], text.split_whitespace().count()));
    let mut alone = alone.collect::<Result<Vec<_>>>()?;
    alone.sort_by(|a, b| a.milliseconds.total_cmp(&b.milliseconds));
    let [median_ms, p99_ms] =
        [50, 99].map(|percent| alone[(alone.len() * percent).div_ceil(100) - 1].milliseconds);
    let peak_mb = peak_mb();
    drop(tagger);

    let has_later_rounds = model.rounds().is_some_and(|own| rounds.unwrap_or(own) > 1);
    let one_round = TagOptions { rounds: Some(1), ..options.clone() };
    let first_round =
        has_later_rounds.then(|| score(&Tagger::new(&model, &one_round)?, &test)).transpose()?;

    let slots = Vec::from_iter(model.slots());
    let mut slot_counts = Vec::from_iter(
        (0..5)
            .map(|step| 1 + step * (slots.len() - 1) / 4)
            .filter(|_| with_costs && model.method().asks_by_name()),
    );
    slot_counts.dedup();
    let by_slots = slot_counts.into_iter().map(|count| {
        cost(
            &Tagger::new(&model.clone().with_slots(&slots[..count])?, &options)?,
            &spaced(TIMED_BY_SLOTS),
            count,
        )
    });
    let (sentences, by_words, by_slots) = (test.len(), means(alone), by_slots.collect::<Result<_>>()?);
    let measurement = Measurement {
        sentences,
        scores,
        first_round,
        counts,
        median_ms,
        p99_ms,
        load_seconds,
        peak_mb,
        by_words,
        by_slots,
    };
    Ok(serde_json::to_writer(std::io::stdout(), &measurement)?)
}

fn score(tagger: &Tagger, test: &[Example]) -> Result<Scores> {
    let began = Instant::now();
    let Report { precision, recall, f1, .. } = tagger.evaluate(test)?;
    Ok(Scores {
        precision,
        recall,
        f1,
        sentences_per_second: test.len() as f64 / began.elapsed().as_secs_f64(),
    })
}

fn cost(tagger: &Tagger, texts: &[&str], at: usize) -> Result<Cost> {
    let (before, began, count) = (tagger.counts().tokens, Instant::now(), texts.len() as f64);
    tagger.tag_many(texts)?;
    let milliseconds = 1e3 * began.elapsed().as_secs_f64() / count;
    Ok(Cost { at, tokens: (tagger.counts().tokens - before) as f64 / count, milliseconds })
}

fn means(costs: Vec<Cost>) -> Vec<Cost> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    costs.into_iter().for_each(|cost| groups.entry(cost.at).or_default().push(cost));
    let mean = |(at, group): (usize, Vec<Cost>)| {
        let of = |field: fn(&Cost) -> f64| group.iter().map(field).sum::<f64>() / group.len() as f64;
        Cost { at, tokens: of(|cost| cost.tokens), milliseconds: of(|cost| cost.milliseconds) }
    };
    groups.into_iter().map(mean).collect()
}

fn peak_mb() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}
