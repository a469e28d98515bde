//! Sits between joinkeeper and the real API server: logs every request, and injects faults.

use std::io::{self, BufRead, BufReader};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::api::Api;
use crate::cluster::Cluster;
use crate::http::{self, Request, Server, Stream};

pub enum Fault {
    None,
    /// Answer with this code, and pass nothing on.
    Fail(u16),
    /// Answer with this code and body, and pass nothing on.
    Reply(u16, String),
    /// Pass it on, and close the connection in place of the reply.
    LoseReply,
    /// Pass it on, and run this before the reply goes back.
    Then(Box<dyn FnOnce() + Send>),
    Hang,
    Endless,
}

/// What becomes of the events of all watches.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Watches {
    #[default]
    Flow,
    DropEvents,
    /// Each open watch falls silent for good, without being closed.
    HalfOpen,
    /// Each event is replaced by 410 Gone.
    Gone,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    /// The API server's code, or `None` if it was not asked or has not answered yet.
    pub code: Option<u16>,
}

type Rule = Box<dyn FnMut(&Request) -> Fault + Send>;

#[derive(Default)]
struct Shared {
    log: Mutex<Vec<Exchange>>,
    rule: Mutex<Option<Rule>>,
    watches: Mutex<Watches>,
}

pub struct Proxy {
    /// The API server as seen through this proxy.
    pub api: Api,
    server: Server,
    shared: Arc<Shared>,
}

impl Request {
    /// A request that stores something. Reviews and dry runs do not.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.path.contains("reviews") && !self.is_dry_run()
    }

    /// A write of the keeper's plan. Events and reports follow beside its loop, at their own pace.
    pub fn is_step(&self) -> bool {
        self.is_write() && !self.is_event() && !self.is_report()
    }

    pub fn is_dry_run(&self) -> bool {
        self.path.contains("dryRun") || self.body.contains(r#""dryRun""#)
    }

    /// The write of an Event.
    pub fn is_event(&self) -> bool {
        self.method != "GET" && self.path.contains("/events")
    }

    /// About the `ConfigMap` in which a half of `run` keeps its findings.
    pub fn is_report(&self) -> bool {
        ["keeper", "diagnosis"].iter().any(|part| {
            self.path
                .contains(&format!("/configmaps/joinkeeper-{part}"))
        })
    }

    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    pub fn is_mint(&self) -> bool {
        self.method == "POST" && self.body.contains("token-secret")
    }

    pub fn is_eviction(&self) -> bool {
        self.path.contains("/eviction") && !self.is_dry_run()
    }

    pub fn is_proof(&self) -> bool {
        self.path.contains("selfsubject") && !self.body.contains("imagine")
    }

    pub fn is_list_of(&self, resource: &str) -> bool {
        self.method == "GET" && self.path.contains(&format!("/{resource}?")) && !self.is_watch()
    }
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        let (shared, upstream) = (
            Arc::<Shared>::default(),
            Api::new(&cluster.api.server, &cluster.api.authority, None),
        );
        let state = shared.clone();
        let server = Server::start(&cluster.authority, move |request, stream| {
            state.handle(&upstream, &request, stream)
        });
        Self {
            api: Api::new(&server.url, &cluster.api.authority, None),
            server,
            shared,
        }
    }

    pub fn inject(&self, rule: impl FnMut(&Request) -> Fault + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Some(Box::new(rule));
    }

    pub fn set_watches(&self, watches: Watches) {
        *self.shared.watches.lock().unwrap() = watches;
    }

    pub fn heal(&self) {
        self.shared.rule.lock().unwrap().take();
        self.set_watches(Watches::Flow);
    }

    pub fn drop_connections(&self) {
        self.server.drop_connections();
    }

    pub fn log(&self) -> Vec<Exchange> {
        self.shared.log.lock().unwrap().clone()
    }

    /// Requests of this kind, whatever came of them.
    pub fn count(&self, wanted: impl Fn(&Request) -> bool) -> usize {
        self.shared
            .log
            .lock()
            .unwrap()
            .iter()
            .filter(|exchange| wanted(&exchange.request))
            .count()
    }

    /// Requests of this kind that the API server carried out.
    pub fn applied(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let log = self.shared.log.lock().unwrap();
        log.iter()
            .filter(|exchange| {
                exchange.code.is_some_and(|code| code < 300) && wanted(&exchange.request)
            })
            .map(|exchange| exchange.request.clone())
            .collect()
    }
}

pub fn status(code: u16, message: &str) -> String {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message}).to_string()
}

impl Shared {
    fn handle(&self, upstream: &Api, request: &Request, stream: &mut Stream) -> io::Result<()> {
        let fault = self
            .rule
            .lock()
            .unwrap()
            .as_mut()
            .map_or(Fault::None, |rule| rule(request));
        let index = {
            let mut log = self.log.lock().unwrap();
            log.push(Exchange {
                request: request.clone(),
                code: None,
            });
            log.len() - 1
        };
        match &fault {
            Fault::Fail(code) => {
                return http::reply(
                    stream,
                    *code,
                    "retry-after: 1\r\n",
                    &status(*code, "injected"),
                );
            }
            Fault::Reply(code, body) => return http::reply(stream, *code, "", body),
            Fault::Hang => return http::hang(stream),
            Fault::Endless => return http::endless(stream),
            Fault::None | Fault::LoseReply | Fault::Then(_) => {}
        }

        let mut forward = ureq::http::Request::builder()
            .method(request.method.as_str())
            .uri(format!("{}{}", upstream.server, request.path));
        for (name, value) in request.headers.iter().filter(|(name, _)| {
            ["authorization", "accept", "content-type", "user-agent"].contains(&name.as_str())
        }) {
            forward = forward.header(name, value);
        }
        let reply = if request.body.is_empty() {
            upstream.agent.run(forward.body(()).unwrap())
        } else {
            upstream.agent.run(forward.body(&request.body).unwrap())
        };
        let (head, body) = reply.map_err(io::Error::other)?.into_parts();
        let code = head.status.as_u16();
        self.log.lock().unwrap()[index].code = Some(code);
        match fault {
            Fault::LoseReply => return http::close(),
            Fault::Then(action) => action(),
            _ => {}
        }

        let passed = |name| {
            Some(format!(
                "{name}: {}\r\n",
                head.headers.get(name)?.to_str().ok()?
            ))
        };
        let headers: String = ["date", "content-type"]
            .into_iter()
            .filter_map(passed)
            .collect();
        let body = BufReader::new(body.into_reader());
        if !request.is_watch() || code != 200 {
            return http::reply(stream, code, &headers, &io::read_to_string(body)?);
        }
        http::begin_chunks(stream, code, &headers)?;
        for event in body.lines().map(|line| line.map(Some)).chain([Ok(None)]) {
            let watches = *self.watches.lock().unwrap();
            match (watches, event?) {
                (Watches::HalfOpen, _) => return http::hang(stream),
                (_, None) => {}
                (Watches::Flow, Some(event)) => http::chunk(stream, &format!("{event}\n"))?,
                (Watches::DropEvents, _) => {}
                (Watches::Gone, _) => {
                    http::chunk(
                        stream,
                        &format!(
                            "{{\"type\":\"ERROR\",\"object\":{}}}\n",
                            status(410, "too old resource version")
                        ),
                    )?;
                    break;
                }
            }
        }
        http::chunk(stream, "")
    }
}
