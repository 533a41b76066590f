//! A token a line with its tag in some column, and a blank line between sentences.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use slotwise_core::Example;

use super::{Fit, Format, SAMPLE_LINES};
use crate::collector::Collector;
use crate::error::Fault;
use crate::source::{Source, offset_in};
use crate::splitter::{MAX_COLUMNS, Splitter};
use crate::tags::{Sentence, Tag};
use crate::write::{Draft, Keeps, Row, Style};
use crate::{Error, ReadOptions};

pub(super) const FORMAT: Format = Format {
    name: "conll",
    fit: |source| Fit::Likely.when(Layout::of(&sample(source), None).is_some()),
    read,
};

/// Which columns hold what.
pub(super) struct Layout {
    pub columns: usize,
    pub token: usize,
    pub tag: usize,
    /// Whether tags are labels without `B-` or `I-`, so that a run of one label is a span.
    bare: bool,
    /// Whether bare labels leave no word outside, as parts of speech do. Each word is then a span of its own.
    each_word: bool,
    /// Whether an earlier column holds tags too.
    has_rival: bool,
}

impl Layout {
    pub fn of(rows: &[Vec<&str>], tag_column: Option<NonZeroUsize>) -> Option<Self> {
        let mut widths: BTreeMap<usize, usize> = BTreeMap::new();
        rows.iter().for_each(|row| *widths.entry(row.len()).or_default() += 1);
        let (columns, _) =
            widths.into_iter().filter(|&(width, _)| width > 1).max_by_key(|&(_, rows)| rows)?;
        let full = || rows.iter().filter(|row| row.len() == columns);
        let holds_tags =
            |&column: &usize| 2 * full().filter(|row| Tag::parse(row[column]).is_some()).count() > rows.len();
        let tag = match tag_column {
            Some(column) => Some(column.get() - 1).filter(|&column| column < columns)?,
            None => (0..columns).rfind(holds_tags)?,
        };
        let is_index = |column: usize| columns > 2 && full().all(|row| row[column].parse::<f32>().is_ok());
        let others = || (0..columns).filter(|&column| column != tag);
        let token = others().find(|&column| !is_index(column)).or(others().next())?;
        let has_rival = tag_column.is_none() && others().any(|column| column != token && holds_tags(&column));
        Some(Self { has_rival, ..Self::named(columns, token, tag, rows) })
    }

    pub fn named(columns: usize, token: usize, tag: usize, rows: &[Vec<&str>]) -> Self {
        let tags = || {
            rows.iter()
                .filter_map(|row| row.get(tag))
                .filter(|tag| !tag.is_empty())
                .map(|tag| Tag::parse(tag))
        };
        let bare =
            tags().any(|tag| tag.is_none()) && tags().all(|tag| matches!(tag, None | Some(Tag::Outside)));
        // The line that opens a CoNLL-2003 document has an `O` of its own.
        let mut words = rows.iter().filter(|row| row.get(token) != Some(&"-DOCSTART-"));
        let each_word =
            words.all(|row| row.get(tag).is_none_or(|tag| tag.is_empty() || Tag::parse(tag).is_none()));
        Self { columns, token, tag, bare, each_word, has_rival: false }
    }

    /// The token and tag of a row, or the cell at fault and why.
    #[inline]
    pub fn parse<'a>(&self, cells: &[&'a str]) -> Result<(&'a str, Tag<'a>), (usize, Fault)> {
        if cells.len() != self.columns {
            return Err((0, Fault::new(format!("expected {} columns, found {}", self.columns, cells.len()))));
        }
        let tag = match Tag::require(cells[self.tag]) {
            Err(_) if self.bare && !cells[self.tag].is_empty() => {
                Tag::Within { slot: cells[self.tag], opens: self.each_word, closes: false }
            }
            tag => tag.map_err(|fault| (self.tag, fault))?,
        };
        Ok((cells[self.token], tag))
    }
}

fn sample<'a>(source: &'a Source) -> Vec<Vec<&'a str>> {
    let lines = source.filled_lines().filter(|line| !line.starts_with('#')).take(SAMPLE_LINES);
    let cells = |line: &'a str| {
        if line.contains('\t') {
            split_at_tabs(line).take(MAX_COLUMNS).collect()
        } else {
            line.split_ascii_whitespace().take(MAX_COLUMNS).collect()
        }
    };
    lines.map(cells).collect()
}

fn split_at_tabs(line: &str) -> impl Iterator<Item = &str> {
    line.trim_ascii().split('\t').map(str::trim_ascii)
}

/// The sentence being read from rows, in this format or from CSV.
#[derive(Default)]
pub(super) struct Rows {
    sentence: Sentence,
    start: Option<usize>,
    faulty: bool,
    pub intent: Option<String>,
}

impl Rows {
    /// Takes the row at byte `offset` of the source.
    #[inline]
    pub fn push(
        &mut self,
        source: &Source,
        offset: usize,
        row: Result<(&str, Tag), Fault>,
        collector: &mut Collector,
    ) {
        self.start.get_or_insert(offset);
        match row {
            Ok((token, tag)) => self.sentence.push(token, tag),
            Err(fault) => {
                self.faulty = true;
                collector.add_at(source, offset, Err(fault));
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.start.is_some()
    }

    pub fn end_sentence(&mut self, source: &Source, collector: &mut Collector) {
        let Some(start) = self.start.take() else { return };
        let example = Example { intent: self.intent.take(), ..self.sentence.take(&mut collector.tally) };
        if !std::mem::take(&mut self.faulty) {
            collector.add_at(source, start, Ok(example));
        }
    }
}

fn read(source: &Source, options: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    let layout = Layout::of(&sample(source), options.tag_column).ok_or_else(|| {
        source.unreadable(Fault::new(match options.tag_column {
            Some(column) => {
                format!("--tag-column is {column}, but the lines have no such column beside a token")
            }
            None => "no column holds tags such as O or B-city; name one with --tag-column".into(),
        }))
    })?;
    if layout.has_rival {
        collector
            .tally
            .add("several columns hold tags, so choose with --tag-column; the one read", layout.tag + 1);
    }
    let (mut rows, mut cells, mut lines) = (Rows::default(), Vec::new(), Splitter::new(&source.text));
    while let Some(line) = lines.next_line(&mut cells) {
        if cells.is_empty() || cells.contains(&"-DOCSTART-") {
            rows.end_sentence(source, collector);
            continue;
        }
        // Between tabs, tokens and labels may hold spaces.
        if cells.len() != layout.columns && line.contains('\t') {
            cells = split_at_tabs(line).take(MAX_COLUMNS).collect();
        }
        let row = layout.parse(&cells);
        // `#` is also a token, so a comment is a line before a sentence that is not a row.
        if rows.start.is_none()
            && let Some(comment) = line.strip_prefix('#')
            && row.is_err()
        {
            if let Some((_, intent)) =
                comment.split_once(['=', ':']).filter(|(key, _)| key.trim() == "intent")
            {
                rows.intent = Some(intent.trim().into());
            }
            continue;
        }
        let row = row.map_err(|(cell, fault)| fault.after(offset_in(line, cells[cell])));
        rows.push(source, offset_in(&source.text, line), row, collector);
    }
    rows.end_sentence(source, collector);
    Ok(())
}

pub(super) const STYLE: Style = Style {
    name: FORMAT.name,
    needs_survey: false,
    keeps: Keeps { scores: false, canonical: false, fields: false },
    write,
    finish: |_| {},
};

/// Writes `token<TAB>tag` in IOB2. Tokens end at white space and at the edges of values.
fn write(draft: &mut Draft, Row { example, .. }: Row) {
    let names = || example.spans.iter().map(|span| &span.slot).chain(&example.intent);
    let text = &*example.text;
    if text.trim().is_empty()
        || text.contains("-DOCSTART-")
        || names().any(|name| name.contains(char::is_control))
    {
        return draft.tally.add("sentences left out, being blank or breaking the columns", 1);
    }
    if let Some(intent) = &example.intent {
        draft.raw("# intent = ").raw(intent).raw("\n");
    }
    let (mut next_start, mut respaced) = (0, false);
    let mut write_tokens = |part: &str, slot: Option<&str>| {
        for (index, token) in part.split_whitespace().enumerate() {
            let start = offset_in(text, token);
            respaced |= start != next_start || start > 0 && text.as_bytes()[start - 1] != b' ';
            next_start = start + token.len() + 1;
            match slot {
                Some(slot) => {
                    draft.raw(token).raw(if index == 0 { "\tB-" } else { "\tI-" }).raw(slot).raw("\n")
                }
                None => draft.raw(token).raw("\tO\n"),
            };
        }
    };
    let mut at = 0;
    for span in &example.spans {
        write_tokens(&text[at..span.bytes.start], None);
        write_tokens(example.value(span), Some(&span.slot));
        at = span.bytes.end;
    }
    write_tokens(&text[at..], None);
    respaced |= next_start != text.len() + 1;
    draft
        .raw("\n")
        .tally
        .add("sentences whose spacing changes, as they are cut into tokens", usize::from(respaced));
}
