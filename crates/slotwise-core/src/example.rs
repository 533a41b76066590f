use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One value of a slot within a text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// The label, exactly as the user wrote it.
    pub slot: String,
    /// Where the value lies in the text.
    pub bytes: Range<usize>,
    /// The chance that a predicted value is right. Labelled values have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f32>,
    /// The value's preferred spelling, when it is a known synonym.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canonical: Option<String>,
}

impl Span {
    /// A labelled value, with no score.
    pub fn new(slot: impl Into<String>, bytes: Range<usize>) -> Self {
        Self { slot: slot.into(), bytes, score: None, canonical: None }
    }
}

/// A sentence with its values, labelled or predicted. Its spans are in text order and never overlap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Example {
    /// The sentence.
    pub text: String,
    /// Its values; none makes it a negative example.
    pub spans: Vec<Span>,
    /// What the sentence asks for, where the data says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
}

/// Why a span cannot belong to its text.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum SpanError {
    #[error("bytes {bytes:?} of slot `{slot}` are not a slice of {text:?}")]
    NotASlice { slot: String, bytes: Range<usize>, text: String },
    #[error("slot `{slot}` has an empty value")]
    Empty { slot: String },
    #[error("{value:?} has an empty slot name")]
    Unnamed { value: String },
    #[error("{first:?} overlaps {second:?}")]
    Overlap { first: String, second: String },
}

impl Example {
    /// Puts `spans` in text order and checks them against `text`.
    pub fn new(text: impl Into<String>, mut spans: Vec<Span>) -> Result<Self, SpanError> {
        spans.sort_by_key(|span| span.bytes.start);
        let example = Self { text: text.into(), spans, intent: None };
        example.check().map(|()| example)
    }

    /// Checks that every span is a named, non-blank slice of the text that starts after the last one ends.
    pub fn check(&self) -> Result<(), SpanError> {
        let mut previous: Option<&Span> = None;
        for span in &self.spans {
            let slot = || span.slot.clone();
            let Some(value) = self.text.get(span.bytes.clone()) else {
                return Err(SpanError::NotASlice {
                    slot: slot(),
                    bytes: span.bytes.clone(),
                    text: self.text.clone(),
                });
            };
            if value.trim().is_empty() {
                return Err(SpanError::Empty { slot: slot() });
            }
            if span.slot.trim().is_empty() {
                return Err(SpanError::Unnamed { value: value.into() });
            }
            if let Some(first) = previous.filter(|first| first.bytes.end > span.bytes.start) {
                return Err(SpanError::Overlap { first: self.value(first).into(), second: value.into() });
            }
            previous = Some(span);
        }
        Ok(())
    }

    /// The text of one of this example's spans.
    pub fn value(&self, span: &Span) -> &str {
        &self.text[span.bytes.clone()]
    }
}

impl AsRef<str> for Example {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_sorted_and_checked() {
        let example = Example::new("né à Paris", vec![Span::new("city", 7..12), Span::new("verb", 0..3)]);
        assert_eq!(example.unwrap().spans[0].slot, "verb");

        let refusal = |spans| Example::new("né à Paris", spans).unwrap_err();
        assert!(matches!(refusal(vec![Span::new("a", 0..2)]), SpanError::NotASlice { .. }));
        assert!(matches!(refusal(vec![Span::new("a", 7..40)]), SpanError::NotASlice { .. }));
        assert!(matches!(refusal(vec![Span::new("a", 3..4)]), SpanError::Empty { .. }));
        assert!(matches!(refusal(vec![Span::new(" ", 0..3)]), SpanError::Unnamed { .. }));
        assert!(matches!(
            refusal(vec![Span::new("a", 0..8), Span::new("b", 7..9)]),
            SpanError::Overlap { .. }
        ));
    }
}
