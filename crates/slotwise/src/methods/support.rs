//! What the methods that compare with a support set have in common.

use slotwise_method::{Course, Reading, Task, WINDOW_TOKENS, items};
use slotwise_nn::{Recipe, Storage};

use crate::{Corpus, Error, Model, Result, TrainOptions};

pub const BERT: &str = "google-bert/bert-base-uncased";
/// Without sources, this many of the user's sentences get as much training as a whole source would.
const ENOUGH_SENTENCES: usize = 150;
const MIN_SENTENCES: usize = 10;

/// How to train on sources: one pass in small batches.
pub fn course(options: &TrainOptions, batch: usize) -> Result<Course> {
    let usual = Recipe { epochs: 1, batch, rate: 6e-4, dropout: 0.1, seed: options.seed };
    Ok(options.course(options.hyperparameters.or(usual)?, Storage::F16))
}

/// Makes `task` the model's support set, in place of any earlier one. A model that has yet to learn how to compare
/// does so on these very examples, with at most `queries` queries.
pub fn adopt(model: &mut Model, task: Task, options: &TrainOptions, queries: usize) -> Result<()> {
    if let Some(pretrain) = model.method().kind().pretrain.filter(|_| model.adapters.is_empty()) {
        options
            .observer
            .notice("there is no source data, so it learns to compare on these examples alone".into());
        let own = queries * task.examples.len().clamp(MIN_SENTENCES, ENOUGH_SENTENCES) / ENOUGH_SENTENCES;
        let (sources, source_sentences) =
            (vec![Corpus::new(vec![task.examples.clone()])], options.source_sentences.or(Some(own)));
        pretrain(model, &TrainOptions { sources, source_sentences, ..options.clone() })?;
    }
    let base = model.open_base(&options.observer)?;
    model.manifest.reading = Reading::NEW;
    model.manifest.reading.widen(&items(
        Some(&base.tokenizer),
        std::slice::from_ref(&task),
        WINDOW_TOKENS[1],
        &options.observer,
    )?);
    model.manifest.support = task.examples;
    Ok(())
}

impl Model {
    pub(crate) fn support(&self) -> Result<Task> {
        let (slots, examples) = (self.manifest.slots.clone(), self.manifest.support.clone());
        let mut spans = examples.iter().flat_map(|example| &example.spans);
        if spans.any(|span| slots.iter().any(|slot| slot.label == span.slot)) {
            Ok(Task { slots, examples })
        } else {
            Err(Error::NoSpans)
        }
    }
}
