//! A pretrained model's files, in a folder or on the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slotwise_core::Observer;

use super::hub::{Fetch, Hub, is_offline};
use super::{Adapter, Checkpoint, Loader};
use crate::{Error, Precision, Result, Tokenizer};

/// Names a base exactly enough to find the same weights again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum BaseId {
    /// A model on the Hugging Face hub.
    Hub {
        /// `owner/name`
        hub: String,
        /// The version to use; the cached or newest one if unset.
        commit: Option<String>,
    },
    /// A model in a folder.
    Folder {
        /// The folder.
        folder: PathBuf,
        /// What its weights must hash to, if set.
        fingerprint: Option<String>,
    },
}

impl BaseId {
    /// A folder if `name` is one or is written as a path; otherwise a hub id.
    pub fn parse(name: &str) -> Self {
        let path = Path::new(name);
        if path.is_dir() || path.is_absolute() || name.starts_with('.') {
            Self::Folder { folder: path.into(), fingerprint: None }
        } else {
            Self::Hub { hub: name.into(), commit: None }
        }
    }

    /// The same base, pinned if it is a folder.
    pub fn resolved(self) -> Result<Self> {
        match self {
            Self::Folder { .. } => Ok(Base::open(&self, &Observer::default())?.id),
            Self::Hub { .. } => Ok(self),
        }
    }

    /// The hub id or the folder.
    pub fn name(&self) -> String {
        match self {
            Self::Hub { hub, .. } => hub.clone(),
            Self::Folder { folder, .. } => folder.display().to_string(),
        }
    }
}

/// An opened pretrained model.
pub struct Base {
    /// Pinned to the very weights that were found.
    pub id: BaseId,
    /// Its tensors.
    pub checkpoint: Checkpoint,
    /// Its tokenizer.
    pub tokenizer: Tokenizer,
    config: (PathBuf, serde_json::Value),
}

impl Base {
    /// Opens a base, downloading what the cache lacks. A cached base needs no network.
    pub fn open(id: &BaseId, observer: &Observer) -> Result<Self> {
        match id {
            BaseId::Folder { folder, fingerprint } => {
                let mut base =
                    Self::read(id, |file| Ok(Some(folder.join(file)).filter(|path| path.is_file())))?;
                let found = base.checkpoint.fingerprint()?;
                if fingerprint.as_ref().is_some_and(|expected| *expected != found) {
                    return Err(Error::BaseChanged { base: id.name() });
                }
                let folder = folder.canonicalize().map_err(|e| Error::bad_file(folder, e))?;
                base.id = BaseId::Folder { folder, fingerprint: Some(found) };
                Ok(base)
            }
            // The hub's client runs an async runtime, which must not start on a thread of the caller's own.
            BaseId::Hub { hub, commit } => std::thread::scope(|scope| {
                let opening = scope.spawn(|| Self::from_hub(id, &Hub::new(hub, observer)?, commit));
                opening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }),
        }
    }

    fn from_hub(id: &BaseId, hub: &Hub, commit: &Option<String>) -> Result<Self> {
        let attempt = |fetch, damaged: Option<&Path>| {
            let mut commit = commit.clone();
            let mut base = Self::read(id, |file| {
                let fetch = if damaged.is_some_and(|path| path.ends_with(file)) {
                    Fetch::DownloadAgain
                } else {
                    fetch
                };
                let path = hub.get(file, commit.as_deref(), fetch)?;
                // Files lie in `snapshots/COMMIT/`; the first one fixes the commit for the rest.
                let folder = path.as_ref().and_then(|path| path.parent()?.file_name()?.to_str());
                commit = commit.take().or(folder.map(str::to_owned));
                Ok(path)
            })?;
            base.id = BaseId::Hub { hub: id.name(), commit };
            Ok(base)
        };
        let mut opened = attempt(Fetch::Cached, None);
        if let Err(Error::MissingFile { base, file }) = opened {
            opened = if is_offline() {
                Err(Error::Offline { base, file })
            } else {
                attempt(Fetch::Download, None)
            };
        }
        match opened {
            Err(Error::BadFile { path, .. }) if !is_offline() => attempt(Fetch::Download, Some(&path)),
            other => other,
        }
    }

    fn read(id: &BaseId, mut find: impl FnMut(&str) -> Result<Option<PathBuf>>) -> Result<Self> {
        let missing = |file: &str| Error::MissingFile { base: id.name(), file: file.into() };
        let config_path = find("config.json")?.ok_or_else(|| missing("config.json"))?;
        let config = read_json(&config_path)?;

        let tokenizer = match find("tokenizer.json")? {
            Some(path) => Tokenizer::from_file(&path)?,
            None => {
                let (vocab, merges) =
                    find("vocab.json")?.zip(find("merges.txt")?).ok_or_else(|| missing("tokenizer.json"))?;
                Tokenizer::from_vocabulary(&vocab, &merges)?
            }
        };

        #[derive(Deserialize)]
        struct Shards {
            weight_map: BTreeMap<String, String>,
        }
        let mut checkpoint = Checkpoint::default();
        if let Some(path) = find("model.safetensors")? {
            checkpoint.add_file(&path)?;
        } else if let Some(index) = find("model.safetensors.index.json")? {
            for shard in read_json::<Shards>(&index)?.weight_map.into_values().collect::<BTreeSet<_>>() {
                checkpoint.add_file(&find(&shard)?.ok_or_else(|| missing(&shard))?)?;
            }
        } else {
            checkpoint.add_file(&find("pytorch_model.bin")?.ok_or_else(|| missing("model.safetensors"))?)?;
        }
        Ok(Self { id: id.clone(), checkpoint, tokenizer, config: (config_path, config) })
    }

    /// Its kind of network, such as `bart`.
    pub fn family(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Family {
            model_type: String,
        }
        Ok(self.config::<Family>()?.model_type)
    }

    /// Its weights with `adapters` merged in, and with a fresh one to train if there is a seed for it.
    pub fn loader<'a>(
        &'a self,
        adapters: &'a [Adapter],
        precision: Precision,
        training_seed: Option<u64>,
    ) -> Loader<'a> {
        Loader { checkpoint: &self.checkpoint, adapters, precision, training_seed }
    }

    /// The fields of `config.json` that `T` names.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        let (path, value) = &self.config;
        T::deserialize(value).map_err(|e| Error::Unsupported(format!("{}: {e}", path.display())))
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|e| Error::bad_file(path, e))?;
    serde_json::from_slice(&bytes).map_err(|e| Error::bad_file(path, e))
}
