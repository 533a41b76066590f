use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use slotwise_core::Tagged;

use crate::data::DataArgs;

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
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(args: Args) -> Result<()> {
    let examples = args.data.read(&args.files)?.examples;
    let support = slotwise_data::sample(&examples, args.shots.get(), args.seed);
    ensure!(!support.is_empty(), "no sentence has a labelled span");
    for example in support {
        writeln!(io::stdout(), "{}", serde_json::to_string(&Tagged::from(example))?)?;
    }
    Ok(())
}
