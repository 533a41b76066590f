//! Prints the scores of any command that has gold and predicted sentences.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;
use slotwise_core::Example;
use slotwise_eval::{ErrorSplit, Page, Report};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ReportArgs {
    /// Print the scores as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with the scores, a confusion matrix and every mistake
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    report: Report,
    errors: ErrorSplit,
}

impl ReportArgs {
    /// Scores `predicted`, which holds the same sentences as `gold`, and prints the result.
    pub fn print(&self, gold: &[Example], predicted: &[Example]) -> Result<()> {
        let summary =
            Summary { report: Report::new(gold, predicted), errors: ErrorSplit::new(gold, predicted) };
        let text = if self.json {
            serde_json::to_string(&summary)?
        } else {
            format!("{}\nerrors: {}", summary.report, summary.errors)
        };
        // Both are tried: a closed pipe must not lose the page, nor a bad path the scores of a long run.
        let printed = writeln!(io::stdout(), "{text}");
        if let Some(path) = &self.html {
            let page = Page::new(gold, predicted).to_string();
            std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(printed?)
    }
}
