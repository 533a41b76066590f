//! Few-shot episodes as Hou et al. (2020) publish them: `{domain: [{support, query}]}`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use slotwise_core::Example;

use super::{Fit, Format};
use crate::collector::Collector;
use crate::error::Fault;
use crate::source::{Source, offset_in};
use crate::{Episode, Error, ReadOptions, json, read, tags};

pub(super) const FORMAT: Format = Format {
    name: "episodes",
    fit: |source| Fit::Certain.when(source.keys().has("*.support") && !source.keys().has("text")),
    read: |source, _, collector| {
        let episodes = collect(source, collector)?.len();
        collector.tally.add("episodes whose support and query sentences are pooled", episodes);
        Ok(())
    },
};

/// Reads a file of episodes, in their order.
pub fn read_episodes(path: impl AsRef<Path>) -> Result<Vec<Episode>, Error> {
    let mut collector = Collector::default();
    let sizes = collect(&Source::open(path.as_ref(), None)?, &mut collector)?;
    let mut examples = read::finish(collector, &ReadOptions::default())?.examples.into_iter();
    let mut take = |count| examples.by_ref().take(count).collect();
    Ok(sizes
        .into_iter()
        .map(|(domain, [support, query])| Episode { domain, support: take(support), query: take(query) })
        .collect())
}

#[derive(Deserialize)]
struct Sets<'a> {
    #[serde(borrow)]
    support: Set<'a>,
    #[serde(alias = "batch")]
    query: Set<'a>,
}

#[derive(Deserialize)]
struct Set<'a> {
    #[serde(borrow)]
    seq_ins: Vec<&'a RawValue>,
    seq_outs: Vec<Vec<String>>,
    #[serde(default)]
    labels: Vec<serde_json::Value>,
}

/// Collects every sentence. Returns each episode's domain and the sizes of its two sets.
fn collect(source: &Source, collector: &mut Collector) -> Result<Vec<(String, [usize; 2])>, Error> {
    let domains: BTreeMap<String, Vec<&RawValue>> = json::require(source, &source.text)?;
    let mut sizes = Vec::new();
    for (domain, episodes) in json::in_file_order(domains, |episodes| episodes.first().copied()) {
        for episode in episodes.into_iter().map(RawValue::get) {
            let Sets { support, query } = json::require(source, episode)?;
            sizes.push((domain.clone(), [support.seq_ins.len(), query.seq_ins.len()]));
            for Set { seq_ins, seq_outs, labels } in [support, query] {
                if seq_ins.len() != seq_outs.len() {
                    let message =
                        format!("{} sentences have {} lists of tags", seq_ins.len(), seq_outs.len());
                    return Err(source.unreadable(Fault::at(offset_in(&source.text, episode), message)));
                }
                for (index, (tokens, tags)) in seq_ins.iter().zip(seq_outs).enumerate() {
                    let intent = labels.get(index).and_then(|label| label.as_str()).map(str::to_owned);
                    let parsed = json::parse::<Vec<String>>(tokens.get())
                        .and_then(|tokens| tags::join(&tokens, &tags, &mut collector.tally));
                    collector.add(source, tokens.get(), parsed.map(|example| Example { intent, ..example }));
                }
            }
        }
    }
    Ok(sizes)
}
