//! A method's design is a struct in its own crate, and some JSON fields in the manifest. Settings change those fields.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::Manifest;
use crate::{Error, Model, Result};

pub(crate) type Fields = serde_json::Map<String, Value>;

/// Something about a method that can be changed by name.
#[derive(Debug)]
pub struct Setting {
    /// Its name.
    pub name: &'static str,
    /// One line about it.
    pub about: &'static str,
    /// Whether weights depend on it, so that it cannot change once a model has any.
    pub is_fixed: bool,
    range: [f64; 2],
}

impl Setting {
    pub(super) const fn free(name: &'static str, about: &'static str) -> Self {
        Self { name, about, is_fixed: false, range: [0.0, 1.0] }
    }

    pub(super) const fn fixed(name: &'static str, about: &'static str) -> Self {
        Self { is_fixed: true, ..Self::free(name, about) }
    }

    /// A number is from 0 to 1 unless this says otherwise.
    pub(super) const fn within(self, lowest: u32, highest: u32) -> Self {
        Self { range: [lowest as f64, highest as f64], ..self }
    }
}

pub(crate) fn fields(design: &impl Serialize) -> Fields {
    // Through text, because an `f32` that goes straight into a `Value` gains digits.
    let text = serde_json::to_string(design).expect("a design is plain data");
    let mut fields: Fields = serde_json::from_str(&text).expect("a design is a struct");
    fields.remove("method");
    fields
}

pub(super) fn fits<D: DeserializeOwned>(manifest: &Manifest) -> serde_json::Result<()> {
    manifest.parse::<D>().map(drop)
}

impl Manifest {
    fn parse<D: DeserializeOwned>(&self) -> serde_json::Result<D> {
        let mut fields = self.design.clone();
        fields.insert("method".into(), self.method.name().into());
        serde_json::from_value(fields.into())
    }

    pub fn design<D: DeserializeOwned>(&self) -> D {
        self.parse().expect("the fields are checked whenever they are read or set")
    }

    /// Checks its method's fields, the number of its slots, and the spans of its support set.
    pub fn check(&self) -> Result<(), String> {
        let kind = self.method.kind();
        (kind.check)(self).map_err(|e| e.to_string())?;
        for Setting { name, range: [lowest, highest], .. } in kind.settings {
            if self.design.get(*name).and_then(Value::as_f64).is_some_and(|x| x < *lowest || x > *highest) {
                return Err(format!("{name} must be from {lowest} to {highest}"));
            }
        }
        if self.slots.len() > kind.max_slots {
            let (count, name, limit) = (self.slots.len(), self.method.name(), kind.max_slots);
            return Err(format!("there are {count} slots, and the limit of `{name}` is {limit}"));
        }
        self.support.iter().try_for_each(|example| example.check()).map_err(|e| e.to_string())
    }
}

impl Model {
    pub(crate) fn apply(&mut self, settings: &BTreeMap<String, String>) -> Result<()> {
        let (method, known) = (self.manifest.method.name(), self.manifest.method.kind().settings);
        for (name, text) in settings {
            let Some(setting) = known.iter().find(|setting| setting.name == name) else {
                let names = Vec::from_iter(known.iter().map(|setting| setting.name)).join(", ");
                return Err(Error::BadOption(format!("`{method}` has no setting `{name}`; it has {names}")));
            };
            let text = text.to_lowercase();
            let value = serde_json::from_str(&text).unwrap_or(Value::String(text.clone()));
            let earlier = self.manifest.design.insert(name.clone(), value.clone()).unwrap_or_default();
            self.manifest.check().map_err(|reason| Error::BadOption(format!("{name}={text}: {reason}")))?;
            let is_same = earlier == value || (value.is_number() && earlier.as_f64() == value.as_f64());
            if setting.is_fixed && !self.adapters.is_empty() && !is_same {
                return Err(Error::BadOption(format!(
                    "the start was trained with {name}={earlier}; train from none to change that"
                )));
            }
        }
        Ok(())
    }
}
