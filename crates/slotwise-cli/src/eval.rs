use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use slotwise::{Example, Model};
use slotwise_data::Dataset;
use slotwise_eval::AlignError;

use crate::data::DataArgs;
use crate::model::RunArgs;
use crate::report::ReportArgs;
use crate::train::TrainArgs;

/// Score a model, or any tool's predictions, against labelled sentences
#[derive(clap::Args)]
#[command(after_help = "Examples:
  slotwise eval -m model test.jsonl --html errors.html
  slotwise eval --predictions tagged.jsonl test.conll
  slotwise eval --folds 5 train.jsonl")]
#[command(group(clap::ArgGroup::new("subject").required(true)))]
pub struct Args {
    /// Files or folders of labelled sentences
    #[arg(required = true)]
    gold: Vec<PathBuf>,
    /// The model to score
    #[arg(short, long, value_name = "DIR", group = "subject", conflicts_with = "TrainArgs")]
    model: Option<PathBuf>,
    /// Any tool's output for the same sentences, in the same order and in any format
    #[arg(long, value_name = "FILE", group = "subject", conflicts_with_all = ["TrainArgs", "RunArgs"])]
    predictions: Option<PathBuf>,
    /// Cross-validate: train K models, and score each on the sentences that it has not seen
    #[arg(long, value_name = "K", group = "subject")]
    folds: Option<usize>,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    training: TrainArgs,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(args: Args) -> Result<()> {
    let gold = args.data.read(&args.gold)?;
    let predict =
        |model: &Model, examples: &[Example]| anyhow::Ok(args.run.tagger(model)?.predict(examples)?);
    let predicted = if let Some(path) = &args.predictions {
        read_predictions(path, &gold, &args.data)?
    } else if let Some(folder) = &args.model {
        predict(&Model::load(folder)?, &gold.examples)?
    } else {
        let (options, folds) =
            (args.training.options(&args.run, &args.data)?, args.folds.unwrap_or_default());
        slotwise_eval::cross_validate(&gold.examples, folds, options.seed, |train, test| {
            predict(&slotwise::train(train, &options)?, test)
        })?
    };
    args.report.print(&gold.examples, &predicted)
}

fn read_predictions(path: &Path, gold: &Dataset, data: &DataArgs) -> Result<Vec<Example>> {
    let mut predicted = data.read_predictions(path)?;
    match slotwise_eval::align(&gold.examples, &mut predicted.examples) {
        Ok(()) => Ok(predicted.examples),
        Err(error @ AlignError::Text { index, .. }) => {
            Err(anyhow!("{}: {error} ({})", predicted.place(index), gold.place(index)))
        }
        Err(error) => Err(anyhow!("{}: {error}", path.display())),
    }
}
