use std::path::PathBuf;

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a network could not be loaded, trained or run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    #[error("{}: {reason}; if the file is damaged, delete it and download or copy it again", path.display())]
    BadFile { path: PathBuf, reason: String },
    #[error("the base `{base}` has no {file}; give a folder or hub id of a transformers checkpoint")]
    MissingFile { base: String, file: String },
    #[error(
        "could not download {file} of `{base}`: {reason}; check the name and the network and try again, \
         or give a folder that holds the model as the base"
    )]
    Download { base: String, file: String, reason: String },
    #[error(
        "{file} of `{base}` is not in the cache and HF_HUB_OFFLINE is set; unset it to download the file once"
    )]
    Offline { base: String, file: String },
    #[error(
        "the files in `{base}` are not the ones that this model was trained on; restore them or train again"
    )]
    BaseChanged { base: String },
    #[error("this base is not supported: {0}")]
    Unsupported(String),
    #[error("bad adapter: {0}")]
    BadAdapter(String),
    #[error("{0}")]
    BadInput(String),
    #[error("training diverged; lower the learning rate")]
    Diverged,
    #[error("training was stopped")]
    Stopped,
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
}

impl Error {
    pub(crate) fn bad_file(path: impl Into<PathBuf>, reason: impl ToString) -> Self {
        Self::BadFile { path: path.into(), reason: reason.to_string() }
    }
}
