use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use slotwise::{Hyperparameters, Method, Model, Setting, Start, TrainOptions};

use crate::data::DataArgs;
use crate::highlight::highlighted;
use crate::input::InputArgs;
use crate::model::RunArgs;
use crate::report::ReportArgs;

const SHOWN_SENTENCES: usize = 4;

/// Train a model on labelled sentences
#[derive(clap::Args)]
#[command(after_help = "Examples:
  slotwise train train.jsonl -o model --test test.jsonl
  slotwise train train.jsonl -o model --method ltapnet --source other-projects/
  slotwise train more.jsonl -o model --from model")]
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

pub fn method_parser() -> impl TypedValueParser<Value = Method> {
    let values = Method::ALL.iter().map(|method| PossibleValue::new(method.name()).help(method.about()));
    PossibleValuesParser::new(values).try_map(|name| Method::parse(&name))
}

pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_lowercase().replace('-', "_"), value.trim().into()))
}

fn settings_help() -> String {
    let mut help =
        String::from("Change a setting of the method; may be repeated. With their defaults, they are:");
    for method in Method::ALL {
        help += &format!("\n\n{}", method.name());
        method.settings().for_each(|(Setting { name, about, .. }, default)| {
            help += &format!("\n  {name}={default}: {about}")
        });
    }
    help
}

/// The options of every command that trains.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Training")]
pub struct TrainArgs {
    /// accurate, fast, none, or the folder of a start or an earlier model [default: accurate, where it fits]
    #[arg(long, value_name = "START")]
    pub from: Option<String>,
    /// How the model finds values [default: inverse]
    #[arg(long, ignore_case = true, value_parser = method_parser())]
    pub method: Option<Method>,
    /// Change a setting of the method; --help lists them
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = setting, long_help = settings_help())]
    pub set: Vec<(String, String)>,
    /// A hub id or folder of a checkpoint [default: BART-base for inverse and template, else uncased BERT-base]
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
    /// Labelled data from another domain or task, a file or folder; may be repeated
    #[arg(long, value_name = "FILE")]
    pub source: Vec<PathBuf>,
    /// The column that holds the sources' tags in a token-a-line file [default: as --tag-column]
    #[arg(long, value_name = "N", requires = "source")]
    pub source_tag_column: Option<NonZeroUsize>,
    /// How many source sentences to draw [default: 1000 to 6000, by the method]
    #[arg(long, value_name = "N")]
    pub source_sentences: Option<NonZeroUsize>,
    /// For transfer, a TOML file of `SOURCE_LABEL = "your label"`
    #[arg(long, value_name = "FILE", requires = "source")]
    pub label_map: Option<PathBuf>,
    /// For taglm and transfer, labelled sentences that pick the best epoch [default: a tenth of 200 or more]
    #[arg(long, value_name = "FILE")]
    pub dev: Option<PathBuf>,
    /// For taglm and transfer, a GloVe or word2vec text file
    #[arg(long, value_name = "FILE")]
    pub embeddings: Option<PathBuf>,
    /// Short for --set max_span=N
    #[arg(long, value_name = "N")]
    pub max_span: Option<NonZeroUsize>,
    /// Passes over the data [default: by the method and the data's size]
    #[arg(long, value_name = "N")]
    pub epochs: Option<NonZeroUsize>,
    /// Sentences in a step [default: by the method and the data's size]
    #[arg(long, value_name = "N")]
    pub batch: Option<NonZeroUsize>,
    /// The highest learning rate [default: by the method, the start and the batch size]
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
    pub fn options(&self, run: &RunArgs, data: &DataArgs) -> Result<TrainOptions> {
        let from = self.from.as_deref().map(Start::parse).transpose()?.unwrap_or_default();
        let max_span = self.max_span.map(|words| ("max_span".into(), words.to_string()));
        let sources = self.source.iter().map(|path| data.read_corpus(path, self.source_tag_column));
        let label_map =
            |path: &Path| slotwise::label_map(&read_text(path)?).with_context(|| path.display().to_string());
        let source_labels = self.label_map.as_deref().map(label_map).transpose()?;
        ensure!(source_labels.as_ref().is_none_or(|map| !map.is_empty()), "the label map has no labels");
        let (epochs, batch) = (self.epochs.map(NonZeroUsize::get), self.batch.map(NonZeroUsize::get));
        Ok(TrainOptions {
            from,
            method: self.method,
            settings: self.set.iter().cloned().chain(max_span).collect(),
            sources: sources.collect::<Result<_>>()?,
            source_sentences: self.source_sentences.map(NonZeroUsize::get),
            label_map: source_labels.unwrap_or_default(),
            dev: self.dev.as_ref().map(|path| data.read(&[path])).transpose()?.unwrap_or_default().examples,
            embeddings: self.embeddings.clone(),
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
    let options =
        TrainOptions { synonyms: dataset.synonyms, ..args.training.options(&args.run, &args.data)? };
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
