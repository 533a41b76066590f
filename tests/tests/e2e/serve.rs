//! The server, over plain sockets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::thread;

use serde_json::{Value, json};

use crate::harness::{Outcome, Scratch};

const SENTENCE: &str = "from oslo on monday";

pub struct Server {
    scratch: Scratch,
    child: Child,
    address: String,
}

impl Server {
    fn start(options: &str, token: Option<&str>) -> Self {
        let scratch = Scratch::with_tiny_base();
        scratch.run("train data.txt --base base -o model --epochs 400 --rate 0.01 --dropout 0").exits(0);
        Self::of(scratch, &format!("-m model {options}"), token)
    }

    pub fn of(scratch: Scratch, options: &str, token: Option<&str>) -> Self {
        let mut command = scratch.command(&format!("serve --port 0 {options}"));
        let mut child = command
            .envs(token.map(|token| ("SLOTWISE_TOKEN", token)))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on http://").expect(&line).to_owned();
        assert!(address.starts_with("127.0.0.1:"));
        Self { scratch, child, address }
    }

    fn open(&self, route: &str, headers: &str, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(
            stream,
            "{route} HTTP/1.1\r\nHost: test\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n"
        )
        .unwrap();
        stream
    }

    fn send(&self, route: &str, headers: &str, body: &str) -> (u16, String) {
        let mut stream = self.open(route, headers, body.len());
        // A refusal may come before the whole body is sent.
        let _ = stream.write_all(body.as_bytes());
        answer(stream)
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        let (status, body) = self.send(&format!("POST {path}"), "", &body.to_string());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// Sends a request that keeps the model busy for a while, and waits until it is accepted.
    fn occupy(&self) -> TcpStream {
        let body = json!({ "texts": vec![SENTENCE; 10_000] }).to_string();
        let mut stream = self.open("POST /tag", "", body.len());
        stream.write_all(body.as_bytes()).unwrap();
        assert!((0..10_000).any(|_| !self.send("GET /metrics", "", "").1.contains("slotwise_queue_bytes 0")));
        stream
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn answer(mut stream: TcpStream) -> (u16, String) {
    let mut bytes = Vec::new();
    let _ = stream.read_to_end(&mut bytes);
    let text = String::from_utf8(bytes).unwrap();
    (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.into())
}

#[test]
fn concurrent_answers_equal_the_command_lines() {
    let server = Server::start("", None);
    let texts = Vec::from_iter((0..16).map(|index| format!("é {index} {SENTENCE}")));
    let expected = Outcome::of(server.scratch.command("tag -m model").args(&texts)).json_lines();
    thread::scope(|scope| {
        for (text, expected) in texts.iter().zip(&expected) {
            let server = &server;
            scope.spawn(move || assert_eq!(server.post("/tag", json!({ "text": text })), *expected));
        }
    });
    assert_eq!(server.post("/tag", json!({ "texts": texts })), json!(expected));
    assert_eq!(server.post("/tag", json!({ "texts": [] })), json!([]));
    assert!(server.send("GET /metrics", "", "").1.contains("slotwise_texts_total 32"));
    let document: Value = serde_json::from_str(&server.send("GET /openapi.json", "", "").1).unwrap();
    assert_eq!(document["info"]["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn bad_and_slow_requests_get_their_cause() {
    let server = Server::start("--timeout 1", None);
    let [long, huge] = [1_100_000, 2_100_000].map(|bytes| json!({ "text": "x".repeat(bytes) }).to_string());
    for (body, status, cause) in [
        ("{\"text\": ", 400, "line 1"),
        ("{\"text\": 7}", 422, "text: invalid type"),
        ("{}", 422, "either"),
        ("[\"a\", null]", 422, "object"),
        (&long, 413, "1048576"),
        (&huge, 413, "2097152"),
    ] {
        let answer = server.send("POST /tag", "", body);
        assert!(answer.0 == status && answer.1.contains(cause), "{answer:?}");
    }
    let mut silent = TcpStream::connect(&server.address).unwrap();
    assert_eq!(answer(server.open("POST /tag", "", 10)).0, 408);
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
fn the_token_guards_all_but_health() {
    let server = Server::start("", Some("secret"));
    assert_eq!(server.send("GET /health", "", "").0, 200);
    for route in
        ["GET /", "GET /metrics", "GET /openapi.json", "POST /tag", "POST /predict", "POST /models/x"]
    {
        for wrong in ["", "Authorization: Bearer secre\r\n", "Authorization: Basic c2VjcmV0Og==\r\n"] {
            assert_eq!(server.send(route, wrong, "").0, 401);
        }
    }
    for right in ["Authorization: Bearer secret\r\n", "Authorization: Basic bWU6c2VjcmV0\r\n"] {
        assert_eq!(server.send("POST /tag", right, r#"{"text":""}"#).0, 200);
    }
}

#[test]
fn overload_is_refused_and_the_server_recovers() {
    let server = Server::start("--queue 1", None);
    let accepted = server.occupy();
    assert_eq!(server.send("POST /tag", "", r#"{"text":""}"#).0, 503);
    assert_eq!(answer(accepted).0, 200);
    server.post("/tag", json!({ "text": SENTENCE }));
}

#[cfg(unix)]
#[test]
fn sigterm_finishes_accepted_requests() {
    let mut server = Server::start("", None);
    let accepted = server.occupy();
    Outcome::of(Command::new("sh").args(["-c", &format!("kill {}", server.child.id())])).exits(0);
    assert_eq!(answer(accepted).1.matches(SENTENCE).count(), 10_000);
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn label_studio_gets_a_prediction_for_each_task_in_its_own_names() {
    let server = Server::start("", None);
    let config = r#"<View><Labels name="ner" toName="body"><Label value="CITY"/></Labels><Text name="body" value="$note"/></View>"#;
    let setup = json!({"project": "1.1798880000", "schema": config, "hostname": "", "access_token": "x", "extra_params": null});
    let version = server.post("/setup", setup)["model_version"].clone();
    let tasks = ["hello", SENTENCE]
        .map(|text| json!({"id": 1, "data": {"note": text}, "annotations": [], "predictions": []}));
    let params = json!({"login": null, "password": null, "context": null});
    let results = server.post(
        "/predict",
        json!({"tasks": tasks, "project": "1.1798880000", "label_config": config, "params": params}),
    );

    let score = &results["results"][1]["score"];
    let value = json!({"start": 5, "end": 9, "text": "oslo", "labels": ["CITY"]});
    let result =
        json!({"from_name": "ner", "to_name": "body", "type": "labels", "score": score, "value": value});
    let expected = [
        json!({"model_version": version, "score": 0.0, "result": []}),
        json!({"model_version": version, "score": score, "result": [result]}),
    ];
    assert_eq!(results, json!({ "results": expected }));
    assert!(version.is_string() && score.as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "needs chromium; .ci/run installs it and runs this"]
fn the_page_shows_values_and_prompts_as_text() {
    let server = Server::start("", None);
    let page = |text: &str| {
        server.scratch.browse(&format!("http://{}/#text={}", server.address, text.replace(' ', "+")))
    };
    page(SENTENCE).prints(">oslo<small>city ").prints("Round 1").prints("day refers to monday .");
    assert!(!page("<img src=x>").prints("\"&lt;img src=x&gt;\" city refers to").stdout.contains("<img"));
}
