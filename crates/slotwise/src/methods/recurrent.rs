//! TagLM and hierarchical transfer.

use rand::seq::SliceRandom;
use slotwise_core::Example;
use slotwise_crf::MAX_SLOTS;
use slotwise_method::{Tagger, Task};
use slotwise_nn::{Base, Recipe, Storage, seeded};
use slotwise_rnn::{Design, Embeddings, Lm, Materials, Recurrent, Sharing};

use super::setting::{Setting, fields, fits};
use super::support::BERT;
use super::{Adapting, Input, Kind};
use crate::corpus::crf_slots;
use crate::train::checked_labels;
use crate::{Corpus, Error, Model, Result, TagOptions, TrainOptions};

/// Fewer sentences cannot spare any, nor would a tenth of them tell one epoch from another.
const MIN_TO_HOLD_OUT: usize = 200;
const MAX_HELD_OUT: usize = 500;

const CHARACTERS: Setting = Setting::fixed("characters", "how words are spelt: cnn or gru");
const CELL: Setting = Setting::fixed("cell", "lstm or gru");
const HIDDEN: Setting = Setting::fixed("hidden", "units in each direction of a layer").within(1, 1024);
const LAYERS: Setting = Setting::fixed("layers", "recurrent layers over words").within(1, 8);
const WORD_WIDTH: Setting =
    Setting::fixed("word_width", "numbers in a word's vector, without a file of them").within(1, 1024);
const MARGIN: Setting = Setting::free("margin", "the cost of a wrong tag in the loss").within(0, 20);
const OPTIMIZER: Setting = Setting::free("optimizer", "adam or adagrad");

pub const TAGLM: Kind = Kind {
    base: Some(BERT),
    design: || fields(&Design::taglm()),
    check: fits::<Design>,
    settings: &[
        Setting::fixed("lm", "transformer, lstm (the default with unlabelled text) or none"),
        Setting::fixed("lm_at", "where its states join: input, middle or output"),
        Setting::fixed("lm_layers", "the transformer layer whose states are read").within(1, 100),
        Setting::free("lm_epochs", "passes of the LSTM language model over its text").within(1, 1000),
        CHARACTERS,
        CELL,
        HIDDEN,
        LAYERS,
        WORD_WIDTH,
        MARGIN,
        OPTIMIZER,
    ],
    uses: &[Input::Unlabelled, Input::Dev, Input::Embeddings],
    adapting: Adapting::Outputs,
    max_slots: MAX_SLOTS,
    pretrain: None,
    learn,
    load,
};

pub const TRANSFER: Kind = Kind {
    base: None,
    design: || fields(&Design::transfer()),
    settings: &[
        Setting::free(
            "sharing",
            "a (everything; the default with a label map), b (the encoder) or c (characters)",
        ),
        Setting::free("source_steps", "steps on sources for each step on the target").within(1, 100),
        CHARACTERS,
        CELL,
        HIDDEN,
        LAYERS,
        WORD_WIDTH,
        MARGIN,
        OPTIMIZER,
    ],
    uses: &[Input::Sources, Input::LabelMap, Input::Dev, Input::Embeddings],
    ..TAGLM
};

fn learn(model: &mut Model, mut target: Task, options: &TrainOptions) -> Result<()> {
    let (mut design, uses): (Design, _) = (model.manifest.design(), model.method().kind().uses);
    if !options.label_map.is_empty() && !options.settings.contains_key("sharing") {
        design.sharing = Sharing::A;
    }
    let corpora = options.sources.iter().filter(|_| uses.contains(&Input::Sources));
    let sources =
        corpora.map(|corpus| source(corpus, &target, design.sharing, options)).collect::<Result<_>>()?;
    let embeddings = options.embeddings.as_deref().map(Embeddings::read).transpose()?;
    let dev = Task { examples: held_out(&mut target.examples, options)?, slots: target.slots.clone() };
    let sentences = target.examples.len();
    let course = options
        .course(options.hyperparameters.or(recipe(sentences, design.rate(), options.seed))?, Storage::F16);

    let is_new = model.adapters.is_empty();
    if uses.contains(&Input::Unlabelled) {
        prepare_language_model(model, &mut design, options)?;
    }
    if design.lm != Lm::Transformer {
        model.manifest.base = None;
    }
    let base = model.manifest.base.is_some().then(|| model.open_base(&options.observer)).transpose()?;
    let has_new_slots = !model.slots().eq(target.slots.iter().map(|slot| &slot.label));
    let materials = Materials { target, dev, sources, embeddings: embeddings.as_ref(), has_new_slots };
    let (weights, plan) = ((base.as_ref(), &model.adapters[..]), (&mut design, &mut model.manifest.reading));
    let adapter = slotwise_rnn::train(weights, plan, &materials, &course)?;
    if !is_new {
        // These weights are whole, so they replace the earlier ones.
        model.adapters.pop();
        model.manifest.adapters.pop();
    }
    model.add(adapter, sentences, course.recipe);
    model.manifest.design = fields(&design);
    Ok(())
}

/// Small sets take many passes, since every weight starts from nothing.
fn recipe(sentences: usize, rate: f32, seed: u64) -> Recipe {
    let size = sentences as f32 / 100.0;
    let batch = ((8.0 * size.powf(0.3) / 2.0).round() as usize * 2).clamp(8, 32);
    Recipe { epochs: ((50.0 * size.powf(-0.3)) as usize).clamp(5, 150), batch, rate, dropout: 0.4, seed }
}

fn prepare_language_model(model: &mut Model, design: &mut Design, options: &TrainOptions) -> Result<()> {
    let (is_new, has_text) = (model.adapters.is_empty(), !options.unlabelled.is_empty());
    if is_new && has_text && !options.settings.contains_key("lm") {
        design.lm = Lm::Lstm;
    }
    match (is_new && design.lm == Lm::Lstm, has_text) {
        (true, true) => {
            let recipe =
                Recipe { epochs: design.lm_epochs, batch: 32, rate: 6e-3, dropout: 0.2, seed: options.seed };
            let course = options.course(recipe, Storage::F16);
            let adapter = slotwise_rnn::train_language_model(design, options.unlabelled.clone(), &course)?;
            model.add(adapter, options.unlabelled.len(), recipe);
        }
        (true, false) => return Err(Error::BadOption("lm=lstm needs unlabelled text to learn from".into())),
        (false, true) => options
            .observer
            .notice("the unlabelled text is unused: only a new LSTM language model learns from it".into()),
        (false, false) => {}
    }
    Ok(())
}

/// The sentences that pick the best epoch: those given for it, or some that are taken out of `examples`.
fn held_out(examples: &mut Vec<Example>, options: &TrainOptions) -> Result<Vec<Example>> {
    if !options.dev.is_empty() {
        return checked_labels(&options.dev).map(|_| options.dev.clone());
    }
    if examples.len() < MIN_TO_HOLD_OUT {
        return Ok(Vec::new());
    }
    examples.shuffle(&mut seeded(options.seed, "held out"));
    // Every slot keeps some values to learn from, however rare it is.
    let needed = slotwise_data::sample(examples, 3, options.seed);
    let mut wanted = (examples.len() / 10).min(MAX_HELD_OUT);
    let is_spare = |example: &mut Example| {
        let is_spare = wanted > 0 && !needed.contains(example);
        wanted -= usize::from(is_spare);
        is_spare
    };
    Ok(examples.extract_if(.., is_spare).collect())
}

fn source(corpus: &Corpus, target: &Task, sharing: Sharing, options: &TrainOptions) -> Result<Task> {
    let mut examples = corpus.schemas.concat();
    if sharing != Sharing::A {
        return Ok(Task { slots: crf_slots(&examples, &Default::default())?, examples });
    }
    let labels = Vec::from_iter(checked_labels(&examples)?.into_iter().map(String::from));
    let is_known = |label: &String| target.slots.iter().any(|slot| slot.label == *label);
    if let Some((from, to)) = options.label_map.iter().find(|(_, to)| !is_known(to)) {
        return Err(Error::BadOption(format!(
            "the label map turns `{from}` into `{to}`, which no example has"
        )));
    }
    let ignored = Vec::from_iter(
        labels.into_iter().filter(|label| !is_known(options.label_map.get(label).unwrap_or(label))),
    );
    if !ignored.is_empty() {
        options.observer.notice(format!(
            "source labels that stand for none of yours, and are ignored: {}",
            ignored.join(", ")
        ));
    }
    for span in examples.iter_mut().flat_map(|example| &mut example.spans) {
        span.slot = options.label_map.get(&span.slot).unwrap_or(&span.slot).clone();
    }
    if !examples.iter().flat_map(|example| &example.spans).any(|span| is_known(&span.slot)) {
        return Err(Error::BadOption("sharing=a needs a label map from the source's slots to yours".into()));
    }
    Ok(Task { slots: target.slots.clone(), examples })
}

fn load(model: &Model, base: Option<&Base>, options: &TagOptions) -> Result<Box<dyn Tagger>> {
    let (design, slots) = (model.manifest.design(), model.manifest.slots.len());
    Ok(Box::new(Recurrent::load(base, &model.adapters, &design, slots, options.precision)?))
}
