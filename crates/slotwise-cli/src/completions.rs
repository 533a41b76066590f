use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  slotwise completions bash > ~/.local/share/bash-completion/completions/slotwise"
)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    // clap_complete panics when a write fails, so it is not given standard output itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Command::command(), "slotwise", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
