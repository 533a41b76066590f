use std::collections::BTreeMap;
use std::path::PathBuf;

use slotwise_core::Example;

/// For each slot, the preferred spelling of each lower-cased value.
pub type Synonyms = BTreeMap<String, BTreeMap<String, String>>;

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

/// Gives each value that is a known synonym its preferred spelling, unless it has one.
pub fn add_canonical(example: &mut Example, synonyms: &Synonyms) {
    for span in example.spans.iter_mut().filter(|span| span.canonical.is_none()) {
        if let Some(values) = synonyms.get(&span.slot) {
            span.canonical = values.get(&example.text[span.bytes.clone()].to_lowercase()).cloned();
        }
    }
}
