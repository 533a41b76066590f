use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

/// News from a long job.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// How far one stage has come. `done == total` ends the stage.
    Progress {
        /// What is being done.
        stage: Stage,
        /// Bytes, steps or sentences so far.
        done: u64,
        /// How many there will be.
        total: u64,
    },
    /// Something the user should know about their data.
    Notice(String),
}

/// A part of a long job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Fetching the named file of a base model, in bytes.
    Downloading(String),
    /// Optimizer steps.
    Training,
    /// Labelling raw sentences to learn from.
    Labelling,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Downloading(file) => write!(f, "downloading {file}"),
            Self::Training => f.write_str("training"),
            Self::Labelling => f.write_str("labelling"),
        }
    }
}

type Callback = dyn Fn(Event) -> ControlFlow<()> + Send + Sync;

/// Receives [`Event`]s, and may stop training by returning `Break`. The default ignores them.
#[derive(Clone, Default)]
pub struct Observer(Option<Arc<Callback>>);

impl Observer {
    /// Calls `callback` for every event, from any thread.
    pub fn new(callback: impl Fn(Event) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    /// Reports progress, and says whether the job should go on.
    pub fn progress(&self, stage: Stage, done: u64, total: u64) -> ControlFlow<()> {
        self.send(Event::Progress { stage, done, total })
    }

    /// Reports something the user should know.
    pub fn notice(&self, message: String) {
        let _ = self.send(Event::Notice(message));
    }

    fn send(&self, event: Event) -> ControlFlow<()> {
        self.0.as_ref().map_or(ControlFlow::Continue(()), |callback| callback(event))
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}
