use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use slotwise_core::Example;

/// A small training set, and the sentences that it is tested on.
#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    /// The domain of both.
    pub domain: String,
    /// The training sentences.
    pub support: Vec<Example>,
    /// The test sentences.
    pub query: Vec<Example>,
}

impl Episode {
    /// Draws a support set as [`sample`] does, and up to `queries` of the other sentences.
    pub fn draw(domain: &str, examples: &[Example], shots: usize, queries: usize, seed: u64) -> Self {
        let support = sample(examples, shots, seed);
        let unseen = |example: &&Example| support.iter().all(|shown| shown.text != example.text);
        let mut rng = ChaCha8Rng::seed_from_u64(!seed);
        let drawn = examples.choose_multiple(&mut rng, queries + support.len());
        Self { domain: domain.into(), query: drawn.filter(unseen).take(queries).cloned().collect(), support }
    }
}

/// Draws a support set that mentions each slot at least `shots` times, or as often as `examples` does.
///
/// This is the minimum-including algorithm of Hou et al. (2020), with every needless sentence dropped.
/// The sentences keep their order.
pub fn sample(examples: &[Example], shots: usize, seed: u64) -> Vec<Example> {
    let slots_of = |index: usize| examples[index].spans.iter().map(|span| span.slot.as_str());
    let mut order: Vec<usize> = (0..examples.len()).collect();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    let mut holders: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for &index in &order {
        slots_of(index).for_each(|slot| holders.entry(slot).or_default().push(index));
    }

    let mut mentions: BTreeMap<&str, usize> = BTreeMap::new();
    let mut chosen = vec![false; examples.len()];
    for (slot, holders) in &holders {
        for &index in holders {
            if mentions.get(slot).copied().unwrap_or(0) >= shots {
                break;
            }
            if !std::mem::replace(&mut chosen[index], true) {
                slots_of(index).for_each(|slot| *mentions.entry(slot).or_default() += 1);
            }
        }
    }

    for &index in &order {
        if chosen[index] {
            slots_of(index).for_each(|slot| *mentions.entry(slot).or_default() -= 1);
            chosen[index] = slots_of(index).any(|slot| mentions[slot] < shots);
            if chosen[index] {
                slots_of(index).for_each(|slot| *mentions.entry(slot).or_default() += 1);
            }
        }
    }
    examples.iter().zip(chosen).filter(|(_, chosen)| *chosen).map(|(example, _)| example.clone()).collect()
}
