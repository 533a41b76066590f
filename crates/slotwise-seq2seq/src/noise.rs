//! The noise that keeps a model from learning a few dozen sentences by heart.

use rand::Rng as _;
use slotwise_core::UnitSpan;
use slotwise_method::{Item, Sentence};
use slotwise_nn::Rng;

/// Lessons in lower case make capitals a hint and not a need.
const FOLDED_SHARE: f64 = 0.3;
/// Lessons of two sentences teach that a slot can have several values.
const JOINED_SHARE: f64 = 0.25;
/// Masked tokens make the model read a value's surroundings.
const MASKED_SHARE: f64 = 0.1;

/// The task, tokens and values of one lesson about `items[index]`.
pub fn draw(
    items: &[Item],
    index: usize,
    mask: Option<u32>,
    rng: &mut Rng,
) -> (usize, Sentence, Vec<UnitSpan>) {
    let (item, is_folded) = (&items[index], rng.random_bool(FOLDED_SHARE));
    let words = |item: &Item| if is_folded { item.folded.clone() } else { item.written.clone() };
    let (mut sentence, mut spans) = (words(item), item.spans.clone());
    if rng.random_bool(JOINED_SHARE) {
        let same_task = items.partition_point(|other| other.task < item.task)
            ..items.partition_point(|other| other.task <= item.task);
        let (next, shift) = (&items[rng.random_range(same_task)], sentence.len());
        spans.extend(
            next.spans
                .iter()
                .map(|span| UnitSpan { units: span.units.start + shift..span.units.end + shift, ..*span }),
        );
        sentence.append(&words(next));
    }
    if let Some(mask) = mask {
        sentence.tokens.iter_mut().filter(|_| rng.random_bool(MASKED_SHARE)).for_each(|token| *token = mask);
    }
    (item.task, sentence, spans)
}
