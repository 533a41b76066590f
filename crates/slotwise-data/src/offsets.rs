//! Between bytes and the offsets that other tools count.

use std::ops::Range;

use slotwise_core::{Example, Span};

use crate::error::Fault;

/// Finds the bytes behind offsets into one text.
pub(crate) struct Offsets<'a> {
    text: &'a str,
    /// The byte at each offset, or nothing where the text is ASCII. The middle of a surrogate pair has none.
    bytes: Option<Vec<Option<usize>>>,
}

impl<'a> Offsets<'a> {
    pub fn code_points(text: &'a str) -> Self {
        Self::new(text, |_| 1)
    }

    pub fn utf16(text: &'a str) -> Self {
        Self::new(text, char::len_utf16)
    }

    fn new(text: &'a str, width: fn(char) -> usize) -> Self {
        let starts = text.char_indices().flat_map(|(byte, c)| [Some(byte), None].into_iter().take(width(c)));
        Self { text, bytes: (!text.is_ascii()).then(|| starts.chain([Some(text.len())]).collect()) }
    }

    fn byte(&self, offset: i64) -> Option<usize> {
        let offset = usize::try_from(offset).ok()?;
        match &self.bytes {
            Some(bytes) => *bytes.get(offset)?,
            None => (offset <= self.text.len()).then_some(offset),
        }
    }

    /// The bytes of `start..end`, which must spell `value` if one is given.
    pub fn bytes(&self, start: i64, end: i64, value: Option<&str>) -> Result<Range<usize>, Fault> {
        let fault = |what: String| {
            let shown: String = self.text.chars().take(200).collect();
            Fault::new(format!("offsets {start}..{end} {what} {shown:?}"))
        };
        let (Some(first), Some(last)) = (self.byte(start), self.byte(end)) else {
            return Err(fault("lie outside".into()));
        };
        let slice = self.text.get(first..last).ok_or_else(|| fault("are reversed in".into()))?;
        match value {
            Some(value) if value.trim() != slice.trim() => {
                Err(fault(format!("give {slice:?}, not {value:?}, in")))
            }
            _ => Ok(first..last),
        }
    }
}

/// Each span with its range in code points, in one pass over the text.
pub(crate) fn code_points(example: &Example) -> impl Iterator<Item = (&Span, Range<usize>)> {
    let (is_ascii, mut byte, mut end) = (example.text.is_ascii(), 0, 0);
    example.spans.iter().map(move |span| {
        if is_ascii {
            return (span, span.bytes.clone());
        }
        let start = end + example.text[byte..span.bytes.start].chars().count();
        (byte, end) = (span.bytes.end, start + example.value(span).chars().count());
        (span, start..end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slice_is_found_by_both_counts() {
        let text = "🍕é in İzmir 价";
        let edges: Vec<usize> = (0..=text.len()).filter(|&byte| text.is_char_boundary(byte)).collect();
        for (start, &first) in edges.iter().enumerate() {
            for (end, &last) in edges.iter().enumerate().skip(start) {
                let units = |byte: usize| text[..byte].encode_utf16().count() as i64;
                assert_eq!(Offsets::code_points(text).bytes(start as i64, end as i64, None), Ok(first..last));
                assert_eq!(Offsets::utf16(text).bytes(units(first), units(last), None), Ok(first..last));
            }
        }
        assert!(Offsets::utf16(text).bytes(1, 3, None).is_err(), "half of a surrogate pair");
    }
}
