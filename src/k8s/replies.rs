//! What kube does not do with a reply of the API server: wait out throttling, set the clock, and limit the size.

use std::time::Duration;

use futures::{Stream, StreamExt};
use http::{HeaderName, Method, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, LengthLimitError, Limited, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use tokio::time::{Instant, sleep};
use tower::{BoxError, service_fn};

use super::clock::Clock;

const LARGEST_REPLY: usize = 16 << 20;
/// A page that is larger is asked for again, with fewer objects.
const LARGEST_PAGE: usize = 2 << 20;

/// A client that sends through `inner`, and checks each reply. `deadline` is that of one call.
pub fn checked(inner: kube::Client, clock: Clock, deadline: Duration) -> kube::Client {
    let namespace = inner.default_namespace().to_owned();
    let send = move |request: Request<Body>| {
        let (inner, clock) = (inner.clone(), clock.clone());
        async move {
            let is_watch = request.uri().query().unwrap_or("").contains("watch=true");
            // A review is a question, although it is sent by POST.
            let is_review =
                request.method() == Method::POST && request.uri().path().ends_with("reviews");
            let reply = if request.method() == Method::GET || is_review {
                read(&inner, request, deadline).await?
            } else {
                inner.send(request).await?
            };
            if let Some(date) = header_text(&reply, &header::DATE) {
                clock.hear(date);
            }
            Ok::<_, kube::Error>(reply.map(|body| StreamBody::new(frames(body, is_watch))))
        }
    };
    kube::Client::new(service_fn(send), namespace)
}

/// Asks again for a page that is too large. It does after a 429 too, unless the pause would outlast the deadline. A throttled write is planned anew instead.
async fn read(
    client: &kube::Client,
    request: Request<Body>,
    deadline: Duration,
) -> kube::Result<Response<Body>> {
    let started = Instant::now();
    let (mut head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    loop {
        let request = Request::from_parts(head.clone(), body.clone().into());
        let reply = client.send(request).await?;
        if reply.status() != StatusCode::TOO_MANY_REQUESTS {
            let Some(smaller) = with_a_smaller_page(&head.uri) else {
                return Ok(reply);
            };
            let (reply, page) = reply.into_parts();
            match Limited::new(page, LARGEST_PAGE).collect().await {
                Ok(page) => return Ok(Response::from_parts(reply, page.to_bytes().into())),
                Err(error) if error.is::<LengthLimitError>() => head.uri = smaller,
                Err(error) => return Err(kube::Error::Service(error)),
            }
            continue;
        }
        let asked = header_text(&reply, &header::RETRY_AFTER).and_then(|text| text.parse().ok());
        let pause = Duration::from_secs(asked.unwrap_or(1).max(1));
        if pause >= deadline.saturating_sub(started.elapsed()) {
            return Ok(reply);
        }
        sleep(pause).await;
    }
}

/// `None` unless this asks for a page of several objects.
fn with_a_smaller_page(uri: &Uri) -> Option<Uri> {
    let mut parameters = uri.query()?.split('&');
    let limit = parameters.find_map(|it| it.strip_prefix("limit=")?.parse::<u32>().ok())?;
    let smaller = format!("limit={}", limit.div_ceil(10));
    let uri = uri
        .to_string()
        .replacen(&format!("limit={limit}"), &smaller, 1);
    if limit > 1 { uri.parse().ok() } else { None }
}

fn header_text<'a>(reply: &'a Response<Body>, name: &HeaderName) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

/// `http_body_util::Limited` would not do: a watch has no end, so its limit is for each event, which is one line.
fn frames(body: Body, is_watch: bool) -> impl Stream<Item = Result<Frame<Bytes>, BoxError>> {
    let mut size = 0;
    body.into_data_stream().map(move |data| {
        let data = data?;
        size += data.len();
        if is_watch && let Some(rest) = data.iter().rev().position(|&byte| byte == b'\n') {
            size = rest;
        }
        if size > LARGEST_REPLY {
            let why = format!("the reply is over the limit of {} MiB", LARGEST_REPLY >> 20);
            return Err(why.into());
        }
        Ok(Frame::data(data))
    })
}

#[cfg(test)]
mod tests;
