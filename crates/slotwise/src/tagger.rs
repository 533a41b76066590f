use std::sync::Mutex;

use slotwise_core::{Counts, Example, Observer, Tagged};
use slotwise_data::add_canonical;
use slotwise_eval::Report;
use slotwise_nn::{Base, Precision};

use crate::error::check_length;
use crate::model::Manifest;
use crate::{Error, Model, Result};

/// How to run a model. Set what you need, and take the rest from `..Default::default()`.
#[derive(Clone, Debug, Default)]
pub struct TagOptions {
    /// The most rounds of inverse prompting; the model's own number by default.
    pub rounds: Option<usize>,
    /// Values that score less are left out.
    pub min_score: f32,
    /// The number type of the weights.
    pub precision: Precision,
    /// Hears of the base's download.
    pub observer: Observer,
}

/// A text's values, with the prompts that found them.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Explained {
    /// The text and its values.
    #[serde(flatten)]
    pub tagged: Tagged,
    /// For each round, its prompts with their answers.
    pub rounds: Vec<Vec<String>>,
}

/// A model that is ready to tag. It is `Send + Sync`, and a text's result never depends on other texts.
pub struct Tagger {
    inner: Box<dyn slotwise_method::Tagger>,
    manifest: Manifest,
    options: TagOptions,
    counts: Mutex<Counts>,
}

impl Tagger {
    /// Loads the model's base, downloading it if it is not cached, and merges the adapters into it.
    pub fn new(model: &Model, options: &TagOptions) -> Result<Self> {
        let manifest = model.manifest.clone();
        if manifest.slots.is_empty() {
            return Err(Error::NoSlots);
        }
        if options.rounds == Some(0) || !(0.0..=1.0).contains(&options.min_score) {
            return Err(Error::BadOption(
                "rounds must be at least 1, and the lowest score from 0 to 1".into(),
            ));
        }
        let base = manifest.base.as_ref().map(|id| Base::open(id, &options.observer)).transpose()?;
        let inner = (manifest.method.kind().load)(model, base.as_ref(), options)?;
        Ok(Self { inner, manifest, options: options.clone(), counts: Mutex::default() })
    }

    /// A tagger for `model` with the same options. If only the support set is new, the two share their weights,
    /// and this takes milliseconds.
    pub fn reload(&self, model: &Model) -> Result<Self> {
        let weights = |manifest: &Manifest| {
            let files = Vec::from_iter(manifest.adapters.iter().map(|run| run.file.clone()));
            (manifest.method, manifest.base.clone(), manifest.design.clone(), files)
        };
        let support = model.support().ok().filter(|_| weights(&self.manifest) == weights(&model.manifest));
        let Some(inner) = support.and_then(|support| self.inner.with_support(&support)) else {
            return Self::new(model, &self.options);
        };
        Ok(Self {
            inner: inner?,
            manifest: model.manifest.clone(),
            options: self.options.clone(),
            counts: Mutex::default(),
        })
    }

    /// Finds the values in one text.
    pub fn tag(&self, text: &str) -> Result<Tagged> {
        Ok(self.tag_many(&[text])?.remove(0))
    }

    /// Finds the values in each text. This is several times faster than a call for each.
    pub fn tag_many(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Tagged>> {
        Ok(self.predict(texts)?.into_iter().map(Tagged::from).collect())
    }

    /// As [`tag_many`](Self::tag_many), with byte offsets, which slice a `str`.
    pub fn predict(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Example>> {
        Ok(self.run(texts, false)?.into_iter().map(|(example, _)| example).collect())
    }

    /// As [`tag_many`](Self::tag_many), with each round's prompts and answers.
    pub fn explain(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Explained>> {
        Ok(self
            .run(texts, true)?
            .into_iter()
            .map(|(example, rounds)| Explained { tagged: example.into(), rounds })
            .collect())
    }

    /// Tags the sentences of `gold`, and scores the result against its spans.
    pub fn evaluate(&self, gold: &[Example]) -> Result<Report> {
        Ok(Report::new(gold, &self.predict(gold)?))
    }

    /// The model's work since this tagger was made.
    pub fn counts(&self) -> Counts {
        *self.counts.lock().expect("nothing panics under this lock")
    }

    fn run(&self, texts: &[impl AsRef<str>], explained: bool) -> Result<Vec<(Example, Vec<Vec<String>>)>> {
        let texts = Vec::from_iter(texts.iter().map(AsRef::as_ref));
        texts.iter().try_for_each(|text| check_length(text))?;
        let (predictions, counts) = slotwise_method::tag(
            &*self.inner,
            (&self.manifest.reading, &self.manifest.slots),
            &texts,
            explained,
        )?;
        *self.counts.lock().expect("nothing panics under this lock") += counts;
        let finished = texts.into_iter().zip(predictions).map(|(text, mut prediction)| {
            // Further digits are noise.
            prediction
                .spans
                .iter_mut()
                .flat_map(|span| &mut span.score)
                .for_each(|score| *score = (*score * 1e4).round() / 1e4);
            prediction.spans.retain(|span| span.score >= Some(self.options.min_score));
            let mut example = Example { text: text.into(), spans: prediction.spans, intent: None };
            add_canonical(&mut example, &self.manifest.synonyms);
            (example, prediction.rounds)
        });
        Ok(finished.collect())
    }
}
