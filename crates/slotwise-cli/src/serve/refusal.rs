//! How requests are read, and turned away.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Server;

pub const MAX_BODY_BYTES: usize = 2 << 20;

/// A status, and its cause in words.
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn invalid(cause: impl Into<String>) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, cause.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(json!({ "error": self.1 }))).into_response();
        let headers = response.headers_mut();
        if self.0 == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(header::RETRY_AFTER, HeaderValue::from(1));
        } else if self.0 == StatusCode::UNAUTHORIZED {
            for scheme in ["Bearer", "Basic realm=\"slotwise\""] {
                headers.append(header::WWW_AUTHENTICATE, HeaderValue::from_static(scheme));
            }
        }
        response
    }
}

/// A JSON object that arrived in time. Its content type is not checked, so that `curl -d` works.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Server>> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, server: &Arc<Server>) -> Result<Self, Refusal> {
        let bytes = tokio::time::timeout(server.patience, Bytes::from_request(request, server)).await;
        let bytes = bytes
            .map_err(|_| Refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive".into()))?;
        let bytes = bytes.map_err(|rejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Refusal(status, format!("the body is over the limit of {MAX_BODY_BYTES} bytes"))
            }
            status => Refusal(status, rejection.body_text()),
        })?;
        // serde would also take a struct's fields from an array.
        if bytes.trim_ascii_start().starts_with(b"[") {
            return Err(Refusal::invalid("the body must be a JSON object"));
        }
        let parsed =
            Json::from_bytes(&bytes).map_err(|rejection| Refusal(rejection.status(), rejection.body_text()));
        parsed.map(|Json(body)| Self(body))
    }
}
