//! The `slotwise` command. Results go to standard output, and messages to standard error.

mod bench;
mod check;
mod completions;
mod convert;
mod data;
mod eval;
mod fetch;
mod highlight;
mod input;
mod model;
mod progress;
mod report;
mod sample;
mod serve;
mod start;
mod tag;
mod train;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

// Layers free and take back megabytes at a time, which the system allocator pays for in page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Train a slot tagger from a few dozen labelled sentences
#[derive(Parser)]
#[command(name = "slotwise", version)]
enum Command {
    Train(train::Args),
    Tag(tag::Args),
    Eval(eval::Args),
    Check(check::Args),
    Convert(convert::Args),
    Sample(sample::Args),
    Serve(serve::Args),
    Start(start::Args),
    Fetch(fetch::Args),
    Bench(bench::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    if std::env::var_os("CANDLE_NUM_THREADS").is_none() {
        // SAFETY: no other thread exists yet. candle's own pool would spin against rayon's for the same cores.
        unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    }
    let outcome = match Command::parse() {
        Command::Train(args) => train::run(args),
        Command::Tag(args) => tag::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Check(args) => check::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Sample(args) => sample::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Start(args) => start::run(args),
        Command::Fetch(args) => fetch::run(args),
        Command::Bench(args) => bench::run(args),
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

/// An error that exits as bad usage does.
fn usage(message: &str) -> anyhow::Error {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{message}\n")).into()
}

/// Tells the user something. Unlike `eprintln!`, it does not panic when standard error is closed.
fn say(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}
