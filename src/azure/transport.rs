//! HTTP for Entra and ARM: no redirects, and a limit on every reply.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{AsyncRawResponse, Body, HttpClient, Request};
use reqwest::{Client, RequestBuilder, Url, header, redirect};

use crate::model::text::with_causes;

/// A cluster with 100 pools is described in about 200 KiB.
const LARGEST_REPLY: usize = 4 << 20;

#[derive(Debug)]
pub struct Transport {
    client: Client,
    retry_after: Mutex<Option<Duration>>,
    outage: AtomicBool,
}

impl Transport {
    pub fn https() -> Result<Self, String> {
        Self::new(Client::builder().https_only(true))
    }

    /// The metadata service speaks plain HTTP, and must not be reached through a proxy.
    pub fn for_managed_identity() -> Result<Self, String> {
        Self::new(Client::builder().no_proxy())
    }

    fn new(builder: reqwest::ClientBuilder) -> Result<Self, String> {
        let builder = builder
            .redirect(redirect::Policy::none())
            .user_agent(concat!("joinkeeper/", env!("CARGO_PKG_VERSION")));
        let client = builder.build().map_err(|error| {
            let why = with_causes(&error);
            format!("cannot set up TLS for Azure: {why}; check SSL_CERT_FILE")
        })?;
        Ok(Self {
            client,
            retry_after: Mutex::default(),
            outage: AtomicBool::new(false),
        })
    }

    /// The pause that the latest reply asked for.
    pub fn take_retry_after(&self) -> Option<Duration> {
        self.retry_after.lock().ok()?.take()
    }

    /// Whether the latest request got no answer, or a server error.
    pub fn take_outage(&self) -> bool {
        self.outage.swap(false, Ordering::Relaxed)
    }

    pub async fn get(&self, url: Url, bearer: &str) -> Result<(u16, Vec<u8>), String> {
        self.send(self.client.get(url).bearer_auth(bearer)).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<(u16, Vec<u8>), String> {
        let broken = |error: reqwest::Error| with_causes(&error.without_url());
        let reply = request.send().await;
        let answered = matches!(&reply, Ok(reply) if !reply.status().is_server_error());
        self.outage.store(!answered, Ordering::Relaxed);
        let mut reply = reply.map_err(broken)?;
        let asked = reply.headers().get(header::RETRY_AFTER);
        let seconds = asked.and_then(|value| value.to_str().ok()?.parse().ok());
        if let Ok(mut retry_after) = self.retry_after.lock() {
            *retry_after = seconds.map(Duration::from_secs);
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > LARGEST_REPLY {
                let limit = LARGEST_REPLY >> 20;
                return Err(format!("the reply is over the limit of {limit} MiB"));
            }
            body.extend_from_slice(&chunk);
        }
        Ok((reply.status().as_u16(), body))
    }
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let failed = |why: String| azure_core::Error::with_message(ErrorKind::Io, why);
        let method = request.method().as_str().parse();
        let method = method.map_err(|_| failed("unknown HTTP method".to_owned()))?;
        let mut builder = self.client.request(method, request.url().clone());
        for (name, value) in request.headers().iter() {
            builder = builder.header(name.as_str(), value.as_str());
        }
        if let Body::Bytes(bytes) = request.body() {
            builder = builder.body(bytes.clone());
        }
        let (status, body) = self.send(builder).await.map_err(failed)?;
        // azure_identity adds this number to the time unchecked, and would panic.
        let reply: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let lifetime = reply["expires_in"].as_i64();
        if lifetime.is_some_and(|seconds| u32::try_from(seconds).is_err()) {
            return Err(failed("the token's lifetime is out of range".to_owned()));
        }
        Ok(AsyncRawResponse::from_bytes(
            status.into(),
            Headers::new(),
            body,
        ))
    }
}
