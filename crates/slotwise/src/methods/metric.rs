//! L-TapNet, vector projection and SimBERT.

use std::collections::BTreeMap;

use slotwise_core::Example;
use slotwise_crf::MAX_SLOTS;
use slotwise_crf::metric::{self, Comparer, Decoding, Design, Domain, Metric};
use slotwise_data::{Episode, sample};
use slotwise_method::{Tagger, Task};
use slotwise_nn::{Base, seeded};

use super::setting::{Setting, fields, fits};
use super::support::{self, BERT};
use super::{Adapting, Input, Kind, required};
use crate::corpus::{Schema, crf_slots};
use crate::{Error, Model, Result, TagOptions, TrainOptions};

const EPISODES_PER_SCHEMA: u64 = 100;
const QUERIES_PER_EPISODE: usize = 20;
/// Every query is encoded beside every support sentence, so a larger set than this is cut down to a sample.
const MAX_PAIRED: usize = 100;
const SAMPLE_SHOTS: usize = 10;

const PAIRWISE: Setting =
    Setting::fixed("pairwise", "encode a query beside each support sentence; false is ten times as fast");
const TRANSITIONS: Setting = Setting::fixed("transitions", "learn collapsed transitions");
const DECODING: Setting = Setting::free("decoding", "viterbi, rule or argmax");

const fn design(metric: Metric) -> Design {
    Design { metric, pairwise: true, transitions: true, decoding: Decoding::Viterbi }
}

pub const LTAPNET: Kind = Kind {
    base: Some(BERT),
    design: || fields(&design(Metric::LTapNet { names: 0.5, prototypes: 0.3, nulling: true })),
    check: fits::<Design>,
    settings: &[
        Setting::fixed("names", "the share of a tag's name, against its learnt reference"),
        Setting::fixed("prototypes", "the share of its prototype, against those two"),
        Setting::fixed("nulling", "project by linear error nulling"),
        PAIRWISE,
        TRANSITIONS,
        DECODING,
    ],
    uses: &[Input::Sources],
    adapting: Adapting::Support,
    max_slots: MAX_SLOTS,
    pretrain: Some(pretrain),
    learn,
    load,
};

pub const PROJECTION: Kind = Kind {
    design: || fields(&design(Metric::Projection)),
    settings: &[PAIRWISE, TRANSITIONS, DECODING],
    ..LTAPNET
};

pub const SIMBERT: Kind = Kind {
    design: || {
        fields(&Design {
            pairwise: false,
            transitions: false,
            decoding: Decoding::Argmax,
            ..design(Metric::SimBert)
        })
    },
    settings: &[PAIRWISE, DECODING],
    uses: &[],
    pretrain: None,
    ..LTAPNET
};

/// Longer training at this rate lowers the score.
fn usual_queries(design: Design) -> usize {
    if design.metric == Metric::Projection { 1000 } else { 2000 }
}

fn pretrain(model: &mut Model, options: &TrainOptions) -> Result<()> {
    let (design, mut domains, mut rng) = (model.manifest.design(), Vec::new(), seeded(options.seed, "draw"));
    for corpus in &options.sources {
        let mut given = BTreeMap::<_, Vec<_>>::new();
        corpus
            .episodes
            .iter()
            .for_each(|episode| given.entry(&episode.domain).or_default().push(episode.clone()));
        let weight = corpus.weight / given.len() as f32;
        let mut all = Vec::from_iter(given.into_values().map(|episodes| (episodes, weight)));
        if all.is_empty() {
            all.extend(
                corpus
                    .drawable(&mut rng)?
                    .into_iter()
                    .map(|schema| (draw(&schema, options.seed), schema.weight)),
            );
        }
        for (episodes, weight) in all {
            domains.extend(domain(episodes, weight, options)?);
        }
    }
    if domains.is_empty() {
        return Err(Error::NoSpans);
    }
    let (course, base) = (support::course(options, 4)?, model.open_base(&options.observer)?);
    let queries = options.source_sentences.unwrap_or(usual_queries(design));
    model.add(
        metric::train((&base, &model.adapters), design, &domains, queries, &course)?,
        queries,
        course.recipe,
    );
    Ok(())
}

/// One-shot episodes: they are the cheapest, and teach as much as larger ones.
fn draw(schema: &Schema, seed: u64) -> Vec<Episode> {
    let examples = Vec::from_iter(schema.pool.iter().copied().cloned());
    let seeds = (0..EPISODES_PER_SCHEMA).map(|index| seed.wrapping_add(index));
    let episodes = seeds.map(|seed| {
        let mut episode = Episode::draw("", &examples, 1, QUERIES_PER_EPISODE, seed);
        // Of so few sentences, those with a rare slot would otherwise never be asked about.
        if episode.query.len() < QUERIES_PER_EPISODE {
            episode.query.extend(episode.support.clone());
        }
        episode
    });
    episodes.collect()
}

fn domain(episodes: Vec<Episode>, weight: f32, options: &TrainOptions) -> Result<Option<Domain>> {
    episodes.iter().try_for_each(|episode| crate::train::check(&episode.query))?;
    let shown = Vec::from_iter(episodes.iter().flat_map(|episode| episode.support.clone()));
    let slots = crf_slots(&shown, &options.slot_words)?;
    let task = |mut examples: Vec<Example>| {
        examples.retain(|example| !example.text.trim().is_empty());
        Some(Task { slots: slots.clone(), examples }).filter(|task| !task.examples.is_empty())
    };
    let episodes = Vec::from_iter(
        episodes.into_iter().filter_map(|episode| Some([task(episode.support)?, task(episode.query)?])),
    );
    Ok((!episodes.is_empty()).then_some(Domain { episodes, weight }))
}

fn learn(model: &mut Model, task: Task, options: &TrainOptions) -> Result<()> {
    let design: Design = model.manifest.design();
    support::adopt(model, task, options, usual_queries(design))?;
    let support = &mut model.manifest.support;
    if design.pairwise && support.len() > MAX_PAIRED {
        let all = support.len();
        let slot_free = support.iter().filter(|example| example.spans.is_empty()).take(SAMPLE_SHOTS).cloned();
        *support = sample(support, SAMPLE_SHOTS, options.seed).into_iter().chain(slot_free).collect();
        options.observer.notice(format!(
            "tagging takes time for every support sentence, so {} of the {all} are kept: {SAMPLE_SHOTS} values a slot",
            support.len()
        ));
    }
    Ok(())
}

fn load(model: &Model, base: Option<&Base>, options: &TagOptions) -> Result<Box<dyn Tagger>> {
    let (design, support) = (model.manifest.design(), model.support()?);
    Ok(Box::new(Comparer::load(required(base)?, &model.adapters, design, &support, options.precision)?))
}
