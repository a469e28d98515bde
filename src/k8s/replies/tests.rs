use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const DEADLINE: Duration = Duration::from_mins(1);

/// Sends one request to a server that throttles only its first. Returns the final code, and the number of requests.
async fn throttled_once(method: &str, path: &str, retry_after: &'static str) -> (u16, usize) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let server = service_fn(move |request: Request<Body>| {
        let is_first = counted.fetch_add(1, Ordering::Relaxed) == 0;
        let reply = Response::builder()
            .status(if is_first { 429 } else { 200 })
            .header(header::RETRY_AFTER, retry_after);
        async move { reply.body(request.into_body()) }
    });
    let client = checked(kube::Client::new(server, ""), Clock::default(), DEADLINE);
    let request = Request::builder().method(method).uri(path);
    let request = request.body(b"question".to_vec().into()).unwrap();
    let (head, echo) = client.send(request).await.unwrap().into_parts();
    assert_eq!(echo.collect_bytes().await.unwrap(), "question");
    (head.status.as_u16(), requests.load(Ordering::Relaxed))
}

#[tokio::test]
async fn a_throttled_read_is_repeated_after_the_pause_that_was_asked_for() {
    for (method, path, retry_after, seconds) in [
        ("GET", "/secrets", "2", 2),
        ("POST", "/selfsubjectreviews?", "soon", 1),
    ] {
        let started = Instant::now();
        assert_eq!(throttled_once(method, path, retry_after).await, (200, 2));
        assert!(started.elapsed().as_secs() >= seconds, "{path}");
    }
}

#[tokio::test]
async fn a_write_is_not_repeated_and_no_pause_outlasts_the_deadline() {
    for (method, path, retry_after) in [
        ("POST", "/secrets", "1"),
        ("PATCH", "/secrets/reviews", "1"),
        ("GET", "/secrets", "60"),
        ("GET", "/secrets", "18446744073709551615"),
    ] {
        let outcome = throttled_once(method, path, retry_after).await;
        assert_eq!(outcome, (429, 1), "{method} {retry_after}");
    }
}

#[tokio::test]
async fn a_page_that_is_too_large_is_asked_for_again_with_fewer_objects() {
    // Each object takes a megabyte, and the reply says what was asked.
    let server = service_fn(|request: Request<Body>| async move {
        let query = request.uri().query().unwrap();
        let limit: usize = query["limit=".len()..query.find('&').unwrap()]
            .parse()
            .unwrap();
        let reply = Response::builder().header("asked", query);
        reply.body(Body::from(vec![b' '; limit.min(20) << 20]))
    });
    let client = checked(kube::Client::new(server, ""), Clock::default(), DEADLINE);
    let request = Request::get("/pods?limit=50&continue=next").body(Body::empty());
    let reply = client.send(request.unwrap()).await.unwrap();
    assert_eq!(reply.headers()["asked"], "limit=1&continue=next");
}
