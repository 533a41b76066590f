//! Gathers concurrent requests into batches for the model's thread, and refuses what would wait too long.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use axum::http::StatusCode;
use slotwise::{Explained, MAX_TEXT_BYTES, Tagger};
use tokio::sync::oneshot;

use super::metrics::Metrics;
use super::refusal::Refusal;

/// Asking about the slots costs about as much as reading this much more text.
const BYTES_PER_TEXT: usize = 50;
/// A batch takes requests up to this cost, about 4,000 tokens: enough for the cores, and over in a moment.
const BATCH_BYTES: usize = 16 << 10;
/// Under load, clients that were just answered are about to ask again, and a full batch is worth the wait.
const LINGER: Duration = Duration::from_micros(500);

pub struct Queue {
    sender: Sender<Job>,
    waiting: Arc<AtomicUsize>,
    capacity: usize,
}

struct Job {
    texts: Vec<String>,
    explain: bool,
    cost: usize,
    reply: oneshot::Sender<Result<Vec<Explained>, String>>,
}

impl Queue {
    pub fn start(tagger: Tagger, capacity: usize, metrics: Metrics) -> Self {
        let ((sender, receiver), waiting) = (channel(), Arc::new(AtomicUsize::new(0)));
        let shared = waiting.clone();
        std::thread::spawn(move || work(&tagger, &receiver, &shared, &metrics));
        Self { sender, waiting, capacity }
    }

    /// The cost of the requests that are accepted and not yet answered.
    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    /// A request of any size is accepted while there is room, so none waits behind more than the capacity.
    pub async fn tag(&self, texts: Vec<String>, explain: bool) -> Result<Vec<Explained>, Refusal> {
        if let Some(text) = texts.iter().find(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                slotwise::Error::TooLong(text.len()).to_string(),
            ));
        }
        if self.waiting() >= self.capacity {
            return Err(Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server is busy; try again shortly".into(),
            ));
        }
        let (cost, (reply, answer)) =
            (texts.iter().map(|text| text.len() + BYTES_PER_TEXT).sum::<usize>().max(1), oneshot::channel());
        self.waiting.fetch_add(cost, Relaxed);
        // If the model's thread is gone, the job is dropped with its reply, which is reported below.
        let _ = self.sender.send(Job { texts, explain, cost, reply });
        let answer = answer.await.unwrap_or_else(|_| Err("the model has stopped".into()));
        answer.map_err(|reason| Refusal(StatusCode::INTERNAL_SERVER_ERROR, reason))
    }
}

fn texts_of(jobs: &[Job]) -> Vec<&String> {
    jobs.iter().flat_map(|job| &job.texts).collect()
}

fn work(tagger: &Tagger, receiver: &Receiver<Job>, waiting: &AtomicUsize, metrics: &Metrics) {
    let mut linger = Duration::ZERO;
    while let Ok(first) = receiver.recv() {
        let (mut cost, mut jobs) = (first.cost, vec![first]);
        while cost < BATCH_BYTES
            && let Ok(job) = receiver.recv_timeout(linger)
        {
            cost += job.cost;
            jobs.push(job);
        }
        linger = if jobs.len() > 1 { LINGER } else { Duration::ZERO };
        jobs.retain(|job| !job.reply.is_closed());

        let (explained, plain): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.explain);
        let unexplained = |tagged| Explained { tagged, rounds: Vec::new() };
        let answers = [
            tagger.tag_many(&texts_of(&plain)).map(|all| all.into_iter().map(unexplained).collect()),
            tagger.explain(&texts_of(&explained)),
        ];
        waiting.fetch_sub(cost, Relaxed);
        metrics.batches.inc();
        for (jobs, answers) in [plain, explained].into_iter().zip(answers) {
            let mut answers = answers.map(Vec::into_iter).map_err(|error| error.to_string());
            for Job { texts, reply, .. } in jobs {
                metrics.texts.inc_by(texts.len() as u64);
                let _ = reply.send(
                    answers
                        .as_mut()
                        .map(|all| all.take(texts.len()).collect())
                        .map_err(|reason| reason.clone()),
                );
            }
        }
    }
}
