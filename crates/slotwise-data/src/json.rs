//! What the JSON formats share: a file is a list of records, whether as lines, an array or one object.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use slotwise_core::Example;

use crate::Error;
use crate::collector::{Collector, Tally};
use crate::error::Fault;
use crate::source::{MAX_RECORD_BYTES, Source, offset_in};

/// Records that are looked at to recognise a format.
const SAMPLE_RECORDS: usize = 200;

/// An object whose values are not parsed yet.
pub(crate) type Object<'a> = BTreeMap<String, &'a RawValue>;

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|error| fault(json, &error))
}

/// Parses a slice of the source on which the rest of the file depends.
pub(crate) fn require<'a, T: Deserialize<'a>>(source: &Source, json: &'a str) -> Result<T, Error> {
    parse(json).map_err(|fault| source.unreadable(fault.after(offset_in(&source.text, json))))
}

pub(crate) fn fault(json: &str, error: &serde_json::Error) -> Fault {
    let line_start: usize =
        json.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let message = error.to_string();
    // serde counts lines from the record, which would contradict the file's line.
    let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let message = if error.is_data() { message.into() } else { format!("invalid JSON: {message}") };
    Fault::at(line_start + error.column().saturating_sub(1), message)
}

/// Tells JSON from text that merely starts with a bracket, such as `[Paris](city)`.
pub(crate) fn looks_like_json(text: &str) -> bool {
    let text = text.trim_start();
    let starts = |bracket, nexts: &[&str]| {
        text.strip_prefix(bracket)
            .is_some_and(|rest| nexts.iter().any(|next| rest.trim_start().starts_with(next)))
    };
    starts('{', &["\"", "}", "'"]) || starts('[', &["{", "[", "]", "\"", "null"])
}

/// Several lines are tried, so that a broken first record is reported as one bad line.
fn is_json_lines(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).take(3).peekable();
    let is_record = |line: &str| {
        let opens = line.starts_with('{') || line.starts_with("[\"");
        opens && serde_json::from_str::<IgnoredAny>(line).is_ok()
    };
    lines.peek().is_some_and(|first| first.starts_with("{\"") && first.ends_with('}') || is_record(first))
        || text.trim_start().starts_with('{') && lines.skip(1).filter(|line| is_record(line)).count() == 2
}

/// The records of a file. Only a broken document fails here; a broken line is a record like any other.
pub(crate) fn records(text: &str) -> Result<Box<dyn Iterator<Item = &str> + '_>, Fault> {
    if is_json_lines(text) {
        return Ok(Box::new(text.lines().map(str::trim).filter(|line| !line.is_empty())));
    }
    let values: Vec<&RawValue> = if text.trim_start().starts_with('[') {
        parse(text)?
    } else {
        let values = serde_json::Deserializer::from_str(text).into_iter();
        values.collect::<Result<_, _>>().map_err(|error| fault(text, &error))?
    };
    Ok(Box::new(values.into_iter().map(RawValue::get)))
}

pub(crate) fn source_records<'a>(source: &'a Source) -> Result<impl Iterator<Item = &'a str>, Error> {
    records(&source.text).map_err(|fault| source.unreadable(fault))
}

/// Makes a record into an example, or into nothing once the reason is counted.
pub(crate) type Parsed = Result<Option<Example>, Fault>;

/// Collects each of `records`, which are slices of the source.
pub(crate) fn collect<'a>(
    source: &Source,
    records: impl IntoIterator<Item = &'a str>,
    collector: &mut Collector,
    mut parse: impl FnMut(&'a str, &mut Tally) -> Parsed,
) {
    for record in records {
        if record == "null" {
            collector.tally.add("null items skipped", 1);
        } else if record.len() > MAX_RECORD_BYTES {
            let message = format!("the record is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20);
            collector.add(source, record, Err(Fault::new(message)));
        } else if let Some(parsed) = parse(record, &mut collector.tally).transpose() {
            collector.add(source, record, parsed);
        }
    }
}

/// Collects every record of the source.
pub(crate) fn collect_all<'a>(
    source: &'a Source,
    collector: &mut Collector,
    parse: impl FnMut(&'a str, &mut Tally) -> Parsed,
) -> Result<(), Error> {
    collect(source, source_records(source)?, collector, parse);
    Ok(())
}

/// The keys of a file's first records. `a.b` is a key within `a`, and `*.b` one within any key.
#[derive(Default)]
pub(crate) struct Keys(BTreeSet<String>);

impl Keys {
    pub fn of(text: &str) -> Self {
        let mut keys = BTreeSet::new();
        let records = looks_like_json(text).then(|| records(text).ok()).flatten();
        for record in records.into_iter().flatten().take(SAMPLE_RECORDS) {
            let object = match parse::<(IgnoredAny, Object)>(record) {
                Ok((_, beside_text)) => {
                    beside_text.into_iter().map(|(key, value)| (format!("[].{key}"), value)).collect()
                }
                Err(_) => parse::<Object>(record).unwrap_or_default(),
            };
            for (key, value) in object {
                let inner = value.get().trim_start_matches('[');
                let mut inner = serde_json::Deserializer::from_str(inner).into_iter::<Object>();
                for inner_key in inner.next().and_then(Result::ok).unwrap_or_default().into_keys() {
                    keys.extend([format!("{key}.{inner_key}"), format!("*.{inner_key}")]);
                }
                keys.insert(key);
            }
        }
        Self(keys)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains(key)
    }

    pub fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.has(key))
    }
}

/// A string without its quotes, and any other value as JSON.
pub(crate) fn plain(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Undoes a map's sorting, given where the first item under each key lies in the file.
pub(crate) fn in_file_order<'a, T>(
    map: BTreeMap<String, T>,
    first: impl Fn(&T) -> Option<&'a RawValue>,
) -> Vec<(String, T)> {
    let mut entries: Vec<_> = map.into_iter().collect();
    entries.sort_by_key(|(_, items)| first(items).map(|item| item.get().as_ptr()));
    entries
}
