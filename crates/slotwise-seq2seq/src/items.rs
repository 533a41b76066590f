//! Examples as tokens, and the noise that keeps a model from learning a few dozen of them by heart.

use rand::Rng as _;
use slotwise_core::{Example, Observer, UnitSpan, Units, without_overlaps};
use slotwise_nn::{Rng, Tokenizer};

use crate::sentence::{Sentence, is_shouted};
use crate::{Result, Task};

/// Lessons in lower case make capitals a hint and not a need.
const FOLDED_SHARE: f64 = 0.3;
/// Lessons of two sentences teach that a slot can have several values.
const JOINED_SHARE: f64 = 0.25;
/// Masked tokens make the model read a value's surroundings.
const MASKED_SHARE: f64 = 0.1;

/// One window of one example.
pub struct Item {
    pub task: usize,
    pub written: Sentence,
    pub folded: Sentence,
    pub spans: Vec<UnitSpan>,
}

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

/// The windows of every task's examples, in the tasks' order.
pub fn items(
    tokenizer: &Tokenizer,
    tasks: &[Task],
    max_tokens: usize,
    observer: &Observer,
) -> Result<Vec<Item>> {
    let (mut items, mut adjusted, mut collided) = (Vec::new(), 0, 0);
    for (task, Task { slots, examples }) in tasks.iter().enumerate() {
        for Example { text, spans, .. } in examples {
            let units = Units::new(text);
            let aligned = Vec::from_iter(spans.iter().filter_map(|span| {
                let covering = units.covering(span.bytes.clone());
                adjusted += usize::from(units.bytes_of(covering.clone()) != span.bytes);
                Some(UnitSpan {
                    slot: slots.iter().position(|slot| slot.label == span.slot)?,
                    units: covering,
                    score: 1.0,
                })
            }));
            let aligned = without_overlaps(aligned);
            collided += spans.len() - aligned.len();

            let (written, folded) = (
                Sentence::new(tokenizer, &units, is_shouted(text))?,
                Sentence::new(tokenizer, &units, true)?,
            );
            for window in written.windows(&units, max_tokens) {
                let (first, end) = (window.units.start, window.units.end);
                let inside = aligned[aligned.partition_point(|span| span.units.end <= first)..].iter();
                let clipped = inside.take_while(|span| span.units.start < end).map(|span| UnitSpan {
                    units: span.units.start.max(first) - first..span.units.end.min(end) - first,
                    ..*span
                });
                items.push(Item {
                    task,
                    written: written.part(first..end),
                    folded: folded.part(first..end),
                    spans: clipped.collect(),
                });
            }
        }
    }
    if adjusted > 0 {
        observer.notice(format!("spans trimmed or widened to whole words or numbers: {adjusted}"));
    }
    if collided > 0 {
        observer
            .notice(format!("spans left out, because they share a word with an earlier span: {collided}"));
    }
    Ok(items)
}
