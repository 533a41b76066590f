//! Sentences with their values marked in place.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use slotwise_core::{Example, Span};

use crate::collector::Tally;
use crate::error::Fault;
use crate::json;

/// Which marks a format has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// `[text](slot)`, `[text](slot:canonical)`, `[text]{"entity": …}` and `[text][{"entity": …}]`.
    Rasa,
    /// Rasa's, and `[slot : text]`.
    Plain,
    /// `[slot](text)` and `[slot:entity](text)`. The label is left whole for the caller to split.
    Snips,
}

/// What Rasa says about a value, in a mark or in its JSON.
#[derive(Deserialize)]
pub(crate) struct Entity {
    entity: String,
    role: Option<String>,
    value: Option<Value>,
    group: Option<Value>,
}

impl Entity {
    /// A role makes a slot of its own, and a `value` other than the text is its preferred spelling.
    pub fn span(self, text: &str, bytes: Range<usize>, tally: &mut Tally) -> Span {
        tally.add("entity groups not used", usize::from(self.group.is_some()));
        let slot = match self.role {
            Some(role) => format!("{}.{role}", self.entity),
            None => self.entity,
        };
        let value = self.value.as_ref().map(json::plain);
        let canonical = value.filter(|value| value.trim() != text[bytes.clone()].trim());
        Span { canonical, ..Span::new(slot, bytes) }
    }
}

/// Takes the marks out of `line`. Brackets that are no mark stay in the text, and are counted.
pub(crate) fn parse(line: &str, dialect: Dialect, tally: &mut Tally) -> Result<Example, Fault> {
    let mut example = Example::default();
    let mut at = 0;
    while let Some(close) = line[at..].find(']').map(|length| at + length) {
        let open = line[at..close].rfind('[').map(|length| at + length);
        let mark = match open {
            Some(open) => {
                mark(&line[open + 1..close], &line[close + 1..], dialect).map_err(|f| f.after(close + 1))?
            }
            None => None,
        };
        let (Some(open), Some(Mark { text, entities, length })) = (open, mark) else {
            example.text.push_str(&line[at..=close]);
            at = close + 1;
            continue;
        };
        example.text.push_str(&line[at..open]);
        let bytes = example.text.len()..example.text.len() + text.len();
        example.text.push_str(text);
        example
            .spans
            .extend(entities.into_iter().map(|entity| entity.span(&example.text, bytes.clone(), tally)));
        at = close + 1 + length;
    }
    example.text.push_str(&line[at..]);
    example.spans.shrink_to_fit();
    let has_brackets = example.text.contains(['[', ']']);
    tally.add("sentences with square brackets that are no mark, kept as text", usize::from(has_brackets));
    Ok(example)
}

/// Whether `line` has a mark, even a broken one.
pub(crate) fn is_marked(line: &str) -> bool {
    line.contains(']')
        && parse(line, Dialect::Plain, &mut Tally::default())
            .map_or(true, |example| !example.spans.is_empty())
}

struct Mark<'a> {
    text: &'a str,
    entities: Vec<Entity>,
    /// The bytes it takes after its `]`.
    length: usize,
}

fn mark<'a>(inside: &'a str, after: &'a str, dialect: Dialect) -> Result<Option<Mark<'a>>, Fault> {
    let named = |slot: &str, value: Option<&str>| {
        vec![Entity {
            entity: slot.trim().into(),
            role: None,
            group: None,
            value: value.map(|value| value.trim().into()),
        }]
    };
    let (text, (entities, length)) = if let Some(rest) = after.strip_prefix('(') {
        let (label, _) = rest.split_once(')').ok_or_else(|| Fault::new("this `(` is never closed"))?;
        let length = label.len() + 2;
        match label.split_once(':') {
            _ if dialect == Dialect::Snips => (label, (named(inside, None), length)),
            Some((slot, canonical)) => (inside, (named(slot, Some(canonical)), length)),
            None => (inside, (named(label, None), length)),
        }
    } else if dialect == Dialect::Snips {
        return Ok(None);
    } else if after.starts_with('{') {
        (inside, leading_json(after).map(|(entity, length)| (vec![entity], length))?)
    } else if after.starts_with("[{") {
        (inside, leading_json(after)?)
    } else if let Some((slot, text)) =
        inside.split_once(':').filter(|(slot, _)| dialect == Dialect::Plain && is_name(slot))
    {
        (text.trim(), (named(slot, None), 0))
    } else {
        return Ok(None);
    };
    Ok(Some(Mark { text, entities, length }))
}

/// Keeps `[7:30]` and `[see also: this]` from being read as marks.
fn is_name(slot: &str) -> bool {
    slot.trim().starts_with(char::is_alphabetic) && (slot.ends_with(' ') || !slot.trim().contains(' '))
}

fn leading_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<(T, usize), Fault> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().ok_or_else(|| Fault::new("expected JSON"))?;
    Ok((value.map_err(|error| json::fault(text, &error))?, values.byte_offset()))
}

/// The sentence with Rasa's marks, unless brackets in its text would make it read back differently.
pub(crate) fn render(example: &Example, dialect: Dialect) -> Option<String> {
    let (mut line, mut at) = (String::new(), 0);
    for span in &example.spans {
        line.extend([&example.text[at..span.bytes.start], "[", example.value(span), "]"]);
        let is_plain = span.slot.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
        match &span.canonical {
            None if is_plain => line.extend(["(", &span.slot, ")"]),
            None => line += &serde_json::json!({"entity": span.slot}).to_string(),
            Some(value) => line += &serde_json::json!({"entity": span.slot, "value": value}).to_string(),
        }
        at = span.bytes.end;
    }
    line += &example.text[at..];
    let reads_back = || {
        parse(&line, dialect, &mut Tally::default()).is_ok_and(|read| {
            read.text == example.text
                && read.spans.iter().map(|span| &span.bytes).eq(example.spans.iter().map(|span| &span.bytes))
        })
    };
    (!example.text.contains(['[', ']']) || reads_back()).then_some(line)
}
