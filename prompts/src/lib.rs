//! The words that slotwise puts in prompts. They live in `templates.toml` and `labels.toml`, beside this crate.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// Why prompts cannot be made.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    #[error("the template `{0}` must contain {{slot}}")]
    NoSlot(&'static str),
    #[error(
        "the slots `{first}` and `{second}` are both asked for as {words:?}; give one of them other words"
    )]
    Alike { first: String, second: String, words: String },
    #[error("the words for slot `{0}` must be 1 to {MAX_WORDS_BYTES} bytes long")]
    BadWords(String),
    #[error("there are {0} slots, and the limit is {MAX_SLOTS}")]
    TooManySlots(usize),
}

const MAX_WORDS_BYTES: usize = 200;
/// The most slots that a model can have.
pub const MAX_SLOTS: usize = 1000;

/// The fixed words of prompts; `templates.toml` describes each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "described in templates.toml")]
pub struct Templates {
    pub cue: String,
    pub more: String,
    pub stop: String,
    pub none: String,
    pub open_quote: String,
    pub close_quote: String,
    pub is_slot: String,
    pub is_nothing: String,
    pub closing: String,
}

impl Default for Templates {
    fn default() -> Self {
        toml::from_str(include_str!("../templates.toml")).expect("the bundled templates are tested")
    }
}

impl Templates {
    /// These templates, with those in the TOML text `changes` replaced.
    pub fn changed(&self, changes: &str) -> Result<Self, Error> {
        let mut table = toml::Table::try_from(self).expect("strings always serialize");
        table.extend(changes.parse::<toml::Table>()?);
        let templates: Self = table.try_into()?;
        match [("cue", &templates.cue), ("is_slot", &templates.is_slot)]
            .iter()
            .find(|(_, text)| !text.contains("{slot}"))
        {
            Some((name, _)) => Err(Error::NoSlot(name)),
            None => Ok(templates),
        }
    }

    /// The inverse prompt for `slot`.
    pub fn cue_for(&self, slot: &Slot) -> String {
        self.cue.replace("{slot}", &slot.words)
    }

    /// What the template method says of a value of `slot`.
    pub fn claim_for(&self, slot: &Slot) -> String {
        let article = if slot.words.starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" };
        self.is_slot.replace("{a}", article).replace("{slot}", &slot.words)
    }
}

/// A kind of value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// Its name in the user's data, and in the output.
    pub label: String,
    /// Its name in prompts.
    pub words: String,
}

/// Parses a TOML map from labels to words. A label with dots needs no quotes.
pub fn label_map(text: &str) -> Result<BTreeMap<String, String>, Error> {
    let (mut map, mut unread) = (BTreeMap::new(), Vec::from_iter(text.parse::<toml::Table>()?));
    while let Some((label, value)) = unread.pop() {
        match value {
            toml::Value::Table(parts) => {
                unread.extend(parts.into_iter().map(|(part, value)| (format!("{label}.{part}"), value)))
            }
            toml::Value::String(words) => drop(map.insert(label, words)),
            _ => return Err(Error::BadWords(label)),
        }
    }
    Ok(map)
}

/// Words each of the distinct `labels`: as `chosen` says, or else as it would be spoken.
/// Labels that would sound alike keep their own spelling.
pub fn name_slots(labels: &[&str], chosen: &BTreeMap<String, String>) -> Result<Vec<Slot>, Error> {
    if labels.len() > MAX_SLOTS {
        return Err(Error::TooManySlots(labels.len()));
    }
    let wanted: Vec<_> =
        labels.iter().map(|&label| chosen.get(label).cloned().unwrap_or_else(|| spoken(label))).collect();
    let mut slots: Vec<Slot> = Vec::new();
    for (&label, words) in labels.iter().zip(&wanted) {
        let shared = wanted.iter().filter(|other| *other == words).count() > 1;
        let words =
            if (shared || words.is_empty()) && !chosen.contains_key(label) { label } else { words.trim() };
        if !(1..=MAX_WORDS_BYTES).contains(&words.len()) {
            return Err(Error::BadWords(label.into()));
        }
        if let Some(first) = slots.iter().find(|slot| slot.words == words) {
            return Err(Error::Alike {
                first: first.label.clone(),
                second: label.into(),
                words: words.into(),
            });
        }
        slots.push(Slot { label: label.into(), words: words.into() });
    }
    Ok(slots)
}

fn spoken(label: &str) -> String {
    static ABBREVIATIONS: LazyLock<BTreeMap<String, String>> =
        LazyLock::new(|| label_map(include_str!("../labels.toml")).expect("the bundled labels are tested"));
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in label.chars() {
        if previous.is_lowercase() && c.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_punctuation() { ' ' } else { c });
        previous = c;
    }
    let spaced = spaced.to_lowercase();
    let words = spaced.split_whitespace().map(|word| ABBREVIATIONS.get(word).map_or(word, String::as_str));
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(labels: &[&str], chosen: &str) -> Result<Vec<String>, Error> {
        Ok(name_slots(labels, &label_map(chosen)?)?.into_iter().map(|slot| slot.words).collect())
    }

    #[test]
    fn labels_are_spoken_sensibly() {
        let labels = ["fromloc.city_name", "from-city", "PER", "Restaurant Name", "価格", "timeRange", "$"];
        let expected =
            ["from location city name", "from city", "person", "restaurant name", "価格", "time range", "$"];
        assert_eq!(words(&labels, "").unwrap(), expected);
        assert_eq!(words(&["a.b", "c"], "a.b = 'home town'").unwrap(), ["home town", "c"]);
    }

    #[test]
    fn labels_that_sound_alike_are_told_apart_or_refused() {
        assert_eq!(words(&["City", "city", "Day"], "").unwrap(), ["City", "city", "day"]);
        let refusal = words(&["from", "to"], "from = 'city'\nto = 'city'").unwrap_err().to_string();
        assert!(refusal.contains("`from` and `to`"), "{refusal}");
    }

    #[test]
    fn a_file_changes_only_the_templates_that_it_names() {
        let slot = Slot { label: "x".into(), words: "actor".into() };
        let changed = Templates::default().changed("cue = 'the {slot} is'").unwrap();
        assert_eq!([changed.cue_for(&slot), changed.claim_for(&slot)], ["the actor is", "is an actor"]);
        assert!(matches!(changed.changed("cue = 'what'"), Err(Error::NoSlot("cue"))));
        assert!(changed.changed("que = '{slot}'").unwrap_err().to_string().contains("que"));
    }
}
