//! Middleware for every reply of the API server: it sets the clock, and limits the size, which kube does not.

use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt};
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::client::{Body, DynBody};
use tower::{BoxError, Service};

use super::clock::Clock;

const LARGEST_REPLY: usize = 16 << 20;

type LimitedBody = StreamBody<BoxStream<'static, Result<Frame<Bytes>, BoxError>>>;

pub struct CheckReplies<S> {
    pub inner: S,
    pub clock: Clock,
}

impl<S> Service<Request<Body>> for CheckReplies<S>
where
    S: Service<Request<Body>, Response = Response<Box<DynBody>>>,
    S::Future: Send + 'static,
{
    type Response = Response<LimitedBody>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let is_watch = request.uri().query().unwrap_or("").contains("watch=true");
        let clock = self.clock.clone();
        let check = move |reply: Response<Box<DynBody>>| {
            if let Some(Ok(date)) = reply.headers().get(header::DATE).map(HeaderValue::to_str) {
                clock.hear(date);
            }
            reply.map(|body| limited(body, is_watch))
        };
        self.inner.call(request).map_ok(check).boxed()
    }
}

fn limited(body: Box<DynBody>, is_watch: bool) -> LimitedBody {
    let mut size = 0;
    let frames = body.into_data_stream().map(move |data| {
        let data = data?;
        size += data.len();
        // A watch has no end, so its limit is for each event, which is one line.
        if is_watch && let Some(rest) = data.iter().rev().position(|&byte| byte == b'\n') {
            size = rest;
        }
        if size > LARGEST_REPLY {
            let why = format!("the reply is over the limit of {} MiB", LARGEST_REPLY >> 20);
            return Err(why.into());
        }
        Ok(Frame::data(data))
    });
    StreamBody::new(frames.boxed())
}
