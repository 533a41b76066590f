//! Finds what is valid in a data set, yet likely to hurt a model or flatter its score.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use slotwise_core::Example;

use crate::Dataset;

/// How much a data set says about one slot.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SlotCount {
    /// Its labelled values.
    pub spans: usize,
    /// The sentences that have one.
    pub sentences: usize,
}

/// Counts every slot of `examples`.
pub fn count_slots(examples: &[Example]) -> BTreeMap<String, SlotCount> {
    let mut slots: BTreeMap<&str, (SlotCount, Option<usize>)> = BTreeMap::new();
    for (index, example) in examples.iter().enumerate() {
        for span in &example.spans {
            let (count, last_sentence) = slots.entry(&span.slot).or_default();
            count.spans += 1;
            count.sentences += usize::from(last_sentence.replace(index) != Some(index));
        }
    }
    slots.into_iter().map(|(slot, (count, _))| (slot.into(), count)).collect()
}

/// The sentences of one file that an earlier file has too.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedSentences {
    /// The indices of the first such sentence: in the earlier file, and in the later.
    pub first: (usize, usize),
    /// How many there are.
    pub count: usize,
}

/// The findings. Sentences are the same when they differ only in letter case and white space.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audit {
    /// Every slot.
    pub slots: BTreeMap<String, SlotCount>,
    /// Groups of slot names that differ only in letter case.
    pub alike_names: Vec<Vec<String>>,
    /// Pairs of indices of the same sentence labelled in two ways.
    pub conflicts: Vec<(usize, usize)>,
    /// An entry for each pair of files that share sentences.
    pub shared: Vec<SharedSentences>,
}

impl Audit {
    /// Takes time linear in the data.
    pub fn new(Dataset { examples, origins, .. }: &Dataset) -> Self {
        let mut audit = Self { slots: count_slots(examples), ..Self::default() };
        let mut first_seen: HashMap<String, usize> = HashMap::new();
        let mut shared: BTreeMap<(usize, usize), SharedSentences> = BTreeMap::new();
        for (index, example) in examples.iter().enumerate() {
            let first = *first_seen.entry(visible(&example.text).collect()).or_insert(index);
            if first == index {
                continue;
            }
            if !labelling(&examples[first]).eq(labelling(example)) {
                audit.conflicts.push((first, index));
            }
            if let (Some(earlier), Some(later)) = (origins.get(first), origins.get(index))
                && earlier.file != later.file
            {
                let none = SharedSentences { first: (first, index), count: 0 };
                shared.entry((earlier.file, later.file)).or_insert(none).count += 1;
            }
        }
        let mut names: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for slot in audit.slots.keys() {
            names.entry(slot.to_lowercase()).or_default().push(slot.into());
        }
        audit.alike_names = names.into_values().filter(|names| names.len() > 1).collect();
        audit.shared = shared.into_values().collect();
        audit
    }
}

fn visible(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase)
}

/// Each slot with its place among the visible characters.
fn labelling(example: &Example) -> impl Iterator<Item = (&str, Range<usize>)> {
    let (mut byte, mut end) = (0, 0);
    example.spans.iter().map(move |span| {
        let start = end + visible(&example.text[byte..span.bytes.start]).count();
        (byte, end) = (span.bytes.end, start + visible(example.value(span)).count());
        (span.slot.as_str(), start..end)
    })
}
