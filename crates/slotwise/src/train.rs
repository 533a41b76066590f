use std::collections::BTreeSet;

use slotwise_core::Example;
use slotwise_nn::{Base, Storage};
use slotwise_prompts::name_slots;
use slotwise_seq2seq::{Course, Task};

use crate::error::check_length;
use crate::{Error, Hyperparameters, Model, Result, TrainOptions, calibration, unlabelled};

/// With more absent slots than this, each lesson asks about a random few.
const MAX_ABSENT: usize = 12;

/// Trains a model on `examples`. Those without spans teach it what is not a value.
pub fn train(examples: &[Example], options: &TrainOptions) -> Result<Model> {
    let labels = checked_labels(examples)?;
    let mut model = options.origin()?;
    if model.manifest.slots.is_empty() {
        // These describe the user's text, of which a start has seen none.
        (model.manifest.design.fold_case, model.manifest.design.window) = (true, 0);
    }
    let base = Base::open(&model.manifest.base, &options.observer)?;
    let mut hyperparameters = options.hyperparameters;
    if model.adapters.is_empty() {
        hyperparameters =
            hyperparameters.for_bare_base(examples.len(), slotwise_seq2seq::has_encoder(&base)?)?;
    }
    let mut course = options.course(&hyperparameters, examples.len())?;
    model.manifest.design.calibration =
        calibration::after_training(model.manifest.design.method, examples.len());
    let examples = with_earlier_slots(examples, &labels, &model, options)?;

    let all_labels: BTreeSet<&str> = model.slots().chain(labels).collect();
    for label in options.slot_words.keys().filter(|label| !all_labels.contains(label.as_str())) {
        options.observer.notice(format!("there are words for the slot `{label}`, but no example has it"));
    }
    let mut words = model.words();
    words.extend(options.slot_words.clone());
    let slots = name_slots(&Vec::from_iter(all_labels), &words)?;
    model.manifest.slots = slots.clone();
    for (slot, synonyms) in &options.synonyms {
        model.manifest.synonyms.entry(slot.clone()).or_default().extend(synonyms.clone());
    }

    if !options.unlabelled.is_empty() {
        let taught = unlabelled::label(&examples, options)?;
        let broad =
            Hyperparameters { epochs: Some(2), batch: Some(16), rate: Some(1e-3), dropout: Some(0.1) };
        let broad = Course { storage: Storage::Int8, ..options.course(&broad, taught.len())? };
        model.learn(&base, &[Task { slots: slots.clone(), examples: taught }], &broad)?;
        // The labelled sentences now only correct a model that knows the domain.
        course.recipe.epochs = course.recipe.epochs.div_ceil(2);
        course.recipe.rate /= 2.0;
    }
    model.learn(&base, &[Task { slots, examples }], &course)?;
    Ok(model)
}

impl TrainOptions {
    fn course(&self, hyperparameters: &Hyperparameters, sentences: usize) -> Result<Course> {
        Ok(Course {
            recipe: hyperparameters.recipe(sentences, self.seed)?,
            max_absent: MAX_ABSENT,
            precision: self.precision,
            storage: Storage::F16,
            observer: self.observer.clone(),
        })
    }
}

/// The labels that `examples` use, of which there must be one.
pub(crate) fn checked_labels(examples: &[Example]) -> Result<BTreeSet<&str>> {
    for (index, example) in examples.iter().enumerate() {
        check_length(&example.text)?;
        example.check().map_err(|reason| Error::BadExample { number: index + 1, reason })?;
    }
    let labels: BTreeSet<_> =
        examples.iter().flat_map(|example| &example.spans).map(|span| span.slot.as_str()).collect();
    if labels.is_empty() { Err(Error::NoSpans) } else { Ok(labels) }
}

/// New examples may label a new slot alone. Taken as they are, they would teach that the model's other slots are
/// always absent, so the model labels those itself.
fn with_earlier_slots(
    examples: &[Example],
    labels: &BTreeSet<&str>,
    earlier: &Model,
    options: &TrainOptions,
) -> Result<Vec<Example>> {
    let mut examples = examples.to_vec();
    let unmentioned = Vec::from_iter(earlier.slots().filter(|slot| !labels.contains(slot)));
    if unmentioned.is_empty() {
        return Ok(examples);
    }
    options
        .observer
        .notice(format!("no new example has {}, so the earlier model labels those", unmentioned.join(", ")));
    let predicted = earlier.tagger()?.predict(&examples)?;
    for (example, predicted) in examples.iter_mut().zip(predicted) {
        for span in predicted.spans.into_iter().filter(|span| unmentioned.contains(&span.slot.as_str())) {
            let at = example.spans.partition_point(|other| other.bytes.end <= span.bytes.start);
            if example.spans.get(at).is_none_or(|next| next.bytes.start >= span.bytes.end) {
                example.spans.insert(at, span);
            }
        }
    }
    Ok(examples)
}
