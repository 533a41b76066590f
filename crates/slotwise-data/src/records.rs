//! Streams text to be tagged: plain lines, JSON Lines or CSV.

use std::fmt;
use std::io::{BufRead, BufReader, Read, Take};
use std::path::{Path, PathBuf};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::{RawValue, to_raw_value};
use slotwise_core::MAX_TEXT_BYTES;

use crate::source::{Encoding, MAX_RECORD_BYTES, count_newlines, decoder};
use crate::{Error, json};

/// How many lines of titles may come before a CSV header.
const MAX_TITLE_LINES: usize = 20;

/// Fed to the CSV parser after the input. It comes back as a row of its own, unless a quote was left open.
const LAST_ROW: &[u8] = b"\n\xFF";

type Input = Box<dyn BufRead + Send>;
type Fields = Vec<(String, Box<RawValue>)>;

/// A text to be tagged, and whatever came with it.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The text, which may be blank.
    pub text: String,
    /// The other fields in their order, as JSON.
    pub fields: Fields,
}

impl AsRef<str> for Record {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl From<String> for Record {
    fn from(text: String) -> Self {
        Self { text, fields: Vec::new() }
    }
}

/// How records are laid out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RecordFormat {
    /// A text a line.
    Text,
    /// An object a line.
    Jsonl,
    /// A header, then a record a row, separated by commas, semicolons or tabs.
    Csv,
}

impl RecordFormat {
    /// Goes by the extension: any text at all is valid input, so the content cannot tell.
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().as_encoded_bytes() {
            b"jsonl" | b"ndjson" | b"json" => Self::Jsonl,
            b"csv" | b"tsv" => Self::Csv,
            _ => Self::Text,
        }
    }
}

/// How to read records.
#[derive(Clone, Debug)]
pub struct RecordOptions {
    /// The layout.
    pub format: RecordFormat,
    /// The key or column that holds the text, in any letter case.
    pub text_field: String,
    /// The encoding of input that has no byte-order mark, if not UTF-8.
    pub encoding: Option<Encoding>,
}

impl Default for RecordOptions {
    fn default() -> Self {
        Self { format: RecordFormat::Text, text_field: "text".into(), encoding: None }
    }
}

enum State {
    Unread(Box<dyn Read + Send>),
    Lines(Input),
    Rows {
        reader: Box<csv::Reader<Take<Input>>>,
        header: Vec<String>,
        text_column: usize,
        lines_above: usize,
    },
    Ended,
}

/// Yields each record as soon as its line has arrived, blank lines included. It ends after an error.
pub struct Records {
    path: PathBuf,
    options: RecordOptions,
    state: State,
    line: usize,
    is_crlf: bool,
}

impl Records {
    /// Reads nothing yet. Messages call the input `name`.
    pub fn new(name: &Path, bytes: impl Read + Send + 'static, options: RecordOptions) -> Self {
        Self { path: name.into(), options, state: State::Unread(Box::new(bytes)), line: 0, is_crlf: false }
    }

    fn error(&self, message: impl Into<String>) -> Error {
        Error::Record { path: self.path.clone(), line: self.line, message: message.into() }
    }

    fn too_long(&self, limit: usize) -> Error {
        Error::LineTooLong { path: self.path.clone(), line: self.line, limit }
    }

    fn text(&self, bytes: Vec<u8>) -> Result<String, Error> {
        String::from_utf8(bytes).map_err(|_| Error::NotUtf8 { path: self.path.clone(), line: self.line })
    }

    fn is_text_field(&self, name: &str) -> bool {
        name.trim().to_lowercase() == self.options.text_field.to_lowercase()
    }

    fn no_text_field<'a>(&self, names: impl Iterator<Item = &'a String>) -> Error {
        let names: Vec<_> = names.take(50).collect();
        self.error(format!(
            "no field is called {:?}; choose one of {names:?} with --text-field",
            self.options.text_field
        ))
    }

    fn read_line(&mut self, input: &mut Input, limit: usize) -> Result<Option<String>, Error> {
        let mut bytes = Vec::new();
        let room = (limit + "\r\n".len()) as u64;
        if input.take(room).read_until(b'\n', &mut bytes).map_err(Error::io(&self.path))? == 0 {
            return Ok(None);
        }
        self.line += 1;
        bytes.pop_if(|byte| *byte == b'\n');
        self.is_crlf = bytes.pop_if(|byte| *byte == b'\r').is_some();
        if bytes.len() > limit {
            return Err(self.too_long(limit));
        }
        self.text(bytes).map(Some)
    }

    fn start(&mut self, bytes: Box<dyn Read + Send>) -> Result<State, Error> {
        let mut bytes = BufReader::new(bytes);
        // The decoder waits for three bytes to look for a byte-order mark, which would stall a short first line.
        let is_ascii = bytes.fill_buf().map_err(Error::io(&self.path))?.first().is_none_or(u8::is_ascii);
        let mut input: Input = match self.options.encoding {
            None if is_ascii => Box::new(bytes),
            encoding => Box::new(BufReader::new(decoder(bytes, encoding))),
        };
        if self.options.format != RecordFormat::Csv {
            return Ok(State::Lines(input));
        }
        let mut widest = Vec::new();
        while self.line <= MAX_TITLE_LINES
            && let Some(line) = self.read_line(&mut input, MAX_RECORD_BYTES)?
        {
            if line.contains('\r') {
                return Err(self.error("lines end in a lone carriage return; save the file with LF or CRLF"));
            }
            let splits = [b',', b';', b'\t'].map(|delimiter| {
                let cells =
                    csv_reader(delimiter, line.as_bytes()).records().flatten().next().unwrap_or_default();
                (delimiter, cells.iter().map(|cell| cell.trim().to_owned()).collect::<Vec<_>>())
            });
            let Some((delimiter, header)) = splits.into_iter().max_by_key(|(_, cells)| cells.len()) else {
                continue;
            };
            if let Some(text_column) = header.iter().position(|name| self.is_text_field(name)) {
                let input: Input = Box::new(input.chain(LAST_ROW));
                let reader = Box::new(csv_reader(delimiter, input.take(0)));
                return Ok(State::Rows { reader, header, text_column, lines_above: self.line });
            }
            if header.len() > widest.len() {
                widest = header;
            }
        }
        self.line = 1;
        Err(self.no_text_field(widest.iter()))
    }

    fn parse_json(&self, line: &str) -> Result<Record, Error> {
        if line.trim().is_empty() {
            return Ok(Record::default());
        }
        let Ordered(mut fields) = json::parse(line).map_err(|fault| self.error(fault.message))?;
        let exact = fields.iter().position(|(name, _)| *name == self.options.text_field);
        let index = exact.or_else(|| fields.iter().position(|(name, _)| self.is_text_field(name)));
        let (name, text) =
            fields.remove(index.ok_or_else(|| self.no_text_field(fields.iter().map(|(name, _)| name)))?);
        let text: Option<String> =
            json::parse(text.get()).map_err(|f| self.error(format!("field {name:?}: {}", f.message)))?;
        Ok(Record { text: text.unwrap_or_default(), fields })
    }

    fn parse_row(
        &self,
        row: &csv::ByteRecord,
        header: &[String],
        text_column: usize,
    ) -> Result<Record, Error> {
        if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err(self.error(format!(
                "{} cells are more than the header's {}",
                row.len(),
                header.len()
            )));
        }
        let mut record = Record::default();
        for (column, name) in header.iter().enumerate() {
            let cell = self.text(row.get(column).unwrap_or_default().into())?;
            if column == text_column {
                record.text = cell;
            } else if !name.is_empty() || !cell.is_empty() {
                record
                    .fields
                    .push((name.clone(), to_raw_value(&cell).map_err(|e| self.error(e.to_string()))?));
            }
        }
        Ok(record)
    }

    fn read(&mut self, state: &mut State) -> Result<Option<Record>, Error> {
        match state {
            State::Lines(input) if self.options.format == RecordFormat::Text => {
                Ok(self.read_line(input, MAX_TEXT_BYTES)?.map(Record::from))
            }
            State::Lines(input) => {
                self.read_line(input, MAX_RECORD_BYTES)?.map(|line| self.parse_json(&line)).transpose()
            }
            State::Rows { reader, header, text_column, lines_above } => {
                let mut row = csv::ByteRecord::new();
                reader.get_mut().set_limit(MAX_RECORD_BYTES as u64);
                if !reader.read_byte_record(&mut row).map_err(|error| Error::io(&self.path)(error.into()))? {
                    return Ok(None);
                }
                // A row's own position comes before any blank lines above it, so count back from its end.
                let end = reader.position().line() as usize - count_newlines(row.as_slice());
                let is_cut_short = reader.get_ref().limit() == 0 || row.as_slice().ends_with(LAST_ROW);
                // The parser takes a lone LF with its row, but leaves that of a CRLF to the next.
                self.line = *lines_above + end - usize::from(!self.is_crlf && !is_cut_short);
                if reader.get_ref().limit() == 0 {
                    return Err(self.too_long(MAX_RECORD_BYTES));
                }
                if row.as_slice() == &LAST_ROW[1..] {
                    return Ok(None);
                }
                if row.as_slice().ends_with(LAST_ROW) {
                    return Err(self.error("a quote is never closed"));
                }
                self.parse_row(&row, header, *text_column).map(Some)
            }
            State::Unread(_) | State::Ended => Ok(None),
        }
    }

    fn advance(&mut self) -> Result<Option<Record>, Error> {
        let mut state = match std::mem::replace(&mut self.state, State::Ended) {
            State::Unread(bytes) => self.start(bytes)?,
            state => state,
        };
        let Some(record) = self.read(&mut state)? else { return Ok(None) };
        if record.text.len() > MAX_TEXT_BYTES {
            return Err(self.too_long(MAX_TEXT_BYTES));
        }
        self.state = state;
        Ok(Some(record))
    }
}

impl Iterator for Records {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

fn csv_reader<R: Read>(delimiter: u8, input: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input)
}

/// A JSON object whose keys keep their order, and whose numbers keep their digits.
struct Ordered(Fields);

impl<'de> Deserialize<'de> for Ordered {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Ordered {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object on each line")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
