//! CSV for spreadsheets: a row a sentence, with a column for each slot. No cell can become a formula.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::value::RawValue;

use crate::json;
use crate::marks::{self, Dialect};
use crate::write::{Draft, Keeps, Row, Style};

pub(super) const STYLE: Style = Style {
    name: super::csv::FORMAT.name,
    needs_survey: true,
    keeps: Keeps { scores: false, canonical: true, fields: true },
    write,
    finish: |draft| write_header(draft, &[]),
};

/// Whether a spreadsheet would run `cell` once any leading apostrophes are gone. A signed number is safe.
fn is_formula(cell: &str) -> bool {
    let cell = cell.trim_start_matches('\'');
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    cell.starts_with(['\t', '\r', '\n'])
        || !is_number && cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

fn guard(cell: &str) -> Cow<'_, str> {
    if is_formula(cell) { format!("'{cell}").into() } else { cell.into() }
}

pub(super) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|cell| is_formula(cell)).unwrap_or(cell)
}

/// Every cell is quoted, so that `a;=1+1` stays one cell where a spreadsheet splits at semicolons too.
fn write_cells(draft: &mut Draft, cells: impl Iterator<Item = String>) {
    let mut builder = csv::WriterBuilder::new();
    let mut writer =
        builder.quote_style(csv::QuoteStyle::Always).buffer_capacity(256).from_writer(&mut draft.bytes);
    writer.write_record(cells.map(|cell| guard(&cell).into_owned())).expect("writing to memory cannot fail");
}

/// Writes the header unless it is written. The first record's fields become the first columns.
fn write_header(draft: &mut Draft, fields: &[(String, Box<RawValue>)]) {
    if draft.heading.is_some() {
        return;
    }
    let names: Vec<String> = fields.iter().map(|(name, _)| name.clone()).collect();
    let mut own: Vec<String> = vec!["text".into(), "annotation".into()];
    own.extend((!draft.content.predicted).then(|| "intent".into()));
    own.extend(draft.content.slots.iter().cloned());
    let renamed =
        names.iter().map(|name| if own.contains(name) { format!("input_{name}") } else { name.clone() });
    write_cells(draft, renamed.chain(own.iter().cloned()));
    draft.heading = Some(names);
}

fn write(draft: &mut Draft, Row { example, fields }: Row) {
    write_header(draft, fields);
    let mut by_name: HashMap<&String, Vec<&RawValue>> = HashMap::new();
    fields.iter().rev().for_each(|(name, value)| by_name.entry(name).or_default().push(value));
    let mut cells: Vec<String> = draft
        .heading
        .iter()
        .flatten()
        .map(|name| {
            let value = by_name.get_mut(name).and_then(Vec::pop).map_or("null", RawValue::get);
            json::parse::<Option<String>>(value).map_or_else(|_| value.into(), Option::unwrap_or_default)
        })
        .collect();
    draft.tally.add("fields left out, as the first record lacks them", by_name.values().map(Vec::len).sum());

    draft.tally.add("intents left out", usize::from(draft.content.predicted && example.intent.is_some()));
    let marked = marks::render(example, Dialect::Plain);
    draft.tally.add(
        "annotations left empty, as brackets in the text would read as marks",
        usize::from(marked.is_none()),
    );
    cells.extend([example.text.clone(), marked.unwrap_or_default()]);
    cells.extend((!draft.content.predicted).then(|| example.intent.clone().unwrap_or_default()));
    cells.extend(draft.content.slots.iter().map(|slot| {
        let values = example.spans.iter().filter(|span| span.slot == *slot).map(|span| example.value(span));
        values.collect::<Vec<_>>().join(" | ")
    }));
    write_cells(draft, cells.into_iter());
}
