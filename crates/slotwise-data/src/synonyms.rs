use std::collections::{BTreeMap, BTreeSet};

use slotwise_core::Example;

/// For each slot, the preferred spelling of each lower-cased value.
pub type Synonyms = BTreeMap<String, BTreeMap<String, String>>;

/// Gives each value that is a known synonym its preferred spelling, unless it has one.
pub fn add_canonical(example: &mut Example, synonyms: &Synonyms) {
    for span in example.spans.iter_mut().filter(|span| span.canonical.is_none()) {
        if let Some(values) = synonyms.get(&span.slot) {
            span.canonical = values.get(&example.text[span.bytes.clone()].to_lowercase()).cloned();
        }
    }
}

/// The slots that a synonym holds for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Slot(String),
    /// Those that take this Snips entity.
    Entity(String),
    All,
}

/// Synonyms as files declare them. Slots may come in a later file, so scopes are resolved last.
#[derive(Default)]
pub(crate) struct Declared {
    values: BTreeMap<Scope, BTreeMap<String, String>>,
    entities: BTreeMap<String, BTreeSet<String>>,
    pub count: usize,
}

impl Declared {
    /// Returns false if the value has another meaning already, which it keeps.
    pub fn add(&mut self, scope: Scope, value: &str, canonical: &str) -> bool {
        self.count += 1;
        let values = self.values.entry(scope).or_default();
        values.entry(value.trim().to_lowercase()).or_insert_with(|| canonical.into()) == canonical
    }

    pub fn bind(&mut self, slot: &str, entity: &str) {
        self.entities.entry(slot.into()).or_default().insert(entity.into());
    }

    /// The synonyms of each slot of `examples`. The narrowest scope wins.
    pub fn resolve(&self, examples: &[Example]) -> Synonyms {
        if self.values.is_empty() {
            return Synonyms::new();
        }
        let slots: BTreeSet<&String> =
            examples.iter().flat_map(|e| &e.spans).map(|span| &span.slot).collect();
        let resolve = |slot: &String| {
            let entities = self.entities.get(slot).into_iter().flatten().cloned().map(Scope::Entity);
            let scopes = [Scope::All].into_iter().chain(entities).chain([Scope::Slot(slot.clone())]);
            let values: BTreeMap<_, _> =
                scopes.filter_map(|scope| self.values.get(&scope).cloned()).flatten().collect();
            (!values.is_empty()).then(|| (slot.clone(), values))
        };
        slots.into_iter().filter_map(resolve).collect()
    }
}
