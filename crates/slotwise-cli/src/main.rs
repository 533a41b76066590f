//! The `slotwise` command. Results go to standard output, and messages to standard error.

mod check;
mod completions;
mod convert;
mod data;
mod eval;
mod fetch;
#[allow(dead_code, reason = "only `tag` reads unlabelled text")]
mod input;
mod report;
mod sample;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Train a slot tagger from a few dozen labelled sentences
#[derive(Parser)]
#[command(name = "slotwise", version)]
enum Command {
    Eval(eval::Args),
    Check(check::Args),
    Convert(convert::Args),
    Sample(sample::Args),
    Fetch(fetch::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Eval(args) => eval::run(args),
        Command::Check(args) => check::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Sample(args) => sample::run(args),
        Command::Fetch(args) => fetch::run(args),
        Command::Completions(args) => completions::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // Usage that clap cannot check itself is reported by returning one of its errors.
            if let Some(usage) = error.downcast_ref::<clap::Error>() {
                usage.exit();
            }
            say(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Only a bare I/O error counts: the same kind inside a failed download is no success.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let in_json = error.downcast_ref().and_then(serde_json::Error::io_error_kind);
    error.downcast_ref().map(io::Error::kind).or(in_json) == Some(io::ErrorKind::BrokenPipe)
}

/// Tells the user something. Unlike `eprintln!`, it does not panic when standard error is closed.
fn say(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}
