//! A server with as much of S3's API as leases and single objects need, and with the quirks of real ones.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use object_store::RetryConfig;
use object_store::aws::AmazonS3Builder;

use super::Store;

#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// So many further writes are answered with 409, and not stored.
    pub conflicts: u32,
    pub ignores_if_none_match: bool,
    pub ignores_if_match: bool,
    pub wants_unquoted_etags: bool,
}

#[derive(Default)]
struct State {
    quirks: Quirks,
    objects: BTreeMap<String, Bytes>,
}

pub struct Bucket {
    url: String,
    state: Arc<Mutex<State>>,
}

fn etag(body: &[u8]) -> String {
    format!("\"{}\"", blake3::hash(body))
}

impl State {
    fn put(&mut self, key: &str, headers: &HeaderMap, body: Bytes) -> Response {
        let Quirks { conflicts, ignores_if_none_match, ignores_if_match, wants_unquoted_etags } = self.quirks;
        if conflicts > 0 {
            self.quirks.conflicts -= 1;
            return StatusCode::CONFLICT.into_response();
        }
        let stored = self.objects.get(key).map(|stored| etag(stored));
        let expected = stored.as_deref().map(|tag| if wants_unquoted_etags { tag.trim_matches('"') } else { tag });
        let is_there = headers.contains_key("if-none-match") && stored.is_some();
        let has_changed = headers.get("if-match").is_some_and(|tag| tag.to_str().ok() != expected);
        if (is_there && !ignores_if_none_match) || (has_changed && !ignores_if_match) {
            return StatusCode::PRECONDITION_FAILED.into_response();
        }
        let tag = etag(&body);
        self.objects.insert(key.into(), body);
        [("etag", tag)].into_response()
    }

    fn answer(&mut self, method: &Method, key: &str, headers: &HeaderMap, body: Bytes) -> Response {
        match (method.as_str(), self.objects.get(key)) {
            ("PUT", _) => self.put(key, headers, body),
            ("POST", _) => {
                let body = String::from_utf8_lossy(&body);
                let key = body.split("<Key>").nth(1).unwrap().split('<').next().unwrap();
                self.objects.remove(&format!("/b/{key}"));
                format!("<DeleteResult><Deleted><Key>{key}</Key></Deleted></DeleteResult>").into_response()
            }
            (_, Some(stored)) => ([("etag", etag(stored))], stored.clone()).into_response(),
            (_, None) => StatusCode::NOT_FOUND.into_response(),
        }
    }
}

impl Bucket {
    pub async fn start(quirks: Quirks) -> Self {
        #[expect(deprecated, reason = "it is the provider that sweepgrid installs")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let state = Arc::new(Mutex::new(State { quirks, ..State::default() }));
        let served = Arc::clone(&state);
        let routes = Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            served.lock().unwrap().answer(&method, uri.path(), &headers, body)
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, state }
    }

    pub fn set(&self, quirks: Quirks) {
        self.state.lock().unwrap().quirks = quirks;
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().unwrap().objects.is_empty()
    }

    pub fn store(&self) -> Store {
        let client = AmazonS3Builder::new()
            .with_endpoint(&self.url)
            .with_allow_http(true)
            .with_bucket_name("b")
            .with_access_key_id("id")
            .with_secret_access_key("key")
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        Store::on(client.build().unwrap())
    }
}
