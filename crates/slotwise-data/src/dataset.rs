use std::path::PathBuf;

use slotwise_core::Example;

use crate::Synonyms;

/// Everything that was read from some files.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    /// The sentences, in the order of the files.
    pub examples: Vec<Example>,
    /// What was repaired, trimmed or skipped, with counts.
    pub notices: Vec<String>,
    /// The synonyms that the files declare.
    pub synonyms: Synonyms,
    /// The files that were read.
    pub files: Vec<PathBuf>,
    /// Where each example was read.
    pub origins: Vec<Origin>,
}

/// The place of an example in its file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin {
    /// An index into [`Dataset::files`].
    pub file: usize,
    /// The line, counted from 1.
    pub line: usize,
}

impl Dataset {
    /// Where the example at `index` was read, as `file:line`.
    pub fn place(&self, index: usize) -> String {
        let Origin { file, line } = self.origins[index];
        format!("{}:{line}", self.files[file].display())
    }
}
