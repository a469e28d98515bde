//! Serves `/metrics`, `/healthz` and `/readyz`.
//!
//! On hyper itself, because no framework lets the oldest connection give way to a probe.

use std::collections::VecDeque;
use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::metrics;
use super::vitals::Vitals;

const MOST_CONNECTIONS: usize = 64;
const LARGEST_REQUEST: usize = 16 * 1024;
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);

const NOT_FOUND: &str = "try /metrics, /healthz or /readyz\n";
const NOT_ALIVE: &str = "the loop has stopped turning\n";
const NOT_READY: &str = "the Secret has not held a working token yet, or the cluster is still being read; run `joinkeeper status`\n";

pub async fn serve(listener: TcpListener, halves: Vec<Arc<Vitals>>) {
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest gives way, so that idle connections cannot lock a probe out.
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MOST_CONNECTIONS {
            open.drain(..1).for_each(|oldest| oldest.abort());
        }
        let halves = halves.clone();
        open.push_back(tokio::spawn(async move {
            let service = service_fn(|request| ready(answer(&request, &halves)));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .max_buf_size(LARGEST_REQUEST)
                .serve_connection(TokioIo::new(stream), service);
            let _ = tokio::time::timeout(LONGEST_CONNECTION, connection).await;
        }));
        // A connection gets its turn before a burst of others can push it out.
        tokio::task::yield_now().await;
    }
}

fn answer<B>(request: &Request<B>, halves: &[Arc<Vitals>]) -> http::Result<Response<String>> {
    let down = StatusCode::SERVICE_UNAVAILABLE;
    let (status, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, "use GET\n")
        }
        "/metrics" => (StatusCode::OK, &*metrics::text(halves)),
        "/healthz" if !halves.iter().all(|it| it.is_alive(Instant::now())) => (down, NOT_ALIVE),
        "/readyz" if !halves.iter().all(|it| *it.is_ready.borrow()) => (down, NOT_READY),
        "/healthz" | "/readyz" => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::NOT_FOUND, NOT_FOUND),
    };
    Response::builder()
        .status(status)
        .header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")
        .body(body.to_owned())
}
