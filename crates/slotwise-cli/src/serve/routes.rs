use std::sync::Arc;
use std::time::Instant;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::refusal::{Body, MAX_BODY_BYTES, Refusal};
use super::{Server, huggingface, label_studio};

/// An explanation repeats the text for every slot.
const MAX_EXPLAINED_BYTES: usize = 10_000;
const PAGE_POLICY: &str =
    "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

pub fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/", get(page).post(huggingface::classify))
        .route("/health", get(health))
        .route("/tag", post(tag))
        .route("/metrics", get(metrics))
        .route(
            "/openapi.json",
            get(([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json"))),
        )
        .route("/models/{*name}", post(huggingface::classify))
        .route("/setup", post(label_studio::setup))
        .route("/predict", post(label_studio::predict))
        .route("/webhook", post(label_studio::webhook))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "no such route; see /openapi.json".into()))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(server.clone(), guard_and_count))
        .with_state(server)
}

async fn guard_and_count(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    // Digests are compared, so that the time taken says nothing about the token.
    let is_allowed = |token: &String| {
        credentials(request.headers()).is_some_and(|given| Sha256::digest(given) == Sha256::digest(token))
    };
    let response = if request.uri().path() == "/health" || server.token.as_ref().is_none_or(is_allowed) {
        next.run(request).await
    } else {
        Refusal(StatusCode::UNAUTHORIZED, "the token is missing or wrong".into()).into_response()
    };
    server.metrics.requests.get_or_create(&[("status", response.status().as_u16())]).inc();
    server.metrics.seconds.observe(began.elapsed().as_secs_f64());
    response
}

/// A bearer token, or the password of basic authentication, which is all that browsers and Label Studio send.
fn credentials(headers: &HeaderMap) -> Option<String> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(value.trim().into()),
        "basic" => Some(
            String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?.split_once(':')?.1.into(),
        ),
        _ => None,
    }
}

async fn health() -> Json<Value> {
    Json(json!({ "status": "UP", "model_class": "slotwise" }))
}

async fn page(headers: HeaderMap) -> Response {
    if headers
        .get(header::ACCEPT)
        .is_some_and(|accepted| accepted.as_bytes().starts_with(b"application/json"))
    {
        return health().await.into_response();
    }
    ([(header::CONTENT_SECURITY_POLICY, PAGE_POLICY)], Html(include_str!("page.html"))).into_response()
}

async fn metrics(State(server): State<Arc<Server>>) -> impl IntoResponse {
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, content_type)], server.metrics.text(server.queue.waiting()))
}

#[derive(Deserialize)]
struct TagRequest {
    text: Option<String>,
    texts: Option<Vec<String>>,
    #[serde(default)]
    explain: bool,
}

async fn tag(
    State(server): State<Arc<Server>>,
    Body(request): Body<TagRequest>,
) -> Result<Response, Refusal> {
    match request {
        TagRequest { text: Some(text), texts: None, explain } => {
            if explain && text.len() > MAX_EXPLAINED_BYTES {
                return Err(Refusal::invalid(format!(
                    "only texts up to {MAX_EXPLAINED_BYTES} bytes are explained"
                )));
            }
            let answer = server.queue.tag(vec![text], explain).await?.remove(0);
            Ok(if explain { Json(answer).into_response() } else { Json(answer.tagged).into_response() })
        }
        TagRequest { text: None, texts: Some(texts), explain: false } => {
            let answers = server.queue.tag(texts, false).await?;
            Ok(Json(Vec::from_iter(answers.into_iter().map(|answer| answer.tagged))).into_response())
        }
        _ => Err(Refusal::invalid("give either `text`, with or without `explain`, or `texts`")),
    }
}
