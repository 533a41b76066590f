//! Inverse prompting and the template baseline.

use slotwise_method::{Calibration, Course, Tagger, Task};
use slotwise_nn::{Base, Recipe, Storage, seeded};
use slotwise_prompts::{MAX_SLOTS, Templates};
use slotwise_seq2seq::{Design, Method, Prompter};

use super::setting::{Setting, fields, fits};
use super::{Adapting, Input, Kind, required, unlabelled};
use crate::{Model, Result, TagOptions, TrainOptions, corpus};

const BART: &str = "facebook/bart-base";
/// With more absent slots than this, each lesson asks about a random few.
const MAX_ABSENT: usize = 12;
const MAX_ABSENT_IN_SOURCES: usize = 5;
const SOURCE_SENTENCES: usize = 5000;

fn design(method: Method) -> Design {
    Design { method, decoder_layers: None, templates: Templates::default() }
}

pub const INVERSE: Kind = Kind {
    base: Some(BART),
    design: || fields(&design(Method::Inverse { rounds: 2, gate: 0.9, floor: 0.95 })),
    check: fits::<Design>,
    settings: &[
        Setting::free("rounds", "the most rounds of prompts").within(1, 100),
        Setting::free("gate", "an empty slot is asked again if its chance of `none` was below this"),
        Setting::free("floor", "the lowest raw score that a later round's value may have"),
    ],
    uses: &[Input::Sources, Input::Unlabelled, Input::Prompts],
    adapting: Adapting::Prompts,
    max_slots: MAX_SLOTS,
    pretrain: Some(pretrain),
    learn,
    load,
};

pub const TEMPLATE: Kind = Kind {
    design: || fields(&design(Method::Template { max_span: 8 })),
    settings: &[Setting::free("max_span", "the longest n-gram, in words").within(1, 100_000)],
    ..INVERSE
};

/// The shape of a start, and of every model trained from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// The whole base, full cues and two rounds.
    #[default]
    Accurate,
    /// The decoder's first and last layer, the slot's bare name as its cue, and one round.
    Fast,
}

impl Shape {
    /// The start of this shape that comes with the library. `starts/README.md` is its model card.
    pub fn bundled(self) -> Model {
        let (manifest, adapter): (&[u8], &[u8]) = match self {
            Self::Accurate => (
                include_bytes!("../../starts/accurate.json"),
                include_bytes!("../../starts/accurate.safetensors"),
            ),
            Self::Fast => {
                (include_bytes!("../../starts/fast.json"), include_bytes!("../../starts/fast.safetensors"))
            }
        };
        let read = |name: &str| Ok(if name.ends_with(".json") { manifest } else { adapter }.to_vec());
        Model::from_files("starts".as_ref(), read).expect("the bundled starts are tested")
    }

    /// An untrained model of this shape on `base`, for [`train_start`](crate::train_start) to begin from.
    pub fn blank(self, base: Option<String>) -> Result<Model> {
        let options = TrainOptions { from: crate::Start::None, base, ..TrainOptions::default() };
        let mut model = options.origin()?;
        if self == Self::Fast {
            let mut design: Design = model.manifest.design();
            design.shrink(&model.open_base(&options.observer)?)?;
            model.manifest.design = fields(&design);
        }
        Ok(model)
    }
}

/// Raw scores are too sure of themselves, and a user with forty sentences has none to spare for measuring by how much.
/// These lines are logistic fits on held-out sentences of three corpora. Without `sentences`, slots are known by name.
fn calibration(method: Method, sentences: Option<usize>) -> Calibration {
    match (method, sentences) {
        (Method::Template { .. }, _) => Calibration::NONE,
        (_, None) => Calibration { slope: 0.6, offset: -0.95 },
        (_, Some(sentences)) => {
            let growth = (sentences as f32 / 100.0).log10().clamp(0.0, 1.0);
            Calibration { slope: 0.45 + 0.16 * growth, offset: -0.72 + 0.2 * growth }
        }
    }
}

/// Small sets want many small steps. Large ones learn as much in fewer passes, and faster in larger steps.
fn recipe(sentences: usize, batch: Option<usize>, seed: u64) -> Recipe {
    const FEWEST_STEPS: usize = 48;
    let size = (sentences as f32 / 100.0).max(1.0);
    let batch = batch.unwrap_or((2 * (2.0 * size.sqrt()).round() as usize).min(32)).max(1);
    let epochs =
        ((12.0 * size.powf(-0.32)).round() as usize).max(FEWEST_STEPS.div_ceil(sentences.div_ceil(batch)));
    Recipe {
        epochs,
        batch,
        rate: 6e-4 * (batch as f32 / 4.0).powf(0.25),
        dropout: if sentences < 1000 { 0.2 } else { 0.1 },
        seed,
    }
}

/// Trains one more adapter.
fn fit(model: &mut Model, base: &Base, tasks: &[Task], max_absent: usize, course: &Course) -> Result<()> {
    let plan = (&model.manifest.design(), &mut model.manifest.reading);
    let adapter = slotwise_seq2seq::train((base, &model.adapters), plan, tasks, max_absent, course)?;
    model.add(adapter, tasks.iter().map(|task| task.examples.len()).sum(), course.recipe);
    Ok(())
}

fn pretrain(model: &mut Model, options: &TrainOptions) -> Result<()> {
    let sentences = options.source_sentences.unwrap_or(SOURCE_SENTENCES);
    let tasks = corpus::draw(&options.sources, sentences, &mut seeded(options.seed, "draw"))?;
    let (base, recipe) = (
        model.open_base(&options.observer)?,
        Recipe { epochs: 1, dropout: 0.1, ..recipe(sentences, None, options.seed) },
    );
    model.manifest.reading.calibration = calibration(model.manifest.design::<Design>().method, None);
    fit(model, &base, &tasks, MAX_ABSENT_IN_SOURCES, &options.course(recipe, Storage::Int8))
}

fn learn(model: &mut Model, task: Task, options: &TrainOptions) -> Result<()> {
    let (base, sentences) = (model.open_base(&options.observer)?, task.examples.len());
    let mut usual = recipe(sentences, options.hyperparameters.batch, options.seed);
    if model.adapters.is_empty() {
        // A bare base has the whole task to learn, so it gets larger steps and less noise. One without an encoder
        // takes longer still: its state for a word has not seen what follows.
        let (passes, rate) = if slotwise_seq2seq::has_encoder(&base)? { (1, 1e-3) } else { (2, 1.2e-3) };
        usual = Recipe { epochs: passes * usual.epochs, rate, dropout: 0.1, ..usual };
    }
    if !options.unlabelled.is_empty() {
        // The labelled sentences will only correct a model that knows the domain.
        usual = Recipe { epochs: usual.epochs.div_ceil(2), rate: usual.rate / 2.0, ..usual };
        let taught =
            Task { slots: task.slots.clone(), examples: unlabelled::label(&task.examples, options)? };
        let broad = Recipe { epochs: 2, batch: 16, rate: 1e-3, dropout: 0.1, seed: options.seed };
        fit(model, &base, &[taught], MAX_ABSENT, &options.course(broad, Storage::Int8))?;
    }
    model.manifest.reading.calibration =
        calibration(model.manifest.design::<Design>().method, Some(sentences));
    fit(model, &base, &[task], MAX_ABSENT, &options.course(options.hyperparameters.or(usual)?, Storage::F16))
}

fn load(model: &Model, base: Option<&Base>, options: &TagOptions) -> Result<Box<dyn Tagger>> {
    let (mut design, slots): (Design, _) = (model.manifest.design(), model.manifest.slots.clone());
    if let (Method::Inverse { rounds, .. }, Some(wanted)) = (&mut design.method, options.rounds) {
        *rounds = wanted;
    }
    Ok(Box::new(Prompter::load(required(base)?, &model.adapters, design, slots, options.precision)?))
}

impl Model {
    /// Replaces the prompt templates that the TOML text `changes` names.
    pub(crate) fn change_prompts(&mut self, changes: &str) -> Result<()> {
        let design: Design = self.manifest.design();
        self.manifest.design = fields(&Design { templates: design.templates.changed(changes)?, ..design });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_follow_the_size_of_the_data() {
        let shapes = [1, 5, 40, 300, 8000, 50_000].map(|sentences| {
            let Recipe { epochs, batch, .. } = recipe(sentences, None, 0);
            (epochs, batch)
        });
        assert_eq!(shapes, [(48, 4), (24, 4), (12, 4), (8, 6), (3, 32), (2, 32)]);
    }
}
