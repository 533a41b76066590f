use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use slotwise_core::Example;
use slotwise_data::{Content, OutputFormat, Synonyms, Writer};

use crate::data::{DataArgs, one_of, print_notices};

/// Rewrite labelled sentences for another tool
#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise convert nlu.yml --to label-studio > tasks.json")]
pub struct Args {
    /// Files or folders of labelled sentences
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The format to write
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = one_of::<OutputFormat>(OutputFormat::names()))]
    to: OutputFormat,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(args: Args) -> Result<()> {
    let dataset = args.data.read(&args.files)?;
    write_all(args.output.as_deref(), args.to, &dataset.examples, dataset.synonyms)?;
    // The process is about to end, and freeing millions of strings one by one would only delay that.
    std::mem::forget(dataset.examples);
    Ok(())
}

/// Writes sentences to a file or to standard output, and tells the user what the format could not hold.
pub fn write_all(
    path: Option<&Path>,
    format: OutputFormat,
    examples: &[Example],
    synonyms: Synonyms,
) -> Result<()> {
    let content = Content::of(examples, format, synonyms);
    let write = |out: &mut dyn Write| {
        let mut writer = Writer::new(out, format, content);
        examples.iter().try_for_each(|example| writer.write(example))?;
        writer.finish()
    };
    print_notices(&match path {
        Some(path) => File::create(path)
            .and_then(|mut file| write(&mut file))
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => write(&mut io::stdout().lock())?,
    });
    Ok(())
}
