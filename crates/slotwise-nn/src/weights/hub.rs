//! Downloads from the Hugging Face hub, into the cache that Python's libraries use too.

use std::path::PathBuf;
use std::time::Duration;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFClientSync, HFError};
use slotwise_core::{Observer, Stage};

use crate::{Error, Result};

/// How to get a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Fetch {
    Cached,
    Download,
    /// Replaces a cached copy: hf-hub can store an error page as if it were the file.
    DownloadAgain,
}

pub struct Hub {
    client: HFClientSync,
    id: String,
    observer: Observer,
}

pub fn is_offline() -> bool {
    let truthy = |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
    std::env::var("HF_HUB_OFFLINE").is_ok_and(truthy)
}

impl Hub {
    pub fn new(id: &str, observer: &Observer) -> Result<Self> {
        let patience = Duration::from_secs(300);
        let http = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build();
        let mut builder = HFClient::builder();
        // Without any of these, as on Windows, hf-hub would keep the cache in /tmp.
        let places = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "HOME"];
        if let Some(home) =
            std::env::home_dir().filter(|_| places.iter().all(|name| std::env::var_os(name).is_none()))
        {
            builder = builder.cache_dir(home.join(".cache/huggingface/hub"));
        }
        let client = http.map_err(HFError::from).and_then(|http| builder.client(http).build_sync());
        let client = client.map_err(|e| Error::Download {
            base: id.into(),
            file: "a file".into(),
            reason: e.to_string(),
        })?;
        Ok(Self { client, id: id.into(), observer: observer.clone() })
    }

    /// The cached path of `file`, or `None` where there is no such file.
    pub fn get(&self, file: &str, commit: Option<&str>, fetch: Fetch) -> Result<Option<PathBuf>> {
        let (owner, name) = hf_hub::split_id(&self.id);
        let found = self
            .client
            .model(owner, name)
            .download_file()
            .filename(file)
            .maybe_revision(commit)
            .local_files_only(fetch == Fetch::Cached)
            .force_download(fetch == Fetch::DownloadAgain)
            .progress(Relay(self.observer.clone()))
            .send();
        match found {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            // Another process is downloading it. hf-hub has waited ten seconds, and the lock dies with its holder.
            Err(HFError::CacheLockTimeout { .. }) => self.get(file, commit, fetch),
            Err(e) => {
                Err(Error::Download { base: self.id.clone(), file: file.into(), reason: e.to_string() })
            }
        }
    }
}

struct Relay(Observer);

impl ProgressHandler for Relay {
    fn on_progress(&self, event: &ProgressEvent) {
        let report = |name: &str, done, total| {
            let _ = self.0.progress(Stage::Downloading(name.into()), done, total);
        };
        match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().for_each(|file| report(&file.filename, file.bytes_completed, file.total_bytes));
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => {
                report("weights", *bytes_completed, *total_bytes);
            }
            _ => {}
        }
    }
}
