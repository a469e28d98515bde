//! HTTP for Entra and ARM: no redirects, and a limit on every reply.

use std::sync::Arc;
use std::time::Duration;

use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{AsyncRawResponse, Body, HttpClient, Request};
use reqwest::{Client, RequestBuilder, Response, Url, header, redirect};
use tokio::sync::watch;

use crate::model::AzureFailure;
use crate::model::text::{clean, with_causes};

/// A cluster with 100 pools is described in about 200 KiB.
const LARGEST_REPLY: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct Transport {
    client: Client,
    latest: watch::Sender<LatestReply>,
}

/// What the poller must know of the latest reply, which the SDK's errors do not tell.
#[derive(Debug, Default)]
pub struct LatestReply {
    /// The pause that it asked for.
    pub retry_after: Option<Duration>,
    /// There was no answer, or a server error.
    pub outage: bool,
}

impl Transport {
    pub fn https() -> Result<Self, String> {
        Self::new(Client::builder().https_only(true), watch::Sender::default())
    }

    /// The metadata service speaks plain HTTP, and must not be reached through a proxy. Its replies count as `self`'s.
    pub fn for_managed_identity(&self) -> Result<Self, String> {
        Self::new(Client::builder().no_proxy(), self.latest.clone())
    }

    fn new(
        builder: reqwest::ClientBuilder,
        latest: watch::Sender<LatestReply>,
    ) -> Result<Self, String> {
        let builder = builder
            .redirect(redirect::Policy::none())
            .user_agent(concat!("joinkeeper/", env!("CARGO_PKG_VERSION")));
        let client = builder.build().map_err(|error| {
            let why = with_causes(&error);
            format!("cannot set up TLS for Azure: {why}; check SSL_CERT_FILE")
        })?;
        Ok(Self { client, latest })
    }

    pub fn take_latest(&self) -> LatestReply {
        self.latest.send_replace(LatestReply::default())
    }

    pub async fn get(&self, url: Url, bearer: &str) -> Result<(u16, Vec<u8>), String> {
        self.send(self.client.get(url).bearer_auth(bearer)).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<(u16, Vec<u8>), String> {
        let broken = |error: reqwest::Error| with_causes(&error.without_url());
        let reply = request.send().await;
        self.latest.send_replace(LatestReply {
            retry_after: reply.as_ref().ok().and_then(retry_after),
            outage: !matches!(&reply, Ok(reply) if !reply.status().is_server_error()),
        });
        let mut reply = reply.map_err(broken)?;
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

fn retry_after(reply: &Response) -> Option<Duration> {
    let seconds = reply.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    seconds.parse().ok().map(Duration::from_secs)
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

/// The SDK retries managed identity for over a minute whatever its options say, and so hides the cause behind the
/// poll's deadline. This turns each failure that it would retry into an error of a kind that it does not.
#[derive(Debug)]
pub struct OneTry(pub Arc<dyn HttpClient>);

#[async_trait::async_trait]
impl HttpClient for OneTry {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let why = match self.0.execute_request(request).await {
            Ok(reply) => match u16::from(reply.status()) {
                code @ (404 | 408 | 410 | 429 | 500..) => format!("HTTP {code}"),
                _ => return Ok(reply),
            },
            Err(error) => with_causes(&error),
        };
        Err(azure_core::Error::with_message(ErrorKind::Other, why))
    }
}

pub fn failure(why: &str, remedy: &str) -> AzureFailure {
    AzureFailure {
        why: format!("{}.", clean(why).trim_end_matches('.')),
        remedy: remedy.to_owned(),
        outage: false,
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn the_poller_learns_of_an_outage_of_managed_identity_and_of_its_pause() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut client, _) = listener.accept().unwrap();
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            client.write_all(b"HTTP/1.1 503 Busy\r\nretry-after: 90\r\ncontent-length: 0\r\n\r\n")
        });
        #[expect(deprecated, reason = "it is the provider that `cli` installs")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let poller = Transport::https().unwrap();
        let identity = poller.for_managed_identity().unwrap();
        identity.get(url.parse().unwrap(), "any").await.unwrap();
        let latest = poller.take_latest();
        assert!(latest.outage);
        assert_eq!(latest.retry_after, Some(Duration::from_secs(90)));
    }
}
