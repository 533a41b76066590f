use serde::{Deserialize, Serialize};

/// The work that a model did, counted as it did it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Questions answered: one per slot and round, per n-gram, or per pair of sentences.
    pub prompts: u64,
    /// Runs of the decoder, or of the encoder where there is none, each over any number of tokens.
    pub passes: u64,
    /// Tokens that went through it.
    pub tokens: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.prompts += other.prompts;
        self.passes += other.passes;
        self.tokens += other.tokens;
    }
}
