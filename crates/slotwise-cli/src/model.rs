//! The options of every command that runs a model.

use std::num::NonZeroUsize;

use anyhow::Result;
use slotwise::{Model, Precision, TagOptions, Tagger};

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default)]
pub enum PrecisionArg {
    /// Fast, and within rounding of f32
    #[default]
    Int8,
    /// The exact reference
    F32,
}

impl From<PrecisionArg> for Precision {
    fn from(precision: PrecisionArg) -> Self {
        match precision {
            PrecisionArg::Int8 => Self::Int8,
            PrecisionArg::F32 => Self::F32,
        }
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Running the model")]
pub struct RunArgs {
    /// The most rounds of prompts; 1 turns the second round off [default: the model's own]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,
    /// Leave out values that score less, from 0 to 1
    #[arg(long, value_name = "SCORE", default_value_t, value_parser = chance)]
    min_score: f32,
    /// The number type of the base's weights
    #[arg(long, value_enum, default_value_t)]
    pub precision: PrecisionArg,
}

fn chance(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|chance| (0.0..=1.0).contains(chance)).ok_or("expected a number from 0 to 1")
}

impl RunArgs {
    pub fn options(&self) -> TagOptions {
        TagOptions {
            rounds: self.rounds.map(NonZeroUsize::get),
            min_score: self.min_score,
            precision: self.precision.into(),
            observer: crate::progress::observer(),
        }
    }

    pub fn tagger(&self, model: &Model) -> Result<Tagger> {
        Ok(Tagger::new(model, &self.options())?)
    }
}
