//! The options for text that is to be tagged: where it comes from, and how the result is written.

use std::fs::File;
use std::io::{self, IsTerminal, Stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use slotwise_data::{Content, Encoding, OutputFormat, RecordFormat, RecordOptions, Records, Writer};

use crate::data::one_of;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Tagging a file")]
pub struct InputArgs {
    /// Tag the text in this file instead of standard input
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// How the input is laid out [default: by the file's extension, otherwise text]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    input_format: Option<Layout>,
    /// The key or column that holds the text; the others are kept [default: text]
    #[arg(long, value_name = "NAME")]
    text_field: Option<String>,
    /// The input's encoding, such as windows-1252 [default: UTF-8, or UTF-16 with a byte-order mark]
    #[arg(long)]
    encoding: Option<Encoding>,
    /// The format to write [default: jsonl]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = one_of::<OutputFormat>(OutputFormat::names()))]
    pub to: Option<OutputFormat>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Layout {
    Text,
    Jsonl,
    Csv,
}

impl InputArgs {
    /// A file, with the defaults for everything else.
    pub fn of(path: &Path) -> Self {
        Self { input: Some(path.into()), ..Self::default() }
    }

    /// Opens the input. A file shows a progress bar, unless the results go to the same terminal.
    pub fn records(&self) -> Result<Records> {
        let path = self.input.as_deref().filter(|path| *path != Path::new("-"));
        let format = match self.input_format {
            Some(Layout::Text) => RecordFormat::Text,
            Some(Layout::Jsonl) => RecordFormat::Jsonl,
            Some(Layout::Csv) => RecordFormat::Csv,
            None => path.map_or(RecordFormat::Text, RecordFormat::of),
        };
        let has_fields = format != RecordFormat::Text;
        ensure!(
            has_fields || self.text_field.is_none(),
            "plain text has no fields; add --input-format jsonl or csv"
        );
        let text_field = self.text_field.clone().unwrap_or(RecordOptions::default().text_field);
        let options = RecordOptions { format, text_field, encoding: self.encoding };
        let Some(path) = path else {
            return Ok(Records::new(Path::new("standard input"), io::stdin(), options));
        };
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let bar = if io::stdout().is_terminal() {
            ProgressBar::hidden()
        } else {
            byte_bar(file.metadata()?.len())?
        };
        Ok(Records::new(path, bar.wrap_read(file), options))
    }

    /// Writes a model's results to standard output. CSV gets a column for each of `slots`.
    pub fn writer(&self, slots: Vec<String>) -> Writer<Stdout> {
        Writer::new(
            io::stdout(),
            self.to.unwrap_or_default(),
            Content { predicted: true, slots, ..Content::default() },
        )
    }
}

fn byte_bar(bytes: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    Ok(ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_by_its_extension_and_chosen_field() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tickets.CSV");
        std::fs::write(&path, "id;Body\n7;to York\n").unwrap();
        let args = InputArgs { input: Some(path), text_field: Some("body".into()), ..InputArgs::default() };
        assert_eq!(args.records().unwrap().next().unwrap().unwrap().text, "to York");
        assert!(InputArgs { input_format: Some(Layout::Text), ..args }.records().is_err());
    }
}
