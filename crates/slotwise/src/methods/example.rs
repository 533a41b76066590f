//! Example-based span matching.

use slotwise_example::{Design, Matcher};
use slotwise_method::Tagger;
use slotwise_nn::{Base, seeded};
use slotwise_prompts::MAX_SLOTS;

use super::setting::{Setting, fields, fits};
use super::support::{self, BERT};
use super::{Adapting, Input, Kind, required};
use crate::{Model, Result, TagOptions, TrainOptions, corpus};

const QUERIES: usize = 6000;

pub const EXAMPLE: Kind = Kind {
    base: Some(BERT),
    design: || fields(&Design { top: 5, max_span: 30 }),
    check: fits::<Design>,
    settings: &[
        Setting::free("top", "how many of a slot's examples score a word").within(1, 1000),
        Setting::free("max_span", "the longest value, in words").within(1, 256),
    ],
    uses: &[Input::Sources],
    adapting: Adapting::Support,
    max_slots: MAX_SLOTS,
    pretrain: Some(pretrain),
    learn: |model, task, options| support::adopt(model, task, options, QUERIES),
    load,
};

fn pretrain(model: &mut Model, options: &TrainOptions) -> Result<()> {
    let queries = options.source_sentences.unwrap_or(QUERIES);
    let tasks = corpus::draw(&options.sources, queries, &mut seeded(options.seed, "draw"))?;
    let (course, base) = (support::course(options, 2)?, model.open_base(&options.observer)?);
    model.add(slotwise_example::train((&base, &model.adapters), &tasks, &course)?, queries, course.recipe);
    Ok(())
}

fn load(model: &Model, base: Option<&Base>, options: &TagOptions) -> Result<Box<dyn Tagger>> {
    let (design, support) = (model.manifest.design(), model.support()?);
    Ok(Box::new(Matcher::load(required(base)?, &model.adapters, design, &support, options.precision)?))
}
