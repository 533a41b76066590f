//! Downloading a base, from a stand-in for the hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::harness::{Outcome, Scratch, repository};

const COMMIT: &str = "0123456789012345678901234567890123456789";

struct Hub {
    scratch: Scratch,
    endpoint: String,
    requests: Arc<AtomicUsize>,
}

impl Hub {
    /// Serves the tiny base as `tiny/bart`, but answers the first `failures` requests for its weights with a page.
    fn new(mut failures: usize) -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
        let (endpoint, counter) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = Vec::from_iter(
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
                );
                let (is_get, path) = (head[0].starts_with("GET"), head[0].split(' ').nth(1).unwrap());
                let name = path.rsplit('/').next().unwrap();
                let file = std::fs::read(repository().join("tests/reference/tiny-bart").join(name));
                let (status, mut body) = file
                    .ok()
                    .filter(|_| path.starts_with("/tiny/bart/"))
                    .map_or((404, Vec::new()), |body| (200, body));
                if is_get && name == "model.safetensors" && failures > 0 {
                    (failures, body) = (failures - 1, b"<html>Please sign in to the network</html>".to_vec());
                }
                counter.fetch_add(1, SeqCst);
                let headers =
                    format!("ETag: \"{name}\"\r\nX-Repo-Commit: {COMMIT}\r\nContent-Length: {}", body.len());
                write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
                stream.write_all(if is_get { &body } else { &[] }).unwrap();
            }
        });
        Self { scratch: Scratch::with_tiny_base(), endpoint, requests }
    }

    fn run(&self, arguments: &str, offline: &str) -> Outcome {
        let mut command = self.scratch.command(arguments);
        command.env("HF_ENDPOINT", &self.endpoint).env("HF_HUB_CACHE", self.scratch.path("cache"));
        Outcome::of(command.env("HF_HUB_OFFLINE", offline).env("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"))
    }
}

const TRAIN: &str = "train data.txt --base tiny/bart -o model";

#[test]
fn a_base_is_downloaded_once_and_pinned_and_never_when_offline() {
    let hub = Hub::new(0);
    hub.run(TRAIN, "1").exits(1).says("HF_HUB_OFFLINE").says("config.json");
    assert_eq!(hub.requests.load(SeqCst), 0);

    hub.run(TRAIN, "0").exits(0);
    assert!(std::fs::read_to_string(hub.scratch.path("model/slotwise.json")).unwrap().contains(COMMIT));
    let requests = hub.requests.load(SeqCst);
    hub.run("tag -m model rome", "0").exits(0);
    hub.run(TRAIN, "0").exits(0);
    assert_eq!(hub.requests.load(SeqCst), requests);
}

#[test]
fn a_bad_download_is_tried_again_once_then_named() {
    Hub::new(1).run(TRAIN, "0").exits(0);
    let hub = Hub::new(2);
    hub.run(TRAIN, "0").exits(1).says("model.safetensors").says("download or copy it again");
    hub.run(TRAIN, "0").exits(0);
    hub.run("train data.txt --base no/such -o other", "0").exits(1).says("no/such").says("config.json");
}
