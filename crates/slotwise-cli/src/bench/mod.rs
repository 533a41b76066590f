//! Trains and measures any set of methods on one data set.

mod episodes;
mod folds;
mod measure;
mod plots;
mod saved;
mod summary;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use slotwise::{Example, Method, Model, TrainOptions};

use crate::data::DataArgs;
use crate::model::RunArgs;
use crate::train::TrainArgs;
use episodes::Contest;
use measure::{Job, Measurement};
use saved::Saved;

/// Compare methods or saved models on accuracy, decoding work, speed and memory
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("folded").conflicts_with_all(["model", "train", "test", "seeds"]))]
#[command(after_help = "Examples:
  slotwise bench
  slotwise bench -m old -m new --test test.jsonl
  slotwise bench --train train.bio --test test.bio --shots 5,10,20 --seeds 3 --methods inverse -o sweep
  slotwise bench --episodes snips/1-shot snips/5-shot --methods inverse,ltapnet --limit 20
  slotwise bench --domains news.conll tweets.conll wiki.conll --shots 1,5 --methods ltapnet")]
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
    /// Folders of episode files, a domain each; every fold learns from the other domains of the first folder
    #[arg(long, value_name = "DIR", num_args = 1.., group = "folded", conflicts_with = "shots")]
    episodes: Vec<PathBuf>,
    /// Corpora to draw episodes from; every fold tests on one, and learns from the others
    #[arg(long, value_name = "CORPUS", num_args = 2.., group = "folded", requires = "shots")]
    domains: Vec<PathBuf>,
    /// Run only these folds, counted from 1
    #[arg(long, value_name = "N,N...", value_delimiter = ',', requires = "folded")]
    folds: Vec<NonZeroUsize>,
    /// Score each fold on its validation domain, to choose settings
    #[arg(long, requires = "episodes")]
    validate: bool,
    /// Train on samples with this many values of each slot, instead of on everything; 0 asks by name alone
    #[arg(long, value_name = "K,K...", value_delimiter = ',')]
    shots: Vec<usize>,
    /// Runs for each training set and number of shots, each with its own seed and sample
    #[arg(long, value_name = "N", default_value = "1")]
    seeds: NonZeroUsize,
    /// Use only this many test sentences, evenly spaced, or the first so many episodes of each domain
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
    method: Method,
    from: Option<String>,
}

impl FromStr for Contender {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let (method, from) =
            name.split_once(':').map_or((name, None), |(method, from)| (method, Some(from.into())));
        Ok(Self { name: name.into(), method: Method::parse(method).map_err(|e| e.to_string())?, from })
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
    saved: Saved,
    runs: Vec<Run>,
}

pub fn run(args: Args) -> Result<()> {
    if let Some(job) = &args.measure {
        return measure::in_this_process(job);
    }
    if args.episodes.is_empty() && args.domains.is_empty() {
        on_a_test_set(&args)
    } else {
        on_episodes(&args)
    }
}

fn on_episodes(args: &Args) -> Result<()> {
    if args.shots.contains(&0) {
        return Err(crate::usage("an episode needs at least one shot"));
    }
    let limit = args.limit.map(NonZeroUsize::get);
    let all = if args.domains.is_empty() {
        folds::from_files(&args.episodes, args.validate, limit)?
    } else {
        folds::drawn((&args.domains, &args.data), &args.shots, limit, args.training.seed)?
    };
    if args.folds.iter().any(|fold| fold.get() > all.len()) {
        return Err(crate::usage(&format!("there are only {} folds", all.len())));
    }
    let is_wanted = |number| args.folds.is_empty() || args.folds.iter().any(|fold| fold.get() == number);
    let folds = Vec::from_iter((1..).zip(all).filter(|(number, _)| is_wanted(*number)).map(|(_, fold)| fold));
    let (saved, mut rows) = (Saved::open(&args.output)?, Vec::new());
    for contender in args.contenders(&["inverse"]) {
        let options = args.options(&contender)?;
        rows.extend(
            Contest { system: &contender.name, options, run: &args.run, saved: &saved }.rows(&folds)?,
        );
    }
    args.print(&rows, episodes::table(&rows))
}

fn on_a_test_set(args: &Args) -> Result<()> {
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
    let mut bench = Bench { args, test, saved: Saved::open(&args.output)?, runs: Vec::new() };

    for folder in &args.model {
        let model = Model::load(folder)?;
        bench.add(&folder.display().to_string(), None, &format!("{model:?}"), || Ok((model, None)))?;
    }
    let contenders = args.contenders(&["inverse:accurate", "inverse:fast", "inverse:none", "template"]);
    if !contenders.is_empty() && args.train.is_empty() && args.test.is_some() {
        return Err(crate::usage("--test needs --train, unless only saved models are measured"));
    }
    let paths = if args.train.is_empty() { vec![None] } else { args.train.iter().map(Some).collect() };
    let pools =
        paths.into_iter().map(|path| read(path, slotwise_examples::TRAIN)).collect::<Result<Vec<_>>>()?;
    for contender in contenders {
        bench.sweep(&contender.name, &pools, &args.options(&contender)?)?;
    }
    let rows = summary::summarize(&bench.runs);
    plots::draw(&args.output, &bench.runs, &rows)?;
    args.print(&rows, summary::table(&rows))
}

impl Args {
    fn contenders(&self, default: &[&str]) -> Vec<Contender> {
        match self.training.method {
            _ if !self.methods.is_empty() => self.methods.clone(),
            Some(method) => vec![Contender { name: method.name().into(), method, from: None }],
            None if self.model.is_empty() => default.iter().filter_map(|name| name.parse().ok()).collect(),
            None => Vec::new(),
        }
    }

    fn options(&self, Contender { method, from, .. }: &Contender) -> Result<TrainOptions> {
        let from = from.clone().or(self.training.from.clone());
        TrainArgs { method: Some(*method), from, ..self.training.clone() }.options(&self.run, &self.data)
    }

    fn print(&self, rows: &impl Serialize, table: String) -> Result<()> {
        let json = serde_json::to_string_pretty(rows)?;
        fs::write(self.output.join("summary.json"), &json)?;
        writeln!(io::stdout(), "{}", if self.json { json } else { table })?;
        crate::say(format_args!("the results are in {}", self.output.display()));
        Ok(())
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
                self.add(system, shots, &saved::key((&options, &support, &slots)), || {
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
        let key = saved::key((system, shots, with_costs, inputs, &self.test, &self.args.run));
        let run = self.saved.or_make(&key, || {
            let (model, training) = make()?;
            let (training_sentences, training_seconds) = training.unzip();
            let measurement =
                measure::in_new_process(&model, Job::new(&self.test, &self.args.run, with_costs))?;
            crate::say(format_args!("{system}: F1 {:.1}", 100.0 * measurement.scores.f1));
            Ok(Run { system: system.into(), shots, training_sentences, training_seconds, measurement })
        })?;
        self.runs.push(run);
        Ok(())
    }
}
