//! The options of every command that reads labelled data.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use slotwise::Corpus;
use slotwise_data::{Dataset, Encoding, Format, ReadOptions};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Reading labelled data")]
pub struct DataArgs {
    /// The files' format [default: recognised from their content]
    #[arg(long, ignore_case = true, value_parser = one_of::<Format>(Format::names()))]
    format: Option<Format>,
    /// The files' encoding, such as windows-1252 [default: UTF-8, or UTF-16 with a byte-order mark]
    #[arg(long)]
    encoding: Option<Encoding>,
    /// The column that holds the tags in a token-a-line file, counted from 1
    #[arg(long, value_name = "N")]
    tag_column: Option<NonZeroUsize>,
    /// The names of integer tags, in order from 0
    #[arg(long, value_name = "O,B-X,I-X", value_delimiter = ',')]
    tag_names: Vec<String>,
    /// Leave out invalid sentences and count them, instead of stopping
    #[arg(long)]
    skip_invalid: bool,
}

impl DataArgs {
    pub fn options(&self) -> ReadOptions {
        let Self { format, encoding, tag_column, tag_names, skip_invalid } = self.clone();
        ReadOptions { format, encoding, tag_column, tag_names, skip_invalid, predictions: false }
    }

    /// Reads files and folders, and tells the user what was repaired or skipped.
    pub fn read(&self, paths: &[impl AsRef<Path>]) -> Result<Dataset> {
        read(paths, &self.options())
    }

    /// Reads source data, whose tags may be in another column.
    pub fn read_corpus(&self, path: &Path, tag_column: Option<NonZeroUsize>) -> Result<Corpus> {
        let options = ReadOptions { tag_column: tag_column.or(self.tag_column), ..self.options() };
        let (corpus, notices) = Corpus::read(path, &options)?;
        print_notices(&notices);
        Ok(corpus)
    }

    /// Reads a tool's output. From Label Studio, that is the predictions rather than the annotations.
    pub fn read_predictions(&self, path: &Path) -> Result<Dataset> {
        read(&[path], &ReadOptions { predictions: true, ..self.options() })
    }
}

fn read(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Dataset> {
    let dataset = slotwise_data::read(paths, options)?;
    print_notices(&dataset.notices);
    Ok(dataset)
}

/// Parses a value from one of `names`, which help and completions then list.
pub fn one_of<T>(names: impl Iterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub fn print_notices(notices: &[String]) {
    notices.iter().for_each(|notice| crate::say(format_args!("note: {notice}")));
}
