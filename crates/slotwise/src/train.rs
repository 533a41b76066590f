use std::collections::BTreeSet;

use slotwise_core::Example;
use slotwise_method::{Reading, Task};
use slotwise_prompts::name_slots;

use crate::error::check_length;
use crate::methods::Adapting;
use crate::{Error, Model, Result, Start, TrainOptions};

/// Trains a model on `examples`. Those without spans teach it what is not a value.
pub fn train(examples: &[Example], options: &TrainOptions) -> Result<Model> {
    let labels = checked_labels(examples)?;
    let mut model = options.origin()?;
    let kind = model.method().kind();
    let kept = BTreeSet::from_iter(model.slots().filter(|_| kind.adapting != Adapting::Support));
    let mut words = model.words();
    words.extend(options.slot_words.clone());
    let slots = name_slots(&Vec::from_iter(kept.union(&labels).copied()), &words)?;
    crate::model::Manifest { slots: slots.clone(), ..model.manifest.clone() }
        .check()
        .map_err(Error::BadOption)?;
    if kind.pretrain.is_some() && !options.sources.is_empty() {
        let from = Start::Model(Box::new(with_sources(model, options)?));
        return train(examples, &TrainOptions { from, sources: Vec::new(), ..options.clone() });
    }

    options.mention_unused(model.method());
    for label in options.slot_words.keys().filter(|&label| slots.iter().all(|slot| slot.label != *label)) {
        options.observer.notice(format!("there are words for the slot `{label}`, but no example has it"));
    }
    let examples =
        with_earlier_slots(examples, &Vec::from_iter(kept.difference(&labels).copied()), &model, options)?;
    if model.manifest.slots.is_empty() {
        // It describes the user's text, of which a start has seen none.
        model.manifest.reading = Reading::NEW;
    }
    (kind.learn)(&mut model, Task { slots: slots.clone(), examples }, options)?;
    model.manifest.synonyms.retain(|label, _| slots.iter().any(|slot| slot.label == *label));
    model.manifest.slots = slots;
    for (slot, synonyms) in &options.synonyms {
        model.manifest.synonyms.entry(slot.clone()).or_default().extend(synonyms.clone());
    }
    Ok(model)
}

/// Trains a start on `options.sources` alone: a model without slots, which knows what tagging is.
/// Unless `options.from` says otherwise, it begins from the bare base.
pub fn train_start(options: &TrainOptions) -> Result<Model> {
    let from = if matches!(options.from, Start::Auto) { Start::None } else { options.from.clone() };
    let mut start = with_sources(TrainOptions { from, ..options.clone() }.origin()?, options)?;
    (start.manifest.slots, start.manifest.support, start.manifest.synonyms) = Default::default();
    Ok(start)
}

fn with_sources(mut model: Model, options: &TrainOptions) -> Result<Model> {
    let method = model.method();
    let no_starts = || Error::BadOption(format!("`{}` cannot learn from source data alone", method.name()));
    let pretrain = method.kind().pretrain.ok_or_else(no_starts)?;
    let has_weights = options.sources.iter().all(|corpus| corpus.weight > 0.0 && corpus.weight.is_finite());
    if options.source_sentences == Some(0) || !has_weights {
        return Err(Error::BadOption("the number of sentences and every weight must be above 0".into()));
    }
    pretrain(&mut model, options).map(|()| model)
}

pub(crate) fn check(examples: &[Example]) -> Result<()> {
    examples.iter().enumerate().try_for_each(|(index, example)| {
        check_length(&example.text)?;
        example.check().map_err(|reason| Error::BadExample { number: index + 1, reason })
    })
}

/// The labels that `examples` use, of which there must be one.
pub(crate) fn checked_labels(examples: &[Example]) -> Result<BTreeSet<&str>> {
    check(examples)?;
    let labels: BTreeSet<_> =
        examples.iter().flat_map(|example| &example.spans).map(|span| span.slot.as_str()).collect();
    if labels.is_empty() { Err(Error::NoSpans) } else { Ok(labels) }
}

/// New examples may label a new slot alone. Taken as they are, they would teach that the model's other slots are
/// always absent, so the model labels those itself.
fn with_earlier_slots(
    examples: &[Example],
    unmentioned: &[&str],
    earlier: &Model,
    options: &TrainOptions,
) -> Result<Vec<Example>> {
    let mut examples = examples.to_vec();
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
