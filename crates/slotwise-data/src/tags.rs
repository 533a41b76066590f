//! Sentences given as tokens with a tag each.

use slotwise_core::{Example, Span};

use crate::collector::Tally;
use crate::error::Fault;

/// One token's tag, in any of IOB1, IOB2, BIOES, BILOU and BMES.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tag<'a> {
    Outside,
    Within { slot: &'a str, opens: bool, closes: bool },
}

impl<'a> Tag<'a> {
    #[inline]
    pub fn parse(tag: &'a str) -> Option<Self> {
        let (opens, closes) = match tag.as_bytes() {
            [b'O' | b'o'] => return Some(Self::Outside),
            [prefix, b'-', _, ..] => match prefix.to_ascii_uppercase() {
                b'B' => (true, false),
                b'I' | b'M' => (false, false),
                b'E' | b'L' => (false, true),
                b'S' | b'U' => (true, true),
                _ => return None,
            },
            _ => return None,
        };
        Some(Self::Within { slot: &tag[2..], opens, closes })
    }

    #[inline]
    pub fn require(tag: &'a str) -> Result<Self, Fault> {
        Self::parse(tag)
            .ok_or_else(|| Fault::new(format!("{tag:?} is not a tag such as O, B-city or I-city")))
    }
}

/// Joins tokens with single spaces and their tags into spans, by conlleval's rules.
#[derive(Default)]
pub(crate) struct Sentence {
    text: String,
    spans: Vec<Span>,
    open: bool,
    strays: usize,
}

impl Sentence {
    #[inline(always)]
    pub fn push(&mut self, token: &str, tag: Tag) {
        if !self.text.is_empty() {
            self.text.push(' ');
        }
        let start = self.text.len();
        self.text.push_str(token);
        let Tag::Within { slot, opens, closes } = tag else {
            self.open = false;
            return;
        };
        match self.spans.last_mut() {
            Some(span) if self.open && !opens && span.slot == slot => span.bytes.end = self.text.len(),
            _ => {
                self.strays += usize::from(!opens);
                self.spans.push(Span::new(slot, start..self.text.len()));
            }
        }
        self.open = !closes;
    }

    /// Hands over the sentence in allocations of its exact size, and keeps the buffers for the next.
    pub fn take(&mut self, tally: &mut Tally) -> Example {
        tally.add("spans opened by an I- tag, as conlleval reads them", std::mem::take(&mut self.strays));
        let mut spans = Vec::with_capacity(self.spans.len());
        spans.append(&mut self.spans);
        let example = Example { text: self.text.clone(), spans, intent: None };
        self.text.clear();
        self.open = false;
        example
    }
}

/// The sentence of two parallel lists.
pub(crate) fn join(
    tokens: &[impl AsRef<str>],
    tags: &[impl AsRef<str>],
    tally: &mut Tally,
) -> Result<Example, Fault> {
    if tokens.len() != tags.len() {
        return Err(Fault::new(format!("{} tokens have {} tags", tokens.len(), tags.len())));
    }
    let mut sentence = Sentence::default();
    for (token, tag) in tokens.iter().zip(tags) {
        sentence.push(token.as_ref(), Tag::require(tag.as_ref().trim())?);
    }
    Ok(sentence.take(tally))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scheme_gives_conllevals_spans() {
        for (tags, expected) in [
            ("B-x I-x O B-from-city", "x=a b|from-city=d"),
            ("I-x I-x B-x I-y", "x=a b|x=c|y=d"),
            ("B-x E-x S-x I-x", "x=a b|x=c|x=d"),
            ("B-x I-x L-x U-x", "x=a b c|x=d"),
            ("O B-x M-x E-x", "x=b c d"),
        ] {
            let tags: Vec<&str> = tags.split(' ').collect();
            let example = join(&["a", "b", "c", "d"], &tags, &mut Tally::default()).unwrap();
            let spans: Vec<_> =
                example.spans.iter().map(|s| format!("{}={}", s.slot, example.value(s))).collect();
            assert_eq!(spans.join("|"), expected);
        }
    }
}
