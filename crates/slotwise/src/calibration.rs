//! Raw scores are too sure of themselves, and a user with forty sentences has none to spare for measuring by how much.
//! These lines are logistic fits on held-out sentences of three corpora; docs/benchmarks.md has the result.

use slotwise_seq2seq::{Calibration, Method};

/// For slots that are known by name alone.
pub(crate) const OF_A_START: Calibration = Calibration { slope: 0.6, offset: -0.95 };

/// Models grow less overconfident between a hundred and a thousand training sentences.
pub(crate) fn after_training(method: Method, sentences: usize) -> Calibration {
    let growth = (sentences as f32 / 100.0).log10().clamp(0.0, 1.0);
    match method {
        Method::Inverse { .. } => Calibration { slope: 0.45 + 0.16 * growth, offset: -0.72 + 0.2 * growth },
        Method::Template { .. } => Calibration::NONE,
    }
}
