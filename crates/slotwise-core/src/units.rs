use std::collections::BTreeMap;
use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

/// A text cut into the pieces that values are made of: a run of letters with their marks, a run of digits,
/// one ideograph or kana, or any other grapheme. White space belongs to no unit.
#[derive(Clone, Debug)]
pub struct Units<'a> {
    text: &'a str,
    bytes: Vec<Range<usize>>,
}

/// A value as the models see it.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitSpan {
    /// The slot's place in its schema.
    pub slot: usize,
    /// The units of the value.
    pub units: Range<usize>,
    /// The chance that it is right; 1 for a labelled value.
    pub score: f32,
}

/// Gives each overlap to the higher score, and puts the spans in text order.
pub fn without_overlaps(mut spans: Vec<UnitSpan>) -> Vec<UnitSpan> {
    spans.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept = BTreeMap::<usize, UnitSpan>::new();
    for span in spans {
        if kept.range(..span.units.end).next_back().is_none_or(|(_, last)| last.units.end <= span.units.start)
        {
            kept.insert(span.units.start, span);
        }
    }
    kept.into_values().collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Space,
    Letter,
    Digit,
    Single,
}

fn kind(grapheme: &str) -> Kind {
    match grapheme.chars().next() {
        _ if grapheme.chars().all(char::is_whitespace) => Kind::Space,
        Some(c) if is_written_without_spaces(c) => Kind::Single,
        Some(c) if c.is_numeric() => Kind::Digit,
        Some(c) if c.is_alphabetic() => Kind::Letter,
        _ => Kind::Single,
    }
}

/// In these scripts a run of letters is a whole clause, so values must be able to end anywhere.
fn is_written_without_spaces(c: char) -> bool {
    matches!(c,
        '\u{0E00}'..='\u{0EFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{17FF}' // Thai, Lao, Myanmar, Khmer
        | '\u{3005}'..='\u{30FF}' | '\u{31F0}'..='\u{31FF}' | '\u{FF66}'..='\u{FF9F}' // kana
        | '\u{3400}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}') // ideographs
}

impl<'a> Units<'a> {
    /// Cuts `text`.
    pub fn new(text: &'a str) -> Self {
        let mut bytes: Vec<Range<usize>> = Vec::new();
        let mut previous = Kind::Space;
        for (start, grapheme) in text.grapheme_indices(true) {
            let (kind, end) = (kind(grapheme), start + grapheme.len());
            match (kind, bytes.last_mut()) {
                (Kind::Space, _) => {}
                (Kind::Letter | Kind::Digit, Some(run)) if kind == previous => run.end = end,
                _ => bytes.push(start..end),
            }
            previous = kind;
        }
        Self { text, bytes }
    }

    /// The text of each unit.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a str> {
        self.bytes.iter().map(|unit| &self.text[unit.clone()])
    }

    /// Where a non-empty range of units lies in the text.
    pub fn bytes_of(&self, units: Range<usize>) -> Range<usize> {
        self.bytes[units.start].start..self.bytes[units.end - 1].end
    }

    /// The text of a non-empty range of units.
    pub fn text_of(&self, units: Range<usize>) -> &'a str {
        &self.text[self.bytes_of(units)]
    }

    /// Some of the units, with their offsets in the whole text.
    pub fn part(&self, units: Range<usize>) -> Self {
        Self { text: self.text, bytes: self.bytes[units].to_vec() }
    }

    /// Whether `unit` follows the one before it without a space.
    pub fn is_attached(&self, unit: usize) -> bool {
        unit > 0 && self.bytes[unit - 1].end == self.bytes[unit].start
    }

    /// The first unit of each sentence but the first. A full stop after an initial or a title such as `Dr` ends none.
    pub fn sentence_ends(&self) -> impl Iterator<Item = usize> {
        let is_abbreviation = |word: &str| match word.chars().count() {
            1 => word.starts_with(char::is_alphabetic),
            2 | 3 => word.starts_with(char::is_uppercase),
            _ => false,
        };
        (2..self.bytes.len()).filter(move |&next| {
            let [word, mark] = [next - 2, next - 1].map(|unit| &self.text[self.bytes[unit].clone()]);
            let gap = &self.text[self.bytes[next - 1].end..self.bytes[next].start];
            match mark {
                "。" | "？" | "！" => true,
                "?" | "!" => !gap.is_empty(),
                "." if !is_abbreviation(word) => !gap.is_empty(),
                _ => gap.contains('\n'),
            }
        })
    }

    /// Every unit that `bytes` touches.
    pub fn covering(&self, bytes: Range<usize>) -> Range<usize> {
        let first = self.bytes.partition_point(|unit| unit.end <= bytes.start);
        first..self.bytes.partition_point(|unit| unit.start < bytes.end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn cuts_at_changes_of_kind() {
        for (text, expected) in [
            ("add 250g of Maya's flour?", "add|250|g|of|Maya|'|s|flour|?"),
            ("Dr. O'Neil\tat\u{a0}7:30", "Dr|.|O|'|Neil|at|7|:|30"),
            ("🍕🍕 cafe\u{301} 👨‍👩‍👧", "🍕|🍕|cafe\u{301}|👨‍👩‍👧"),
            ("去北京のホテルA1", "去|北|京|の|ホ|テ|ル|A|1"),
            ("नई दिल्ली", "नई|दिल्ली"),
            (" \t", ""),
        ] {
            assert_eq!(Units::new(text).iter().collect::<Vec<_>>().join("|"), expected);
        }
    }

    #[test]
    fn a_range_is_trimmed_and_widened_to_whole_units() {
        let units = Units::new("to new york now");
        assert_eq!(units.bytes_of(units.covering(2..9)), 3..11);
    }

    #[test]
    fn sentences_end_at_marks_but_not_at_titles_or_decimals() {
        let units = Units::new("Call Dr. J. Smith at 7.30. Why? now\nstop。好");
        let firsts = Vec::from_iter(units.sentence_ends().map(|unit| units.iter().nth(unit).unwrap()));
        assert_eq!(firsts, ["Why", "now", "stop", "好"]);
    }

    #[test]
    fn overlaps_go_to_the_higher_score() {
        let span = |units, score| UnitSpan { slot: 0, units, score };
        let spans = vec![span(4..5, 0.1), span(0..3, 0.6), span(2..4, 0.9), span(0..1, 0.5), span(3..9, 0.2)];
        assert_eq!(without_overlaps(spans), [span(0..1, 0.5), span(2..4, 0.9), span(4..5, 0.1)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn units_are_whole_graphemes_and_lose_only_space(text in "(\\PC|[ a1\u{301}\u{200d}\t]){0,40}") {
            let units = Units::new(&text);
            let borders: Vec<_> = text.grapheme_indices(true).map(|(at, _)| at).chain([text.len()]).collect();
            for (index, unit) in units.bytes.iter().enumerate() {
                prop_assert!(borders.contains(&unit.start) && borders.contains(&unit.end));
                prop_assert_eq!(units.covering(unit.clone()), index..index + 1);
            }
            let visible = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(visible(&units.iter().collect::<String>()), visible(&text));
        }
    }
}
