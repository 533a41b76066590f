//! GLiNER's training data: tokens, and spans as their first and last token.

use serde::Deserialize;
use slotwise_core::{Example, Span};

use super::{Fit, Format};
use crate::error::Fault;
use crate::json;

pub(super) const FORMAT: Format = Format {
    name: "gliner",
    fit: |source| Fit::Certain.when(source.keys().has("tokenized_text")),
    read: |source, _, collector| json::collect_all(source, collector, |record, _| parse(record).map(Some)),
};

#[derive(Deserialize)]
struct Record {
    tokenized_text: Vec<String>,
    ner: Vec<(usize, usize, String)>,
}

fn parse(record: &str) -> Result<Example, Fault> {
    let Record { tokenized_text: tokens, ner } = json::parse(record)?;
    let starts: Vec<usize> =
        tokens.iter().scan(0, |next, token| Some(std::mem::replace(next, *next + token.len() + 1))).collect();
    let span = |(first, last, slot): (usize, usize, String)| {
        if first > last || last >= tokens.len() {
            return Err(Fault::new(format!("tokens {first} to {last} are not among these {}", tokens.len())));
        }
        Ok(Span::new(slot, starts[first]..starts[last] + tokens[last].len()))
    };
    Ok(Example {
        text: tokens.join(" "),
        spans: ner.into_iter().map(span).collect::<Result<_, _>>()?,
        intent: None,
    })
}
