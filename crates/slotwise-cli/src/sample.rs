use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use slotwise_data::OutputFormat;

use crate::convert::write_all;
use crate::data::{DataArgs, one_of};

/// Draw a small training set that mentions each slot at least K times
#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise sample train.conll --shots 10 --seed 2 > support.jsonl")]
pub struct Args {
    /// Files or folders of labelled sentences
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// How often each slot must be mentioned
    #[arg(long, value_name = "K")]
    shots: NonZeroUsize,
    /// The same seed draws the same sentences
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The format to write
    #[arg(long, value_name = "FORMAT", default_value = "jsonl", ignore_case = true, value_parser = one_of::<OutputFormat>(OutputFormat::names()))]
    to: OutputFormat,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(args: Args) -> Result<()> {
    let dataset = args.data.read(&args.files)?;
    let support = slotwise_data::sample(&dataset.examples, args.shots.get(), args.seed);
    ensure!(!support.is_empty(), "no sentence has a labelled span");
    for (slot, count) in slotwise_data::count_slots(&support) {
        if count.spans < args.shots.get() {
            crate::say(format_args!(
                "note: the data mentions `{slot}` fewer than {} times: {}",
                args.shots, count.spans
            ));
        }
    }
    write_all(None, args.to, &support, dataset.synonyms)
}
