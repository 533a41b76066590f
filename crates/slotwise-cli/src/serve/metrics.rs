use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

#[derive(Clone)]
pub struct Metrics {
    /// By status code.
    pub requests: Family<[(&'static str, u16); 1], Counter>,
    pub seconds: Histogram,
    pub texts: Counter,
    pub batches: Counter,
    waiting: Gauge,
    registry: Arc<Registry>,
}

impl Metrics {
    pub fn new() -> Self {
        let (requests, seconds) = (Family::default(), Histogram::new(exponential_buckets(0.001, 2.0, 15)));
        let (texts, batches, waiting) = (Counter::default(), Counter::default(), Gauge::default());
        let mut registry = Registry::with_prefix("slotwise");
        registry.register("requests", "Answered requests", requests.clone());
        registry.register("request_seconds", "Time from a request's headers to its answer", seconds.clone());
        registry.register("texts", "Tagged texts", texts.clone());
        registry.register("batches", "Batches given to the model", batches.clone());
        registry.register("queue_bytes", "Text that is accepted and not yet tagged", waiting.clone());
        Self { requests, seconds, texts, batches, waiting, registry: Arc::new(registry) }
    }

    pub fn text(&self, waiting: usize) -> String {
        self.waiting.set(waiting as i64);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        text
    }
}
