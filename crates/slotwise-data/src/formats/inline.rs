//! A sentence a line with its values marked: `fly to [Paris](city)`. Rasa's Markdown is such lines too.

use slotwise_core::Example;

use super::rasa_json::UNUSED_BLOCKS;
use super::{Fit, Format, SAMPLE_LINES};
use crate::collector::Collector;
use crate::marks::{self, Dialect};
use crate::source::Source;
use crate::synonyms::Scope;
use crate::{Error, ReadOptions, json};

pub(super) const FORMAT: Format = Format { name: "inline", fit, read };

fn fit(source: &Source) -> Fit {
    let lines = || source.filled_lines().take(SAMPLE_LINES);
    if lines().any(|line| matches!(heading(line), Some(("intent", _)))) {
        return Fit::Certain;
    }
    // A link in a README or a licence looks like a mark, and so does a story in Rasa's YAML.
    let is_other =
        json::looks_like_json(&source.text) || super::has_extension(source, &["md", "yml", "yaml"]);
    let is_labelled = |line: &str| marks::is_marked(line) && !line.contains("](http");
    Fit::Likely.when(!is_other && lines().any(is_labelled))
}

/// The kind and name in a line such as `## intent:greet`.
fn heading(line: &str) -> Option<(&str, &str)> {
    let (kind, name) = line.strip_prefix("##")?.split_once(':')?;
    ["intent", "synonym", "regex", "lookup"].contains(&kind.trim()).then(|| (kind.trim(), name.trim()))
}

fn read(source: &Source, _: &ReadOptions, collector: &mut Collector) -> Result<(), Error> {
    let mut section = None;
    for line in source.filled_lines() {
        if let Some((kind, name)) = heading(line) {
            collector.tally.add(UNUSED_BLOCKS, usize::from(matches!(kind, "regex" | "lookup")));
            section = Some((kind, name));
            continue;
        }
        if line.starts_with("<!--") && line.ends_with("-->")
            || line.starts_with("# ") && !marks::is_marked(line)
        {
            collector.tally.add("comment lines skipped", 1);
            continue;
        }
        let item = section.and(line.strip_prefix(['-', '*', '+'])).map_or(line, str::trim_start);
        match section {
            Some(("synonym", canonical)) => collector.add_synonym(Scope::All, item, canonical),
            Some(("intent", _)) | None => {
                let intent = section.map(|(_, intent)| intent.into());
                let parsed = marks::parse(item, Dialect::Plain, &mut collector.tally);
                collector.add(source, item, parsed.map(|example| Example { intent, ..example }));
            }
            Some(_) => {}
        }
    }
    Ok(())
}
