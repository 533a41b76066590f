//! The native half of the Python package. Structured values cross as JSON, and `slotwise/__init__.py` gives them types.

mod job;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use serde::Deserialize;
use slotwise::{
    Corpus, Dataset, Example, Hyperparameters, Method, Observer, ReadOptions, Report, Shape, Start,
    TagOptions, Tagged, TrainOptions,
};

pyo3::create_exception!(slotwise, SlotwiseError, PyException, "Bad data, a bad model or a failed run.");

/// Texts that are tagged between two looks at whether the caller has given up.
const TEXTS_PER_STEP: usize = 4096;

fn failure(error: impl ToString) -> PyErr {
    SlotwiseError::new_err(error.to_string())
}

fn library_failure(error: slotwise::Error) -> PyErr {
    match error {
        slotwise::Error::BadOption(_) | slotwise::Error::TooLong(_) => {
            PyValueError::new_err(error.to_string())
        }
        _ => failure(error),
    }
}

/// Labelled sentences: JSON Lines in memory, or files.
#[derive(FromPyObject)]
enum Data {
    Lines(String),
    Paths(Vec<PathBuf>),
}

impl Data {
    fn corpus(self, observer: &Observer) -> PyResult<Corpus> {
        match self {
            Self::Paths(paths) if paths.len() == 1 => {
                let (corpus, notices) = Corpus::read(&paths[0], &ReadOptions::default()).map_err(failure)?;
                notices.into_iter().for_each(|notice| observer.notice(notice));
                Ok(corpus)
            }
            other => other.read(observer).map(Corpus::from),
        }
    }

    fn read(self, observer: &Observer) -> PyResult<Dataset> {
        let dataset = match self {
            Self::Lines(lines) => {
                slotwise_data::read_from(Path::new("examples"), lines.as_bytes(), &ReadOptions::default())
            }
            Self::Paths(paths) => slotwise::read(&paths, &ReadOptions::default()),
        };
        dataset
            .map_err(failure)
            .inspect(|dataset| dataset.notices.iter().for_each(|notice| observer.notice(notice.clone())))
    }
}

#[derive(Deserialize)]
struct Settings {
    start: Option<String>,
    method: Option<String>,
    base: Option<String>,
    seed: u64,
    slot_words: BTreeMap<String, String>,
    unlabelled: Vec<String>,
    epochs: Option<usize>,
    settings: BTreeMap<String, String>,
    label_map: BTreeMap<String, String>,
    embeddings: Option<PathBuf>,
}

#[pyclass(frozen)]
struct Model(slotwise::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn train(
        py: Python,
        data: Data,
        sources: Vec<Data>,
        dev: Option<Data>,
        settings: &str,
        listener: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let Settings {
            start,
            method,
            base,
            seed,
            slot_words,
            unlabelled,
            epochs,
            settings,
            label_map,
            embeddings,
        } = serde_json::from_str(settings).map_err(|error| PyValueError::new_err(error.to_string()))?;
        let from =
            start.as_deref().map(Start::parse).transpose().map_err(library_failure)?.unwrap_or_default();
        let method = method.as_deref().map(Method::parse).transpose().map_err(library_failure)?;
        job::run(py, Some(listener), move |observer| {
            let Dataset { examples, synonyms, .. } = data.read(&observer)?;
            let hyperparameters = Hyperparameters { epochs, ..Hyperparameters::default() };
            let options = TrainOptions {
                from,
                method,
                base,
                seed,
                slot_words,
                unlabelled,
                synonyms,
                hyperparameters,
                settings,
                label_map,
                embeddings,
                sources: sources.into_iter().map(|data| data.corpus(&observer)).collect::<PyResult<_>>()?,
                dev: dev.map(|data| data.read(&observer)).transpose()?.unwrap_or_default().examples,
                observer,
                ..TrainOptions::default()
            };
            slotwise::train(&examples, &options).map(Self).map_err(library_failure)
        })
    }

    #[staticmethod]
    fn load(folder: PathBuf) -> PyResult<Self> {
        slotwise::Model::load(folder).map(Self).map_err(library_failure)
    }

    #[staticmethod]
    fn for_slots(slots: Vec<String>) -> PyResult<Self> {
        Shape::default().bundled().with_slots(&slots).map(Self).map_err(library_failure)
    }

    #[staticmethod]
    fn from_files(files: BTreeMap<String, Vec<u8>>) -> PyResult<Self> {
        let read = |name: &str| files.get(name).cloned().ok_or(std::io::ErrorKind::NotFound.into());
        slotwise::Model::from_files(Path::new("pickle"), read).map(Self).map_err(library_failure)
    }

    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        self.0.files().into_iter().collect()
    }

    fn save(&self, py: Python, folder: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(folder)).map_err(library_failure)
    }

    fn slots(&self) -> Vec<&str> {
        self.0.slots().collect()
    }

    fn tagger(
        &self,
        py: Python,
        rounds: Option<usize>,
        min_score: f32,
        listener: &Bound<PyAny>,
    ) -> PyResult<Tagger> {
        let model = self.0.clone();
        job::run(py, Some(listener), move |observer| {
            let tagger = slotwise::Tagger::new(
                &model,
                &TagOptions { rounds, min_score, observer, ..TagOptions::default() },
            );
            tagger.map(|tagger| Tagger(Arc::new(tagger))).map_err(library_failure)
        })
    }
}

#[pyclass(frozen)]
struct Tagger(Arc<slotwise::Tagger>);

fn predict(
    tagger: &slotwise::Tagger,
    texts: &[impl AsRef<str>],
    observer: &Observer,
) -> PyResult<Vec<Example>> {
    let mut predicted = Vec::new();
    for part in texts.chunks(TEXTS_PER_STEP).take_while(|_| job::is_wanted(observer)) {
        predicted.extend(tagger.predict(part).map_err(library_failure)?);
    }
    if predicted.len() == texts.len() { Ok(predicted) } else { Err(failure("stopped")) }
}

#[pymethods]
impl Tagger {
    fn tag_many(&self, py: Python, texts: Vec<String>) -> PyResult<String> {
        let tagger = self.0.clone();
        job::run(py, None, move |observer| {
            let tagged = Vec::from_iter(predict(&tagger, &texts, &observer)?.into_iter().map(Tagged::from));
            serde_json::to_string(&tagged).map_err(failure)
        })
    }

    fn evaluate(&self, py: Python, data: Data, listener: &Bound<PyAny>) -> PyResult<String> {
        let gold = job::run(py, Some(listener), move |observer| data.read(&observer))?.examples;
        let tagger = self.0.clone();
        job::run(py, None, move |observer| {
            serde_json::to_string(&Report::new(&gold, &predict(&tagger, &gold, &observer)?)).map_err(failure)
        })
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Model, SlotwiseError, Tagger};
}
