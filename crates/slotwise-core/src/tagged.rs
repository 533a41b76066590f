use serde::{Deserialize, Serialize};

use crate::{Example, Span};

/// A sentence and its values as users see them. Serialized, it is a line of the native format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tagged {
    /// The sentence, unchanged.
    pub text: String,
    /// Its values, in text order.
    pub slots: Vec<SlotValue>,
    /// What the sentence asks for, where labelled data says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
}

/// One value, with offsets in code points, as Python counts them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotValue {
    /// The label, exactly as in the training data.
    pub slot: String,
    /// Exactly the code points `start..end` of the text.
    pub value: String,
    /// The first code point.
    pub start: usize,
    /// One past the last code point.
    pub end: usize,
    /// The chance that the value is right. Every predicted value has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f32>,
    /// The value's preferred spelling, when it is a known synonym.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canonical: Option<String>,
}

impl From<Example> for Tagged {
    fn from(Example { text, spans, intent }: Example) -> Self {
        let (mut byte, mut end) = (0, 0);
        let slots = spans
            .into_iter()
            .map(|Span { slot, bytes, score, canonical }| {
                let start = end + text[byte..bytes.start].chars().count();
                byte = bytes.end;
                let value = text[bytes].to_owned();
                end = start + value.chars().count();
                SlotValue { slot, value, start, end, score, canonical }
            })
            .collect();
        Self { text, slots, intent }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_count_code_points() {
        let spans = vec![Span::new("dish", 9..14), Span::new("city", 18..24)];
        let tagged = Tagged::from(Example::new("🍕🍕 pizza in İzmir", spans).unwrap());
        let found: Vec<_> = tagged.slots.iter().map(|s| (s.value.as_str(), s.start, s.end)).collect();
        assert_eq!(found, [("pizza", 3, 8), ("İzmir", 12, 17)]);
    }
}
