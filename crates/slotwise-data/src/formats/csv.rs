//! Tables with a token a row, or with a marked sentence a row.

use std::cmp::Reverse;

use csv::StringRecord;
use slotwise_core::Example;

use super::conll::{Layout, Rows};
use super::csv_output::unguard;
use super::{Fit, Format, has_extension};
use crate::collector::Collector;
use crate::error::Fault;
use crate::marks::{self, Dialect};
use crate::source::{Source, count_newlines};
use crate::{Error, ReadOptions, json};

pub(super) const FORMAT: Format = Format { name: "csv", fit, read };

const SAMPLE_BYTES: usize = 256 << 10;
const MAX_TITLE_ROWS: usize = 20;

// Column names, compared without letter case, spaces or punctuation.
const TOKEN: &[&str] = &["word", "words", "token", "tokens", "form"];
const TAG: &[&str] =
    &["nertag", "nertags", "ner", "tag", "tags", "label", "labels", "bio", "iob", "slot", "slots", "entity"];
const SENTENCE: &[&str] = &[
    "sentenceid",
    "sentenceidx",
    "sentenceno",
    "sentencenumber",
    "sentid",
    "sentence",
    "sent",
    "utteranceid",
];
const TEXT: &[&str] =
    &["annotation", "annotutt", "answerannotation", "text", "utterance", "sentence", "example", "query"];
const INTENT: &[&str] = &["intent"];

#[derive(Clone, Copy)]
struct Syntax {
    delimiter: u8,
    quoting: bool,
}

/// Later ones win ties, so that a lone column is not split at its commas. Tab files often leave `"` unescaped.
const SYNTAXES: [Syntax; 5] = [
    Syntax { delimiter: b'|', quoting: true },
    Syntax { delimiter: b',', quoting: true },
    Syntax { delimiter: b';', quoting: true },
    Syntax { delimiter: b'\t', quoting: false },
    Syntax { delimiter: b'\t', quoting: true },
];

impl Syntax {
    /// Each row with the bytes it takes, which start with any blank lines before it.
    fn rows(self, text: &str) -> impl Iterator<Item = (StringRecord, std::ops::Range<usize>)> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(self.delimiter).quoting(self.quoting).has_headers(false).flexible(true);
        let mut reader = builder.from_reader(text.as_bytes());
        std::iter::from_fn(move || {
            let (mut row, start) = (StringRecord::new(), reader.position().byte() as usize);
            // Valid text in memory, with rows of any length, leaves the reader nothing to fail on.
            reader.read_record(&mut row).ok()?.then(|| (row, start..reader.position().byte() as usize))
        })
    }
}

enum Shape {
    Tokens { layout: Layout, sentence: Option<usize> },
    Sentences { text: usize },
}

struct Table {
    syntax: Syntax,
    shape: Shape,
    /// The header's place among the rows.
    header: Option<usize>,
    columns: usize,
    intent: Option<usize>,
    /// How many column names are known, and how many rows are as wide as the header.
    evidence: (usize, usize),
}

fn column(header: &[&str], names: &[&str]) -> Option<usize> {
    let is = |cell: &str, name: &str| {
        cell.bytes()
            .filter(|byte| !b" _-#.:".contains(byte))
            .map(|byte| byte.to_ascii_lowercase())
            .eq(name.bytes())
    };
    names.iter().find_map(|name| header.iter().position(|cell| is(cell, name)))
}

fn filled(row: &[&str]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

fn is_marked(row: &[&str]) -> bool {
    row.iter().any(|cell| marks::is_marked(cell))
}

impl Table {
    fn of(source: &Source, options: &ReadOptions) -> Option<Self> {
        let sample = &source.text[..source.text.floor_char_boundary(SAMPLE_BYTES)];
        let is_table = options.format.is_some() || has_extension(source, &["csv", "tsv"]);
        let tables = SYNTAXES.into_iter().filter_map(|syntax| {
            let records: Vec<_> = syntax.rows(sample).take(super::SAMPLE_LINES).collect();
            let rows: Vec<Vec<&str>> =
                records.iter().map(|(row, _)| row.iter().map(str::trim).collect()).collect();
            Self::with(syntax, &rows, is_table, options)
        });
        tables.max_by_key(|table| (table.evidence.0, table.columns > 1, table.evidence.1))
    }

    fn with(syntax: Syntax, rows: &[Vec<&str>], is_table: bool, options: &ReadOptions) -> Option<Self> {
        let known = |row: &[&str]| {
            [TOKEN, TAG, SENTENCE, TEXT, INTENT].iter().filter(|names| column(row, names).is_some()).count()
        };
        let top = rows.iter().take(MAX_TITLE_ROWS).take_while(|row| !is_marked(row)).enumerate();
        let header = top.min_by_key(|(_, row)| Reverse((known(row), filled(row))));
        let table = |shape, header: Option<usize>, columns: usize| {
            let names = header.map_or(&[][..], |index| &rows[index]);
            let evidence = (known(names), rows.iter().filter(|row| row.len() == columns).count());
            Some(Self { syntax, shape, header, columns, intent: column(names, INTENT), evidence })
        };

        if let Some((index, names)) = header {
            let body = &rows[index + 1..];
            let tag = options
                .tag_column
                .map(|tag| tag.get() - 1)
                .filter(|&tag| tag < names.len())
                .or(column(names, TAG));
            if let (Some(token), Some(tag)) = (column(names, TOKEN), tag)
                && column(names, &TEXT[..1]).is_none()
            {
                let layout = Layout::named(names.len(), token, tag, body);
                return table(
                    Shape::Tokens { layout, sentence: column(names, SENTENCE) },
                    Some(index),
                    names.len(),
                );
            }
            if known(names) > 0 || is_table && filled(names) > 1 {
                let text = marked_column(body, names.len())
                    .or_else(|| column(names, if options.format.is_some() { TEXT } else { &TEXT[..3] }));
                if let Some(text) = text {
                    return table(Shape::Sentences { text }, Some(index), names.len());
                }
            }
        }
        let rows: Vec<_> = rows.iter().filter(|row| filled(row) > 0).cloned().collect();
        let columns = rows.first()?.len();
        // With tabs, this is CoNLL.
        if syntax.delimiter != b'\t'
            && let Some(layout) = Layout::of(&rows, options.tag_column).filter(|layout| layout.columns == 2)
        {
            return table(Shape::Tokens { layout, sentence: None }, None, 2);
        }
        let is_even = is_table && rows.iter().all(|row| row.len() == columns);
        table(Shape::Sentences { text: marked_column(&rows, columns).filter(|_| is_even)? }, None, columns)
    }
}

fn marked_column(rows: &[Vec<&str>], columns: usize) -> Option<usize> {
    let mut marked = vec![0; columns];
    for row in rows {
        marked.iter_mut().zip(row).for_each(|(count, cell)| *count += usize::from(marks::is_marked(cell)));
    }
    (0..columns).filter(|&column| marked[column] > 0).min_by_key(|&column| Reverse(marked[column]))
}

fn fit(source: &Source) -> Fit {
    if json::looks_like_json(&source.text) || has_extension(source, &["md", "yml", "yaml"]) {
        return Fit::No;
    }
    match Table::of(source, &ReadOptions::default()) {
        Some(table) if table.evidence.0 > 0 || has_extension(source, &["csv", "tsv"]) => Fit::Certain,
        table => Fit::Likely.when(table.is_some()),
    }
}

fn read(source: &Source, options: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    let table = Table::of(source, options).ok_or_else(|| {
        source.unreadable(Fault::new(
            "expected columns named `word` and `tag`, or a column of sentences with marks",
        ))
    })?;
    let mut rows = table.syntax.rows(&source.text);
    if let Some(header) = table.header {
        let top =
            rows.by_ref().take(header + 1).filter(|(row, _)| row.iter().any(|cell| !cell.trim().is_empty()));
        collector.tally.add("rows above the header skipped", top.count().saturating_sub(1));
        collector.tally.add(
            "rows taken as the header, though no column name is known",
            usize::from(table.evidence.0 == 0),
        );
    }
    let found = |collector: &Collector| collector.dataset.examples.len() + collector.problems.len();
    let found_before = found(collector);
    let (mut tokens, mut current_sentence) = (Rows::default(), String::new());
    for (row, bytes) in rows {
        let written = source.text[bytes.clone()].trim_start_matches(['\r', '\n']);
        let offset = bytes.end - written.len();
        let mut cells: Vec<&str> = row.iter().map(str::trim).collect();
        let is_blank = filled(&cells) == 0;
        let checked = check_row(&table, &cells, written);
        cells.resize(table.columns, "");
        let intent = table
            .intent
            .map(|column| unguard(cells[column]))
            .filter(|intent| !intent.is_empty())
            .map(str::to_owned);
        match &table.shape {
            Shape::Sentences { .. } if is_blank => {}
            &Shape::Sentences { text } if checked.is_ok() && cells[text].is_empty() => {
                collector.tally.add("rows without a sentence skipped", 1)
            }
            &Shape::Sentences { text } => {
                let parsed = checked.and_then(|()| {
                    marks::parse(unguard(cells[text]), Dialect::Plain, &mut collector.tally)
                        .map_err(|fault| fault.after(written.find(cells[text]).unwrap_or(0)))
                });
                collector.add_at(source, offset, parsed.map(|example| Example { intent, ..example }));
            }
            Shape::Tokens { layout, sentence } => {
                let starts_sentence = match sentence.map(|column| cells[column]) {
                    Some("") => false,
                    Some(id) => std::mem::replace(&mut current_sentence, id.into()) != id,
                    None => is_blank || follows_blank_line(&source.text[..offset]),
                };
                if starts_sentence {
                    tokens.end_sentence(source, collector);
                }
                if !is_blank {
                    tokens.intent = tokens.intent.take().or(intent);
                    tokens.push(
                        source,
                        offset,
                        checked.and_then(|()| layout.parse(&cells).map_err(|(_, fault)| fault)),
                        collector,
                    );
                }
            }
        }
    }
    let is_unbroken = tokens.is_open() && found(collector) == found_before;
    collector.tally.add(
        "sentences found, as no sentence column or blank row parts the tokens",
        usize::from(is_unbroken),
    );
    tokens.end_sentence(source, collector);
    Ok(())
}

fn follows_blank_line(before: &str) -> bool {
    count_newlines(&before.as_bytes()[before.trim_end_matches(['\r', '\n']).len()..]) > 1
}

/// Catches the two faults that a lenient CSV parser turns into wrong cells.
fn check_row(table: &Table, cells: &[&str], written: &str) -> Result<(), Fault> {
    if written.trim_end().contains('\n')
        && (written.matches('"').count() % 2 == 1 || matches!(table.shape, Shape::Tokens { .. }))
    {
        return Err(Fault::at(
            written.find('"').unwrap_or(0),
            "a quote is not closed on its row, and takes in the rows after it",
        ));
    }
    if cells.iter().skip(table.columns).any(|cell| !cell.is_empty()) {
        return Err(Fault::new(format!(
            "expected {} cells, found {}; quote any cell that holds the separator",
            table.columns,
            cells.len()
        )));
    }
    Ok(())
}
