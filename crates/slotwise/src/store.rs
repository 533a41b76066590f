//! A model on disk: `slotwise.json`, and the adapters that it lists.
//!
//! An adapter is named after its contents, so saving never changes a file that the earlier manifest lists. Renaming
//! the new manifest into place is then the one step that switches models, and an interruption leaves either whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::Deserialize;
use slotwise_nn::{Adapter, digest};

use crate::model::Manifest;
use crate::{Error, Model, Result};

pub(crate) const FORMAT_VERSION: u64 = 1;
const MANIFEST: &str = "slotwise.json";
const UNFINISHED: &str = ".slotwise-unfinished-";
const HASH_DIGITS: usize = 16;

pub(crate) fn file_name(adapter: &[u8]) -> String {
    format!("adapter-{}.safetensors", &digest(adapter)[..HASH_DIGITS])
}

fn is_adapter(name: &str) -> bool {
    let hash = name.strip_prefix("adapter-").and_then(|rest| rest.strip_suffix(".safetensors"));
    hash.is_some_and(|hash| hash.len() == HASH_DIGITS && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

fn is_ours(name: &str) -> bool {
    is_adapter(name) || name.starts_with(UNFINISHED)
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

impl Model {
    /// Reads a saved model, and checks that it is whole.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        if !folder.join(MANIFEST).exists() {
            return Err(Error::NotAModel(folder.into()));
        }
        Self::from_files(folder, |name| fs::read(folder.join(name)))
    }

    /// Reads a model whose files come from elsewhere, by the names that [`files`](Self::files) gives.
    /// Messages say that they lie in `origin`.
    pub fn from_files(origin: &Path, read: impl Fn(&str) -> io::Result<Vec<u8>>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u64,
        }
        let damaged = |name: &str, reason: &dyn ToString| Error::Damaged {
            path: origin.join(name),
            reason: reason.to_string(),
        };
        let text = read(MANIFEST).map_err(|e| damaged(MANIFEST, &e))?;
        let Versioned { format_version } =
            serde_json::from_slice(&text).map_err(|e| damaged(MANIFEST, &e))?;
        if format_version > FORMAT_VERSION {
            return Err(Error::NewerFormat { path: origin.join(MANIFEST), found: format_version });
        }
        let manifest: Manifest = serde_json::from_slice(&text).map_err(|e| damaged(MANIFEST, &e))?;
        manifest.check().map_err(|e| damaged(MANIFEST, &e))?;
        let adapters = manifest.adapters.iter().map(|run| {
            if !is_adapter(&run.file) {
                return Err(damaged(MANIFEST, &format!("{:?} is not the name of an adapter", run.file)));
            }
            let bytes = read(&run.file).map_err(|e| damaged(&run.file, &e))?;
            if file_name(&bytes) != run.file {
                return Err(damaged(&run.file, &"its checksum is wrong"));
            }
            Adapter::from_bytes(bytes).map_err(|e| damaged(&run.file, &e))
        });
        Ok(Self { adapters: adapters.collect::<Result<_>>()?, manifest })
    }

    /// The name and contents of each file of the saved model, the manifest last.
    pub fn files(&self) -> Vec<(String, Vec<u8>)> {
        let adapters = self.manifest.adapters.iter().zip(&self.adapters);
        let adapters = adapters.map(|(run, adapter)| (run.file.clone(), adapter.bytes().to_vec()));
        adapters.chain([(MANIFEST.into(), self.manifest_text().into_bytes())]).collect()
    }

    pub(crate) fn manifest_text(&self) -> String {
        serde_json::to_string_pretty(&self.manifest).expect("a manifest is plain data") + "\n"
    }

    /// Checks that `folder` is new, empty or an earlier model, as [`save`](Self::save) demands.
    pub fn check_destination(folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        match names_in(folder) {
            Ok(names)
                if names.iter().any(|name| name == MANIFEST) || names.iter().all(|name| is_ours(name)) =>
            {
                Ok(())
            }
            Err(e) if e.kind() == ErrorKind::NotFound => Ok(()),
            Err(reason) if !folder.exists() || folder.is_dir() => {
                Err(Error::Save { path: folder.into(), reason })
            }
            _ => Err(Error::Occupied(folder.into())),
        }
    }

    /// Saves the model in `folder`. An earlier model there is replaced, and stays whole if saving fails;
    /// other files beside it are kept.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let (folder, files) = (folder.as_ref(), self.files());
        Self::check_destination(folder)?;
        let write_all = || {
            fs::create_dir_all(folder)?;
            files.iter().try_for_each(|(name, bytes)| write_whole(folder, name, bytes))
        };
        write_all().map_err(|reason| Error::Save { path: folder.into(), reason })?;
        // The model is saved by now, so a leftover that cannot be removed is no failure.
        for name in names_in(folder).unwrap_or_default() {
            if is_ours(&name) && files.iter().all(|(used, _)| *used != name) {
                let _ = fs::remove_file(folder.join(name));
            }
        }
        Ok(())
    }
}

fn write_whole(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let unfinished = folder.join(format!("{UNFINISHED}{}", std::process::id()));
    let write = || {
        let mut file = File::create(&unfinished)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&unfinished, folder.join(name))
    };
    write().inspect_err(|_| drop(fs::remove_file(&unfinished)))
}
