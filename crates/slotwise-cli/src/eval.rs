use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use slotwise_core::Example;
use slotwise_data::Dataset;
use slotwise_eval::AlignError;

use crate::data::DataArgs;
use crate::report::ReportArgs;

/// Score predictions against labelled sentences
#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise eval --predictions tagged.jsonl test.conll --html errors.html")]
pub struct Args {
    /// Files or folders of labelled sentences
    #[arg(required = true)]
    gold: Vec<PathBuf>,
    /// Any tool's output for the same sentences, in the same order and in any format
    #[arg(long, value_name = "FILE")]
    predictions: PathBuf,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(args: Args) -> Result<()> {
    let gold = args.data.read(&args.gold)?;
    let predicted = read_predictions(&args.predictions, &gold, &args.data)?;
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
