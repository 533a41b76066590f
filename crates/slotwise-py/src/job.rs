//! Runs library calls away from Python's thread, which stays free to draw progress and to hear Ctrl-C.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use slotwise::{Event, Observer, Stage};

use crate::failure;

/// Threads do not survive a fork, so each process gets a pool of its own.
fn pool() -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);
    let (mut known, process) = (POOL.lock().map_err(failure)?, std::process::id());
    match *known {
        Some((owner, pool)) if owner == process => Ok(pool),
        _ => Ok(known
            .insert((process, Box::leak(Box::new(ThreadPoolBuilder::new().build().map_err(failure)?))))
            .1),
    }
}

enum Message<T> {
    Event(Event),
    Done(PyResult<T>),
}

/// Runs `work` without the GIL. `listener` is called as `(text, done, total)`, with a total of `None` for a notice.
/// After an exception here, `work` is told to stop at its next report.
pub fn run<T: Send + 'static>(
    py: Python,
    listener: Option<&Bound<PyAny>>,
    work: impl FnOnce(Observer) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let ((sender, mut receiver), abandoned, pool) = (channel(), Arc::new(AtomicBool::new(false)), pool()?);
    let (events, is_abandoned) = (sender.clone(), abandoned.clone());
    let observer = Observer::new(move |event| {
        let _ = events.send(Message::Event(event));
        if is_abandoned.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    std::thread::spawn(move || sender.send(Message::Done(pool.install(|| work(observer)))));

    let mut wait = || loop {
        let receiver = &mut receiver;
        match (py.detach(move || receiver.recv_timeout(Duration::from_millis(50))), listener) {
            (Ok(Message::Done(result)), _) => return result,
            (Ok(Message::Event(event)), Some(listener)) => drop(listener.call1(describe(event))?),
            (Err(RecvTimeoutError::Disconnected), _) => return Err(failure("the job panicked")),
            _ => {}
        }
        py.check_signals()?;
    };
    wait().inspect_err(|_| abandoned.store(true, Relaxed))
}

fn describe(event: Event) -> (String, u64, Option<u64>) {
    match event {
        Event::Progress { stage, done, total } => (stage.to_string(), done, Some(total)),
        Event::Notice(notice) => (notice, 0, None),
    }
}

/// Whether the caller still waits for the job.
pub fn is_wanted(observer: &Observer) -> bool {
    observer.progress(Stage::Labelling, 0, 1).is_continue()
}
