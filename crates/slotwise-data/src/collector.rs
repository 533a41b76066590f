//! The one place where every format's sentences are trimmed, checked and counted.

use std::collections::BTreeMap;

use slotwise_core::{Example, MAX_TEXT_BYTES, Span};

use crate::dataset::{Dataset, Origin};
use crate::error::{Fault, Problem};
use crate::source::{Source, offset_in};
use crate::synonyms::{Declared, Scope, add_canonical};

/// How often each thing worth telling the user happened.
#[derive(Default)]
pub(crate) struct Tally(BTreeMap<&'static str, usize>);

impl Tally {
    #[inline]
    pub fn add(&mut self, what: &'static str, count: usize) {
        if count > 0 {
            *self.0.entry(what).or_default() += count;
        }
    }

    pub fn drain(&mut self) -> impl Iterator<Item = String> + use<> {
        std::mem::take(&mut self.0).into_iter().map(|(what, count)| format!("{what}: {count}"))
    }
}

/// Gathers what the readers find, a file at a time.
#[derive(Default)]
pub(crate) struct Collector {
    pub dataset: Dataset,
    pub problems: Vec<Problem>,
    /// Counts for the current file.
    pub tally: Tally,
    pub synonyms: Declared,
}

impl Collector {
    /// Takes the outcome of parsing `piece`, a slice of the source.
    pub fn add(&mut self, source: &Source, piece: &str, parsed: Result<Example, Fault>) {
        self.add_at(source, offset_in(&source.text, piece), parsed);
    }

    /// Takes the outcome of parsing what starts at byte `offset` of the source.
    pub fn add_at(&mut self, source: &Source, offset: usize, parsed: Result<Example, Fault>) {
        match parsed.and_then(|example| self.tidy(example)) {
            Ok(example) => {
                for span in &example.spans {
                    if let Some(canonical) = &span.canonical {
                        self.add_synonym(Scope::Slot(span.slot.clone()), example.value(span), canonical);
                    }
                }
                let origin = Origin { file: self.dataset.files.len(), line: source.line_at(offset) };
                self.dataset.origins.push(origin);
                self.dataset.examples.push(example);
            }
            Err(fault) => self.problems.push(source.problem(fault.after(offset))),
        }
    }

    /// Declares `value` another spelling of `canonical`.
    pub fn add_synonym(&mut self, scope: Scope, value: &str, canonical: &str) {
        let conflicts = usize::from(!self.synonyms.add(scope, value, canonical));
        self.tally.add("synonyms given a second meaning, where the first is kept", conflicts);
    }

    fn tidy(&mut self, mut example: Example) -> Result<Example, Fault> {
        if example.text.len() > MAX_TEXT_BYTES {
            let limit = MAX_TEXT_BYTES >> 20;
            return Err(Fault::new(format!("the sentence is longer than the limit of {limit} MiB")));
        }
        example.spans.sort_by_key(|span| span.bytes.start);
        let trimmed = example.spans.iter_mut().map(|span| usize::from(trim(span, &example.text))).sum();
        let spans = example.spans.len();
        example.spans.dedup();
        example.check().map_err(|error| Fault::new(error.to_string()))?;
        self.tally.add("spans trimmed of white space at an edge", trimmed);
        self.tally.add("spans given twice and kept once", spans - example.spans.len());
        Ok(example)
    }

    /// Turns the current file's counts into notices.
    pub fn close_file(&mut self, source: &Source) {
        let path = source.path.display();
        self.dataset.notices.extend(self.tally.drain().map(|count| format!("{path}: {count}")));
        self.dataset.files.push(source.path.into());
    }

    pub fn finish(self) -> Dataset {
        let Self { mut dataset, synonyms, .. } = self;
        dataset.synonyms = synonyms.resolve(&dataset.examples);
        if !dataset.synonyms.is_empty() {
            dataset.examples.iter_mut().for_each(|example| add_canonical(example, &dataset.synonyms));
        }
        dataset
    }
}

/// Returns whether the span had white space at an edge.
fn trim(span: &mut Span, text: &str) -> bool {
    let is_visible = |byte: usize| text.as_bytes().get(byte).is_some_and(u8::is_ascii_graphic);
    if is_visible(span.bytes.start) && is_visible(span.bytes.end.wrapping_sub(1)) {
        return false;
    }
    let Some(value) = text.get(span.bytes.clone()).map(str::trim) else { return false };
    let shrinks = value.len() < span.bytes.len();
    let start = offset_in(text, value);
    span.bytes = start..start + value.len();
    shrinks
}
