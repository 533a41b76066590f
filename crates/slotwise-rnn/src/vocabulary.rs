//! From units to the numbers of their words and characters. Number 0 is whatever is unknown.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use slotwise_core::Units;

/// A spelling opens with a mark that says whether a space came before, and closes with another.
const AFTER_SPACE: usize = 1;
const ATTACHED: usize = 2;
const END: usize = 3;
const FIRST_CHARACTER: usize = 4;
const MAX_SPELLING: usize = 24;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vocabulary {
    pub words: Vec<String>,
    characters: String,
}

/// A vocabulary that is ready for looking up.
pub struct Index {
    words: HashMap<String, usize>,
    characters: HashMap<char, usize>,
}

/// One window, as the network reads it.
#[derive(Clone)]
pub struct Text {
    pub words: Vec<usize>,
    pub spellings: Vec<Vec<usize>>,
}

/// A word as the table of embeddings knows it: in lower case, with 0 for each digit.
pub fn normalized(unit: &str) -> String {
    unit.chars().flat_map(char::to_lowercase).map(|c| if c.is_numeric() { '0' } else { c }).collect()
}

pub fn count_words<'t>(units: impl Iterator<Item = &'t str>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    units.for_each(|unit| *counts.entry(normalized(unit)).or_default() += 1);
    counts
}

impl Vocabulary {
    /// Appends the new ones, so that known words keep their numbers.
    pub fn add_words<'w>(&mut self, words: impl Iterator<Item = &'w String>) {
        let mut known = BTreeSet::from_iter(self.words.iter().cloned());
        self.words.extend(words.filter(|&word| known.insert(word.clone())).cloned());
    }

    pub fn add_characters<'t>(&mut self, units: impl Iterator<Item = &'t str>) {
        let mut known = BTreeSet::from_iter(self.characters.chars());
        let both_cases = units.flat_map(str::chars).flat_map(|c| c.to_lowercase().chain([c]));
        self.characters.extend(both_cases.filter(|&c| known.insert(c)));
    }

    pub fn word_rows(&self) -> usize {
        1 + self.words.len()
    }

    pub fn character_rows(&self) -> usize {
        FIRST_CHARACTER + self.characters.chars().count()
    }

    pub fn index(&self) -> Index {
        Index {
            words: self.words.iter().cloned().zip(1..).collect(),
            characters: self.characters.chars().zip(FIRST_CHARACTER..).collect(),
        }
    }
}

impl Index {
    pub fn words(&self, units: &Units) -> Vec<usize> {
        units.iter().map(|unit| self.words.get(&normalized(unit)).copied().unwrap_or(0)).collect()
    }

    pub fn text(&self, units: &Units, fold_case: bool) -> Text {
        let spellings = units.iter().enumerate().map(|(index, unit)| {
            let cased =
                unit.chars().map(|c| if fold_case { c.to_lowercase().next().unwrap_or(c) } else { c });
            let letters = cased.take(MAX_SPELLING).map(|c| self.characters.get(&c).copied().unwrap_or(0));
            let opening = if units.is_attached(index) { ATTACHED } else { AFTER_SPACE };
            [opening].into_iter().chain(letters).chain([END]).collect()
        });
        Text { words: self.words(units), spellings: spellings.collect() }
    }
}
