//! Trains and measures any set of methods on one data set.

mod measure;
mod plots;
mod summary;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use slotwise::{Example, Model, TrainOptions};

use crate::data::DataArgs;
use crate::model::RunArgs;
use crate::train::{MethodArg, TrainArgs};
use measure::{Job, Measurement};

/// Compare methods or saved models on accuracy, decoding work, speed and memory
#[derive(clap::Args)]
#[command(after_help = "Examples:
  slotwise bench
  slotwise bench -m old -m new --test test.jsonl
  slotwise bench --train train.bio --test test.bio --shots 5,10,20 --seeds 3 --methods inverse -o sweep")]
pub struct Args {
    /// What to train, each as METHOD or METHOD:START [default: inverse with each start, and template, unless -m is given]
    #[arg(long, value_delimiter = ',', conflicts_with = "method")]
    methods: Vec<Contender>,
    /// A saved model to measure; may be repeated
    #[arg(short, long, value_name = "DIR")]
    model: Vec<PathBuf>,
    /// Training sets, a run each [default: the bundled example]
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "test")]
    train: Vec<PathBuf>,
    /// The sentences to score and time on [default: the bundled example]
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Train on samples with this many values of each slot, instead of on everything; 0 asks by name alone
    #[arg(long, value_name = "K,K...", value_delimiter = ',')]
    shots: Vec<usize>,
    /// Runs for each training set and number of shots, each with its own seed and sample
    #[arg(long, value_name = "N", default_value = "1")]
    seeds: NonZeroUsize,
    /// Use only this many test sentences, evenly spaced
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// The folder for results and plots; runs that it already holds are not repeated
    #[arg(short, long, value_name = "DIR", default_value = "bench-results")]
    output: PathBuf,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    #[arg(long, hide = true)]
    measure: Option<PathBuf>,
    #[command(flatten)]
    training: TrainArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    data: DataArgs,
}

#[derive(Clone)]
struct Contender {
    name: String,
    method: MethodArg,
    from: Option<String>,
}

impl FromStr for Contender {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let (method, from) =
            name.split_once(':').map_or((name, None), |(method, from)| (method, Some(from.into())));
        Ok(Self { name: name.into(), method: MethodArg::from_str(method, true)?, from })
    }
}

/// One model, measured.
#[derive(Serialize, Deserialize)]
struct Run {
    system: String,
    shots: Option<usize>,
    training_sentences: Option<usize>,
    training_seconds: Option<f64>,
    #[serde(flatten)]
    measurement: Measurement,
}

struct Bench<'a> {
    args: &'a Args,
    test: Vec<Example>,
    runs: Vec<Run>,
}

pub fn run(args: Args) -> Result<()> {
    if let Some(job) = &args.measure {
        return measure::in_this_process(job);
    }
    let read = |path: Option<&PathBuf>, bundled: &str| match path {
        Some(path) => args.data.read(&[path]).map(|dataset| dataset.examples),
        None => {
            Ok(slotwise_data::read_from(Path::new("example.jsonl"), bundled.as_bytes(), &Default::default())?
                .examples)
        }
    };
    let all = read(args.test.as_ref(), slotwise_examples::TEST)?;
    let kept = args.limit.map_or(all.len(), |limit| limit.get().min(all.len()));
    let test = (0..kept).map(|index| all[index * all.len() / kept].clone()).collect();
    let mut bench = Bench { args: &args, test, runs: Vec::new() };
    fs::create_dir_all(args.output.join("runs"))
        .with_context(|| format!("cannot create {}", args.output.display()))?;

    for folder in &args.model {
        let model = Model::load(folder)?;
        bench.add(&folder.display().to_string(), None, &format!("{model:?}"), || Ok((model, None)))?;
    }
    let contenders = args.contenders();
    if !contenders.is_empty() && args.train.is_empty() && args.test.is_some() {
        return Err(crate::usage("--test needs --train, unless only saved models are measured"));
    }
    let paths = if args.train.is_empty() { vec![None] } else { args.train.iter().map(Some).collect() };
    let pools =
        paths.into_iter().map(|path| read(path, slotwise_examples::TRAIN)).collect::<Result<Vec<_>>>()?;
    for Contender { name, method, from } in contenders {
        let training = TrainArgs {
            method: Some(method),
            from: from.or(args.training.from.clone()),
            ..args.training.clone()
        };
        bench.sweep(&name, &pools, &training.options(&args.run)?)?;
    }

    let rows = summary::summarize(&bench.runs);
    let json = serde_json::to_string_pretty(&rows)?;
    fs::write(args.output.join("summary.json"), &json)?;
    plots::draw(&args.output, &bench.runs, &rows)?;
    writeln!(io::stdout(), "{}", if args.json { json } else { summary::table(&rows) })?;
    crate::say(format_args!("results and plots are in {}", args.output.display()));
    Ok(())
}

impl Args {
    fn contenders(&self) -> Vec<Contender> {
        let names: &[&str] = match self.training.method {
            _ if !self.methods.is_empty() => return self.methods.clone(),
            Some(MethodArg::Inverse) => &["inverse"],
            Some(MethodArg::Template) => &["template"],
            None if self.model.is_empty() => {
                &["inverse:accurate", "inverse:fast", "inverse:none", "template"]
            }
            None => &[],
        };
        names.iter().filter_map(|name| name.parse().ok()).collect()
    }
}

impl Bench<'_> {
    fn sweep(&mut self, system: &str, pools: &[Vec<Example>], options: &TrainOptions) -> Result<()> {
        let all_shots = if self.args.shots.is_empty() {
            vec![None]
        } else {
            self.args.shots.iter().copied().map(Some).collect()
        };
        for (shots, pool) in
            all_shots.into_iter().flat_map(|shots| pools.iter().map(move |pool| (shots, pool)))
        {
            for seed in (0..self.args.seeds.get() as u64).map(|offset| options.seed.wrapping_add(offset)) {
                let options = TrainOptions { seed, ..options.clone() };
                let support =
                    shots.map_or_else(|| pool.clone(), |shots| slotwise_data::sample(pool, shots, seed));
                let slots = Vec::from_iter(
                    pool.iter()
                        .flat_map(|example| &example.spans)
                        .map(|span| &span.slot)
                        .collect::<BTreeSet<_>>(),
                );
                self.add(system, shots, &format!("{options:?} {support:?} {slots:?}"), || {
                    if shots == Some(0) {
                        return Ok((options.origin()?.with_slots(&slots)?, None));
                    }
                    let began = Instant::now();
                    let model = slotwise::train(&support, &options)?;
                    Ok((model, Some((support.len(), began.elapsed().as_secs_f64()))))
                })?;
            }
        }
        Ok(())
    }

    /// Makes a model and measures it, unless a run with the very same inputs is saved.
    fn add(
        &mut self,
        system: &str,
        shots: Option<usize>,
        inputs: &str,
        make: impl FnOnce() -> Result<(Model, Option<(usize, f64)>)>,
    ) -> Result<()> {
        // Costs are plotted once for each system.
        let with_costs = self.runs.iter().all(|run| run.system != system);
        let inputs =
            (env!("CARGO_PKG_VERSION"), system, shots, with_costs, inputs, &self.test, &self.args.run);
        let runs = self.args.output.join("runs");
        let path = runs.join(format!("{:.16x}.json", Sha256::digest(format!("{inputs:?}"))));
        // A file that an interruption cut short does not parse, and is made again.
        let run = match fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            Some(run) => run,
            None => {
                let (model, training) = make()?;
                let (training_sentences, training_seconds) = training.unzip();
                let measurement =
                    measure::in_new_process(&model, Job::new(&self.test, &self.args.run, with_costs))?;
                crate::say(format_args!("{system}: F1 {:.1}", 100.0 * measurement.scores.f1));
                let run =
                    Run { system: system.into(), shots, training_sentences, training_seconds, measurement };
                fs::write(&path, serde_json::to_vec(&run)?)
                    .with_context(|| format!("cannot write {}", path.display()))?;
                run
            }
        };
        self.runs.push(run);
        Ok(())
    }
}
