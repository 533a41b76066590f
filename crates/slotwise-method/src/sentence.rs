use std::ops::Range;

use slotwise_core::{Units, Window, windows};
use slotwise_nn::{Result, Tokenizer};

/// A longer unit, such as a hash, is known to the model by its beginning.
const MAX_UNIT_TOKENS: usize = 24;
const MAX_UNIT_CHARS: usize = 96;

/// The tokens of a run of units. Each unit is tokenized alone, so that it looks the same in an answer.
#[derive(Clone, Debug)]
pub struct Sentence {
    /// Every unit's, one after another.
    pub tokens: Vec<u32>,
    /// Where each unit starts in `tokens`, then where the last one ends.
    borders: Vec<usize>,
}

/// Capitals say nothing about a text that has no small letters.
pub(crate) fn is_shouted(text: &str) -> bool {
    !text.chars().any(char::is_lowercase)
}

impl Sentence {
    /// Without a tokenizer, each unit counts as one token.
    pub fn new(tokenizer: Option<&Tokenizer>, units: &Units, fold_case: bool) -> Result<Self> {
        let count = units.iter().len();
        let Some(tokenizer) = tokenizer else {
            return Ok(Self { tokens: vec![0; count], borders: (0..=count).collect() });
        };
        let (mut tokens, mut borders) = (Vec::new(), vec![0]);
        for unit in units.iter() {
            let unit: String = unit.chars().take(MAX_UNIT_CHARS).collect();
            let encoded = tokenizer.encode(&if fold_case { unit.to_lowercase() } else { unit })?;
            tokens.extend(encoded.into_iter().take(MAX_UNIT_TOKENS));
            borders.push(tokens.len());
        }
        Ok(Self { tokens, borders })
    }

    /// The number of units.
    #[expect(clippy::len_without_is_empty, reason = "a window always has a unit")]
    pub fn len(&self) -> usize {
        self.borders.len() - 1
    }

    /// Where each unit starts among the tokens.
    pub fn starts(&self) -> &[usize] {
        &self.borders[..self.len()]
    }

    /// The tokens of some units.
    pub fn tokens_of(&self, units: Range<usize>) -> &[u32] {
        &self.tokens[self.borders[units.start]..self.borders[units.end]]
    }

    pub(crate) fn windows(&self, units: &Units, max_tokens: usize) -> Vec<Window> {
        windows(
            &Vec::from_iter(self.borders.windows(2).map(|unit| unit[1] - unit[0])),
            units.sentence_ends(),
            max_tokens,
        )
    }

    /// Joins `next` to its end.
    pub fn append(&mut self, next: &Self) {
        self.borders.extend(next.borders[1..].iter().map(|at| at + self.tokens.len()));
        self.tokens.extend(&next.tokens);
    }

    pub(crate) fn part(&self, units: Range<usize>) -> Self {
        let borders =
            self.borders[units.start..=units.end].iter().map(|at| at - self.borders[units.start]).collect();
        Self { tokens: self.tokens_of(units).to_vec(), borders }
    }
}
