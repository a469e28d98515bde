//! One joinkeeper process in the simulation: the real pass, paused before each write and each look.
//!
//! The world moves on during those pauses. Dropping the process there is a kill.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::model::Model;
use super::promises::{self, Witness};
use crate::keep::memory::Recheck;
use crate::model::time::Time;
use crate::model::{
    ApiResult, Background, FailureKind, Host, Inventory, Lookups, Mode, Pod, PoolNode, ProofAnswer,
    Settings, Snapshot, Source, Stop, Target, Token, Write,
};
use crate::operator::cluster::Cluster;
use crate::operator::pass::Reconciler;
use crate::scene::failure;

pub struct Process {
    pub is_operator: bool,
    connection: Rc<Connection>,
    passes: Pin<Box<dyn Future<Output = ()>>>,
}

/// A process's way to the model, on which requests can fail.
struct Connection {
    model: Rc<RefCell<Model>>,
    rng: RefCell<SmallRng>,
    witness: RefCell<Witness>,
    /// What its watch of Nodes last delivered, if that has gone silent.
    frozen_nodes: RefCell<Option<ApiResult<Inventory<PoolNode>>>>,
    in_pass: Cell<bool>,
}

impl Process {
    pub fn start(settings: Settings, model: &Rc<RefCell<Model>>, seed: u64) -> Self {
        let connection = Rc::new(Connection {
            model: model.clone(),
            rng: RefCell::new(SmallRng::seed_from_u64(seed)),
            witness: RefCell::default(),
            frozen_nodes: RefCell::default(),
            in_pass: Cell::new(false),
        });
        model.borrow_mut().handed_back |= settings.shared.source == Source::Aks;
        let is_operator = settings.mode == Mode::Operator;
        let mut reconciler = Reconciler::new(connection.clone(), settings);
        let passes = Box::pin(async move {
            loop {
                let outcome = reconciler.pass(Recheck::All, |_| ()).await;
                let inquiry = (*reconciler.cluster.model.borrow().thefts).clone();
                reconciler.lookups = Arc::new(Lookups {
                    inquiry,
                    ..Lookups::default()
                });
                reconciler.account_for_joins(&outcome.look);
                promises::after_a_pass(
                    &reconciler.facts(&outcome),
                    &reconciler.cluster.model.borrow(),
                );

                reconciler.cluster.in_pass.set(false);
                pause().await;
            }
        });
        Self {
            is_operator,
            connection,
            passes,
        }
    }

    /// Runs to its next pause.
    pub fn step(&mut self) {
        let _ = self
            .passes
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()));
    }

    pub fn is_between_passes(&self) -> bool {
        !self.connection.in_pass.get()
    }

    pub fn freeze_watch_of_nodes(&self) {
        self.connection
            .frozen_nodes
            .replace(Some(self.connection.model.borrow().background().nodes));
    }
}

async fn pause() {
    let mut paused = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut paused, true) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}

impl Connection {
    fn maybe_fail(&self) -> ApiResult<()> {
        let fails = self.model.borrow().requests_fail && self.rng.borrow_mut().random_ratio(1, 12);
        if fails {
            Err(failure(FailureKind::Unavailable))
        } else {
            Ok(())
        }
    }
}

impl Cluster for Rc<Connection> {
    fn now(&self) -> Time {
        self.model.borrow().now
    }

    fn background(&self) -> Background {
        let background = self.model.borrow().background();
        Background {
            nodes: self
                .frozen_nodes
                .borrow()
                .clone()
                .unwrap_or(background.nodes),
            ..background
        }
    }

    fn new_token(&self) -> Token {
        Token::mint(&mut *self.rng.borrow_mut())
    }

    async fn observe(&self, _: &Settings) -> Snapshot {
        self.in_pass.set(true);
        let mut seen = self.model.borrow().snapshot();
        seen.target = self.maybe_fail().and(seen.target);
        seen.tokens = self.maybe_fail().and(seen.tokens);
        seen.pods = self.maybe_fail().and(seen.pods);
        self.witness.borrow_mut().saw(&seen);
        seen
    }

    async fn host(&self, _: &str) -> ApiResult<Option<Host>> {
        self.maybe_fail().map(|()| {
            Some(Host {
                ready: true,
                cordoned: self.model.borrow().cordoned,
                ..Host::default()
            })
        })
    }

    async fn leader(&self, _: &Settings) -> Option<String> {
        None
    }

    async fn prove(&self, token: &Token) -> ProofAnswer {
        let answer = self
            .maybe_fail()
            .map_or_else(ProofAnswer::Failed, |()| self.model.borrow().prove());
        self.witness.borrow_mut().heard(token, &answer, self.now());
        answer
    }

    async fn try_stop(&self, _: &Settings, _: &Pod, how: Stop) -> ApiResult<()> {
        if how == Stop::Evict && self.model.borrow().budget_blocks {
            Err(failure(FailureKind::Refused))
        } else {
            Ok(())
        }
    }

    async fn write(
        &self,
        settings: &Settings,
        target: Option<&Target>,
        write: &Write,
        minted: &Token,
    ) -> ApiResult<()> {
        promises::of_a_decision(
            write,
            settings,
            &self.witness.borrow(),
            &self.model.borrow(),
        );
        pause().await;
        // The request may not arrive, and its reply may be lost.
        let outcome = self
            .maybe_fail()
            .and_then(|()| self.model.borrow_mut().apply(write, target, minted))
            .and(self.maybe_fail());
        pause().await;
        outcome
    }
}
