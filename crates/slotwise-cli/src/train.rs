use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use slotwise::{Hyperparameters, Method, Model, Start, TrainOptions};

use crate::data::DataArgs;
use crate::highlight::highlighted;
use crate::input::InputArgs;
use crate::model::RunArgs;
use crate::report::ReportArgs;

const SHOWN_SENTENCES: usize = 4;

/// Train a model on labelled sentences
#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise train train.jsonl -o model --test test.jsonl")]
pub struct Args {
    /// Files or folders of labelled sentences
    #[arg(required = true, value_name = "DATA")]
    paths: Vec<PathBuf>,
    /// The folder to save the model in
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Score the model on these labelled sentences afterwards
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    training: TrainArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    data: DataArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum MethodArg {
    /// Ask once per slot what it refers to
    Inverse,
    /// Ask of every n-gram what it is
    Template,
}

/// The options of every command that trains.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Training")]
pub struct TrainArgs {
    /// accurate, fast, none, or the folder of a start or an earlier model [default: accurate, where it fits]
    #[arg(long, value_name = "START")]
    pub from: Option<String>,
    /// How the model finds values [default: inverse]
    #[arg(long, value_enum)]
    pub method: Option<MethodArg>,
    /// A hub id or folder of a BART or GPT-2 checkpoint [default: facebook/bart-base]
    #[arg(long, value_name = "HUB_ID|DIR")]
    pub base: Option<String>,
    /// The same data and seed give the same model
    #[arg(long, value_name = "N", default_value_t)]
    pub seed: u64,
    /// Raw sentences to learn from as well: plain lines, or the `text` of JSON Lines or CSV
    #[arg(long, value_name = "FILE")]
    pub unlabelled: Option<PathBuf>,
    /// A TOML file of `LABEL = "words"`, to name slots in prompts
    #[arg(long, value_name = "FILE")]
    pub slots: Option<PathBuf>,
    /// A TOML file that replaces some prompt templates
    #[arg(long, value_name = "FILE")]
    pub prompts: Option<PathBuf>,
    /// The longest n-gram of the template method, in words
    #[arg(long, value_name = "N", default_value_t = NonZeroUsize::new(Method::DEFAULT_MAX_SPAN).expect("above 0"))]
    pub max_span: NonZeroUsize,
    /// Passes over the data [default: by its size; 12 for a few dozen sentences]
    #[arg(long, value_name = "N")]
    pub epochs: Option<NonZeroUsize>,
    /// Sentences in a step [default: by the data's size; 4 for a few dozen]
    #[arg(long, value_name = "N")]
    pub batch: Option<NonZeroUsize>,
    /// The highest learning rate [default: 0.0006 to 0.0012, by the start and the batch size]
    #[arg(long)]
    pub rate: Option<f32>,
    /// The share of activations dropped in training
    #[arg(long)]
    pub dropout: Option<f32>,
}

fn read_text(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_unlabelled(path: &Path) -> Result<Vec<String>> {
    let records =
        InputArgs::of(path).records()?.map(|record| Ok(record?.text)).collect::<Result<Vec<_>>>()?;
    ensure!(!records.is_empty(), "{} has no sentences", path.display());
    Ok(records)
}

impl TrainArgs {
    pub fn options(&self, run: &RunArgs) -> Result<TrainOptions> {
        let from = self.from.as_deref().map(Start::parse).transpose()?.unwrap_or_default();
        let method = self.method.map(|method| match method {
            MethodArg::Inverse => Method::Inverse,
            MethodArg::Template => Method::Template { max_span: self.max_span.get() },
        });
        let label_map =
            |path: &Path| slotwise::label_map(&read_text(path)?).with_context(|| path.display().to_string());
        let (epochs, batch) = (self.epochs.map(NonZeroUsize::get), self.batch.map(NonZeroUsize::get));
        Ok(TrainOptions {
            from,
            method,
            base: self.base.clone(),
            seed: self.seed,
            slot_words: self.slots.as_deref().map(label_map).transpose()?.unwrap_or_default(),
            prompts: self.prompts.as_deref().map(read_text).transpose()?,
            unlabelled: self.unlabelled.as_deref().map(read_unlabelled).transpose()?.unwrap_or_default(),
            synonyms: Default::default(),
            hyperparameters: Hyperparameters { epochs, batch, rate: self.rate, dropout: self.dropout },
            precision: run.precision.into(),
            observer: crate::progress::observer(),
        })
    }
}

pub fn run(args: Args) -> Result<()> {
    // Everything that can be wrong with the arguments is found before the time is spent.
    let dataset = args.data.read(&args.paths)?;
    let test = args.test.as_ref().map(|path| args.data.read(&[path])).transpose()?;
    let options = TrainOptions { synonyms: dataset.synonyms, ..args.training.options(&args.run)? };
    Model::check_destination(&args.output)?;

    let began = Instant::now();
    let model = slotwise::train(&dataset.examples, &options)?;
    model.save(&args.output)?;
    let (slots, sentences, seconds) =
        (model.slots().count(), dataset.examples.len(), began.elapsed().as_secs_f32());
    crate::say(format_args!(
        "learnt {slots} slots from {sentences} sentences in {seconds:.1} s; saved in {}",
        args.output.display()
    ));
    let Some(test) = test else { return Ok(()) };
    let predicted = args.run.tagger(&model)?.predict(&test.examples)?;
    args.report.print(&test.examples, &predicted)?;
    for example in predicted.into_iter().take(SHOWN_SENTENCES) {
        crate::say(highlighted(&example.into(), console::colors_enabled_stderr()));
    }
    Ok(())
}
