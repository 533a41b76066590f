//! Turns a file's bytes into text.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Error, Fault, Problem};
use crate::json::{Keys, looks_like_json};

/// The longest line, row or JSON record, which holds labels and other fields besides its text.
pub(crate) const MAX_RECORD_BYTES: usize = 8 * slotwise_core::MAX_TEXT_BYTES;

/// The longest line of a JSON file, as a whole document is often saved on one.
const MAX_LINE_BYTES: usize = 64 << 20;

/// A text encoding, parsed from any of its labels in the WHATWG Encoding Standard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(label: &str) -> Result<Self, Self::Err> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Self).ok_or("not a known encoding; examples are windows-1252, shift_jis and utf-16le")
    }
}

/// Transcodes to UTF-8. What is UTF-8 already passes unchecked, so that the caller can report a bad line.
pub(crate) fn decoder(bytes: impl Read, encoding: Option<Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding.map(|named| named.0).filter(|&named| named != encoding_rs::UTF_8))
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

pub(crate) fn count_newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// Where `part`, a slice of `whole`, starts in it.
pub(crate) fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr().saturating_sub(whole.as_ptr().addr()).min(whole.len())
}

/// A whole file as text.
pub(crate) struct Source<'a> {
    pub path: &'a Path,
    pub text: String,
    keys: OnceCell<Keys>,
    /// The last offset looked up and its line. Readers move forward, so look-ups take linear time in all.
    cursor: Cell<(usize, usize)>,
}

impl<'a> Source<'a> {
    pub fn open(path: &'a Path, encoding: Option<Encoding>) -> Result<Self, Error> {
        Self::new(path, File::open(path).map_err(Error::io(path))?, encoding)
    }

    pub fn new(path: &'a Path, bytes: impl Read, encoding: Option<Encoding>) -> Result<Self, Error> {
        let mut decoder = decoder(bytes, encoding);
        let (mut bytes, mut line_start) = (Vec::new(), 0);
        let mut limit = MAX_RECORD_BYTES;
        loop {
            let room = line_start + limit + 1 - bytes.len();
            if decoder.by_ref().take(room as u64).read_to_end(&mut bytes).map_err(Error::io(path))? < room {
                break;
            }
            if let Some(newline) = memchr::memrchr2(b'\n', b'\r', &bytes[line_start..]) {
                line_start += newline + 1;
            } else if limit < MAX_LINE_BYTES && looks_like_json(&String::from_utf8_lossy(&bytes[..limit])) {
                limit = MAX_LINE_BYTES;
            } else {
                return Err(Error::LineTooLong {
                    path: path.into(),
                    line: count_newlines(&bytes) + 1,
                    limit,
                });
            }
        }
        let text = String::from_utf8(bytes).map_err(|error| Error::NotUtf8 {
            path: path.into(),
            line: count_newlines(&error.as_bytes()[..error.utf8_error().valid_up_to()]) + 1,
        })?;
        // Spreadsheets on a Mac can still end lines with a lone carriage return.
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
        Ok(Self { path, text, keys: OnceCell::new(), cursor: Cell::new((0, 1)) })
    }

    /// The keys that its first records use, if it is JSON.
    pub fn keys(&self) -> &Keys {
        self.keys.get_or_init(|| Keys::of(&self.text))
    }

    /// The lines that are not blank, trimmed.
    pub fn filled_lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines().map(str::trim).filter(|line| !line.is_empty())
    }

    pub fn line_at(&self, offset: usize) -> usize {
        let (bytes, (from, line)) = (self.text.as_bytes(), self.cursor.get());
        let offset = offset.min(bytes.len());
        let line = if offset >= from {
            line + count_newlines(&bytes[from..offset])
        } else {
            line - count_newlines(&bytes[offset..from])
        };
        self.cursor.set((offset, line));
        line
    }

    /// Locates a fault whose offset counts from the start of the file.
    pub fn problem(&self, fault: Fault) -> Problem {
        Problem::new(self.path, self.line_at(fault.offset), fault.message, &self.text, fault.offset)
    }

    pub fn unreadable(&self, fault: Fault) -> Error {
        Error::Unreadable(Box::new(self.problem(fault)))
    }
}
