//! Few-shot episodes: learn from other domains once, then adapt to each support set and tag its queries.

use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use slotwise::{Counts, Episode, Example, Model, Report, Start, Tagger, TrainOptions};

use super::folds::Fold;
use super::saved::{Saved, key};
use super::summary::aligned;
use crate::model::RunArgs;

#[derive(Serialize, Deserialize)]
struct Played {
    predicted: Vec<Example>,
    adapt_seconds: f64,
    tag_seconds: f64,
    counts: Counts,
}

/// One system on one set of one domain's episodes, or the mean over domains.
#[derive(Serialize)]
pub struct Row {
    system: String,
    set: String,
    domain: String,
    episodes: usize,
    #[serde(flatten, serialize_with = "as_map")]
    figures: [f64; COLUMNS.len()],
}

/// Each figure's key and heading, what the table multiplies it by, and its digits.
const COLUMNS: [(&str, &str, f64, usize); 8] = [
    ("pooled_f1", "pooled F1", 100.0, 1),
    ("episode_mean_f1", "episode mean", 100.0, 1),
    ("source_seconds", "sources, s", 1.0, 0),
    ("adapt_seconds", "adapting, s", 1.0, 2),
    ("sentences_per_second", "sentences/s", 1.0, 1),
    ("prompts", "prompts", 1.0, 1),
    ("passes", "passes", 1.0, 2),
    ("tokens", "tokens", 1.0, 0),
];

fn as_map<S: serde::Serializer>(figures: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(COLUMNS.iter().map(|column| column.0).zip(figures))
}

pub struct Contest<'a> {
    pub system: &'a str,
    pub options: TrainOptions,
    pub run: &'a RunArgs,
    pub saved: &'a Saved,
}

impl Contest<'_> {
    /// A row for each fold and set, then one for each set's mean.
    pub fn rows(&self, folds: &[Fold]) -> Result<Vec<Row>> {
        if !matches!(self.options.from, Start::Auto | Start::None) {
            return Err(crate::usage(
                "each fold trains its own start, so leave the start out: the bundled ones have seen SNIPS, \
                 and any other may have seen the test domain",
            ));
        }
        let mut by_set = Vec::from_iter(folds[0].sets.iter().map(|_| Vec::new()));
        for fold in folds {
            let (options, source_key, source_seconds) = self.after_sources(fold)?;
            let mut tagger = None;
            for ((set, episodes), rows) in fold.sets.iter().zip(&mut by_set) {
                let played = episodes.iter().map(|episode| {
                    let key = key((&source_key, &self.options, self.run, episode));
                    self.saved.or_make(&key, || self.play(episode, &options, &mut tagger))
                });
                let figures = figures(episodes, played.collect::<Result<_>>()?, source_seconds);
                crate::say(format_args!(
                    "{} {set} {}: F1 {:.1}",
                    self.system,
                    fold.domain,
                    100.0 * figures[0]
                ));
                let (system, set, domain) = (self.system.into(), set.clone(), fold.domain.clone());
                rows.push(Row { system, set, domain, episodes: episodes.len(), figures });
            }
        }
        Ok(by_set.into_iter().flat_map(with_mean).collect())
    }

    /// The options for each episode, the key of what was learnt before it, and the seconds that this took.
    fn after_sources(&self, fold: &Fold) -> Result<(TrainOptions, String, f64)> {
        let method = self.options.method.unwrap_or_default();
        let sources = if method.uses_sources() { fold.sources.clone() } else { Vec::new() };
        let mut options = TrainOptions { sources, ..self.options.clone() };
        if !method.has_starts() {
            let key = key(&options);
            return Ok((options, key, 0.0));
        }
        // Runs that differ only in how they decode share a start.
        options
            .settings
            .retain(|name, _| method.settings().all(|(known, _)| known.name != name || known.is_fixed));
        let (key, began) = (key(&options), Instant::now());
        let folder = self.saved.folder(&key);
        let seconds = self.saved.or_make(&key, || {
            slotwise::train_start(&options)?.save(&folder)?;
            Ok(began.elapsed().as_secs_f64())
        })?;
        let from = Start::Model(Box::new(Model::load(folder)?));
        Ok((TrainOptions { from, ..self.options.clone() }, key, seconds))
    }

    fn play(&self, episode: &Episode, options: &TrainOptions, tagger: &mut Option<Tagger>) -> Result<Played> {
        let began = Instant::now();
        let model = slotwise::train(&episode.support, options)?;
        let next = match tagger.take() {
            Some(earlier) => earlier.reload(&model)?,
            None => self.run.tagger(&model)?,
        };
        let tagger = tagger.insert(next);
        let (adapt_seconds, began) = (began.elapsed().as_secs_f64(), Instant::now());
        let predicted = tagger.predict(&episode.query)?;
        Ok(Played {
            predicted,
            adapt_seconds,
            tag_seconds: began.elapsed().as_secs_f64(),
            counts: tagger.counts(),
        })
    }
}

fn figures(episodes: &[Episode], played: Vec<Played>, source_seconds: f64) -> [f64; COLUMNS.len()] {
    let total = |of: fn(&Played) -> f64| played.iter().map(of).sum::<f64>();
    let gold = Vec::from_iter(episodes.iter().flat_map(|episode| episode.query.clone()));
    let predicted = Vec::from_iter(played.iter().flat_map(|played| played.predicted.clone()));
    let each = episodes
        .iter()
        .zip(&played)
        .map(|(episode, played)| Report::new(&episode.query, &played.predicted).f1);
    let (episodes, sentences) = (episodes.len() as f64, gold.len() as f64);
    [
        Report::new(&gold, &predicted).f1,
        each.sum::<f64>() / episodes,
        source_seconds,
        total(|played| played.adapt_seconds) / episodes,
        sentences / total(|played| played.tag_seconds),
        total(|played| played.counts.prompts as f64) / sentences,
        total(|played| played.counts.passes as f64) / sentences,
        total(|played| played.counts.tokens as f64) / sentences,
    ]
}

fn with_mean(mut rows: Vec<Row>) -> Vec<Row> {
    let mean = |column: usize| rows.iter().map(|row| row.figures[column]).sum::<f64>() / rows.len() as f64;
    let (figures, episodes) = (std::array::from_fn(mean), rows.iter().map(|row| row.episodes).sum());
    let (system, set) = (rows[0].system.clone(), rows[0].set.clone());
    rows.push(Row { system, set, domain: "mean".into(), episodes, figures });
    rows
}

pub fn table(rows: &[Row]) -> String {
    let headings = ["", "episodes"].into_iter().chain(COLUMNS.map(|column| column.1));
    let lines = rows.iter().map(|row| {
        let figures = COLUMNS.iter().zip(row.figures);
        let cells = figures.map(|(&(_, _, scale, digits), figure)| format!("{:.digits$}", scale * figure));
        let name = format!("{} {} {}", row.system, row.set, row.domain);
        [name, row.episodes.to_string()].into_iter().chain(cells).collect()
    });
    aligned(&Vec::from_iter([headings.map(String::from).collect()].into_iter().chain(lines)))
}
