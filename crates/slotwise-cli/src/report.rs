//! Prints the scores of any command that has gold and predicted sentences.

use std::io::{self, Write};

use anyhow::Result;
use slotwise_core::Example;
use slotwise_eval::Report;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ReportArgs {
    /// Print the scores as JSON
    #[arg(long)]
    json: bool,
}

impl ReportArgs {
    /// Scores `predicted`, which holds the same sentences as `gold`, and prints the result.
    pub fn print(&self, gold: &[Example], predicted: &[Example]) -> Result<()> {
        let report = Report::new(gold, predicted);
        let text = if self.json { serde_json::to_string(&report)? + "\n" } else { report.to_string() };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}
