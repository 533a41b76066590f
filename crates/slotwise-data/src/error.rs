use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use unicode_width::UnicodeWidthStr;

/// How much of a long line is shown on each side of a fault.
const CONTEXT_BYTES: usize = 70;

/// Why data could not be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}:{line}: these bytes are not UTF-8; name the file's encoding, as in --encoding windows-1252", path.display())]
    NotUtf8 { path: PathBuf, line: usize },
    #[error("{}:{line}: the line is longer than the limit of {} MiB", path.display(), limit >> 20)]
    LineTooLong { path: PathBuf, line: usize, limit: usize },
    #[error("{} is empty", path.display())]
    Empty { path: PathBuf },
    #[error("{} holds no labelled sentences{}", path.display(), notices.iter().map(|n| format!("\n  {n}")).collect::<String>())]
    NoExamples { path: PathBuf, notices: Vec<String> },
    #[error("{} is not labelled data in a known format; name one with --format: {}", path.display(), crate::Format::names().collect::<Vec<_>>().join(", "))]
    UnknownFormat { path: PathBuf },
    #[error("{} could be {}; choose with --format", path.display(), choices.join(" or "))]
    AmbiguousFormat { path: PathBuf, choices: Vec<&'static str> },
    #[error("{}:{line}: {message}", path.display())]
    Record { path: PathBuf, line: usize, message: String },
    /// A fault that leaves the rest of its file unreadable.
    #[error("{0}")]
    Unreadable(Box<Problem>),
    /// Every bad sentence of every file.
    #[error("invalid sentences: {}; correct them, or leave them out with --skip-invalid{}", .0.len(), .0.iter().map(|p| format!("\n\n{p}")).collect::<String>())]
    Invalid(Vec<Problem>),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }
}

/// A fault in a file. It displays as the offending line with a caret.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The file.
    pub path: PathBuf,
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong.
    pub message: String,
    before: String,
    after: String,
}

impl Problem {
    /// A fault at byte `at` of `text`, which may be a whole file or one line.
    pub(crate) fn new(path: &Path, line: usize, message: String, text: &str, at: usize) -> Self {
        let at = text.floor_char_boundary(at);
        let before = &text[text.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES))..at];
        let after = &text[at..text.floor_char_boundary(at + CONTEXT_BYTES)];
        // Control characters would move the caret, or command the terminal.
        let printable = |part: Option<&str>| part.unwrap_or_default().replace(char::is_control, " ");
        let (before, after) = (printable(before.rsplit('\n').next()), printable(after.lines().next()));
        Self { path: path.into(), line, message, before, after }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, line, message, before, after } = self;
        let indent = before.width();
        write!(f, "{}:{line}: {message}\n  | {before}{after}\n  | {:indent$}^", path.display(), "")
    }
}

/// What a parser knows about a fault, before its file and line are looked up.
#[derive(Debug, PartialEq)]
pub(crate) struct Fault {
    pub message: String,
    /// Bytes from the start of the piece that was parsed.
    pub offset: usize,
}

impl Fault {
    pub fn at(offset: usize, message: impl Into<String>) -> Self {
        Self { message: message.into(), offset }
    }

    pub fn new(message: impl Into<String>) -> Self {
        Self::at(0, message)
    }

    /// The same fault, seen from a piece that starts `bytes` earlier.
    pub fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}
