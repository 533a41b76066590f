use serde::{Deserialize, Serialize};

use crate::Item;

/// The fewest and the most tokens in a window.
pub const WINDOW_TOKENS: [usize; 2] = [32, 256];

/// How a model reads texts, and how its scores are read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// Whether it reads every text in lower case, because it was trained on such text.
    pub fold_case: bool,
    /// The most tokens that it reads at once. Longer texts are read in overlapping windows.
    pub window: usize,
    /// Turns its raw scores into chances.
    pub calibration: Calibration,
}

impl Reading {
    /// That of a model that has seen no text.
    pub const NEW: Self = Self { fold_case: true, window: 0, calibration: Calibration::NONE };

    /// Widens it to suit the letter case and the length of `items`.
    pub fn widen(&mut self, items: &[Item]) {
        let longest = items.iter().map(|item| item.written.tokens.len()).max().unwrap_or(0);
        self.window = self.window.max(longest * 3 / 2).clamp(WINDOW_TOKENS[0], WINDOW_TOKENS[1]);
        self.fold_case &= items.iter().all(|item| !item.has_capitals);
    }
}

/// A straight line in log-odds. It keeps the order of scores, so it changes no span.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// Below 1 for a model that is too sure of itself.
    pub slope: f32,
    /// The log-odds that a value with a raw score of one half is right.
    pub offset: f32,
}

impl Calibration {
    /// Leaves scores as they are.
    pub const NONE: Self = Self { slope: 1.0, offset: 0.0 };

    pub(crate) fn apply(self, score: f32) -> f32 {
        let score = score.clamp(1e-6, 1.0 - 1e-6);
        (1.0 + (-self.slope * (score / (1.0 - score)).ln() - self.offset).exp()).recip()
    }
}
