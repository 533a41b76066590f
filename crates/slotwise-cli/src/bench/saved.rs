//! Finished work, kept under a hash of all its inputs so that a run can be resumed.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub struct Saved(PathBuf);

pub fn key(inputs: impl Debug) -> String {
    format!("{:.16x}", Sha256::digest(format!("{:?}", (env!("CARGO_PKG_VERSION"), inputs))))
}

impl Saved {
    pub fn open(output: &Path) -> Result<Self> {
        let runs = output.join("runs");
        fs::create_dir_all(&runs).with_context(|| format!("cannot create {}", output.display()))?;
        Ok(Self(runs))
    }

    /// A place for what is not JSON.
    pub fn folder(&self, key: &str) -> PathBuf {
        self.0.join(key)
    }

    pub fn or_make<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let path = self.0.join(format!("{key}.json"));
        // A file that an interruption cut short does not parse, and is made again.
        if let Some(saved) = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(saved);
        }
        let made = make()?;
        fs::write(&path, serde_json::to_vec(&made)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(made)
    }
}
