//! From labelled examples to what a network learns from.

use slotwise_core::{Example, Observer, UnitSpan, Units, without_overlaps};
use slotwise_nn::{Precision, Recipe, Result, Storage, Tokenizer};
use slotwise_prompts::Slot;

use crate::sentence::{Sentence, is_shouted};

/// Examples that share a schema.
#[derive(Clone)]
pub struct Task {
    /// The slots to learn, or to learn the absence of. Spans of any other are ignored.
    pub slots: Vec<Slot>,
    /// Examples that pass [`Example::check`].
    pub examples: Vec<Example>,
}

/// How to train.
#[derive(Clone, Debug)]
pub struct Course {
    /// The optimizer's settings.
    pub recipe: Recipe,
    /// The number type of the frozen weights.
    pub precision: Precision,
    /// How the result is stored.
    pub storage: Storage,
    /// Hears of progress, and of changes to the data.
    pub observer: Observer,
}

/// One window of one example.
pub struct Item<'t> {
    /// Its task's place in the list.
    pub task: usize,
    /// Its words.
    pub units: Units<'t>,
    /// Whether its example has both capitals and small letters.
    pub has_capitals: bool,
    /// Its tokens.
    pub written: Sentence,
    /// Its tokens in lower case.
    pub folded: Sentence,
    /// Its values.
    pub spans: Vec<UnitSpan>,
}

/// The windows of every task's examples, in the tasks' order.
pub fn items<'t>(
    tokenizer: Option<&Tokenizer>,
    tasks: &'t [Task],
    max_tokens: usize,
    observer: &Observer,
) -> Result<Vec<Item<'t>>> {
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
            let (known, aligned) = (aligned.len(), without_overlaps(aligned));
            collided += known - aligned.len();

            let has_capitals = !is_shouted(text) && text.chars().any(char::is_uppercase);
            let folded = Sentence::new(tokenizer, &units, true)?;
            let written =
                if has_capitals { Sentence::new(tokenizer, &units, false)? } else { folded.clone() };
            for window in written.windows(&units, max_tokens) {
                let (first, end) = (window.units.start, window.units.end);
                let inside = aligned[aligned.partition_point(|span| span.units.end <= first)..].iter();
                let clipped = inside.take_while(|span| span.units.start < end).map(|span| UnitSpan {
                    units: span.units.start.max(first) - first..span.units.end.min(end) - first,
                    ..*span
                });
                items.push(Item {
                    task,
                    units: units.part(first..end),
                    has_capitals,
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
