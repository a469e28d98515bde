//! A small model of the cluster. It knows what each pod really holds, which joinkeeper never does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand::rngs::SmallRng;

use crate::failure::{Kind, Read};
use crate::fixtures::{self, START, failure};
use crate::memory::{Answer, Memory, Minted};
use crate::plan::Action;
use crate::record::{Notes, Seal};
use crate::snapshot::{Deployment, Pod, PoolNode, Progress, Snapshot, Surroundings, Target};
use crate::time::{HOUR, Time};
use crate::token::{Owner, Token, TokenSecret, Value};

#[derive(Default)]
pub struct Model {
    pub now: Time,
    pub tokens: BTreeMap<String, TokenSecret>,
    pub target: Option<Target>,
    /// Each with what it read when it started, if it has.
    pub pods: Vec<(Pod, Option<Value>)>,
    pub replicas: usize,
    pub launching: bool,
    pub budget_blocks: bool,
    /// Until then the API server refuses valid tokens.
    pub refuses_until: Time,
    /// Of the one pool Node.
    pub image: usize,
    pub node_created: Time,
    /// When each token was last held by a pod.
    pub last_held: BTreeMap<String, Time>,
    pub ever_minted: BTreeSet<String>,
    pub writes: usize,
    counter: usize,
}

impl Model {
    pub fn new(replicas: usize) -> Self {
        Self { now: START, replicas, ..Self::default() }
    }

    /// A new UID or resource version.
    pub fn fresh(&mut self) -> String {
        self.counter += 1;
        self.counter.to_string()
    }

    pub fn add_cluster_token(&mut self) -> Token {
        let token = fixtures::token(&format!("a{:0>5}", self.fresh()));
        self.tokens.insert(token.id().to_owned(), fixtures::secret(token.clone(), self.now));
        token
    }

    pub fn change_target(&mut self, change: impl FnOnce(&mut Target)) {
        let version = self.fresh();
        let target = self.target.get_or_insert_with(|| fixtures::target(&version));
        target.version = version;
        change(target);
    }

    pub fn works(&self, value: &Value) -> bool {
        value.tag().and_then(|tag| self.tokens.get(&tag.id)).is_some_and(|secret| secret.usable(self.now).is_ok())
    }

    /// The kubelet and the Deployment controller do all that they can.
    pub fn run_controllers(&mut self) {
        self.note_holders();
        self.pods.retain(|(pod, _)| !pod.terminating);
        while self.pods.len() < self.replicas {
            let name = self.fresh();
            self.pods.push((fixtures::pod(&name, self.now), None));
        }
        let value = self.target.as_ref().and_then(|target| target.value.clone());
        for (pod, held) in &mut self.pods {
            *held = held.take().or(value.clone());
            pod.ready = held.is_some();
        }
    }

    pub fn note_holders(&mut self) {
        for tag in self.pods.iter().filter_map(|(_, held)| held.as_ref()?.tag()) {
            self.last_held.insert(tag.id.clone(), self.now);
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let claims = self.launching.then(|| (String::new(), fixtures::claim("claim", self.now, Progress::Launching)));
        let node = PoolNode { pool: "system".into(), image: self.image.to_string(), created: self.node_created };
        Snapshot {
            target: Ok(self.target.clone()),
            tokens: Ok(self.tokens.clone()),
            pods: Ok(self.pods.iter().map(|(pod, _)| pod.clone()).collect()),
            deployments: Ok(vec![Deployment {
                replicas: self.replicas,
                rolling_out: false,
                template: fixtures::wired(),
            }]),
            leader: None,
            surroundings: Surroundings {
                claims: Ok(Arc::new(claims.into_iter().collect())),
                nodes: Ok(Arc::new(BTreeMap::from([(self.node_created.timestamp_micros().to_string(), node)]))),
                ..Surroundings::default()
            },
        }
    }

    /// Like the real API server, it goes on accepting a token that has been deleted.
    pub fn prove(&self) -> Answer {
        if self.now < self.refuses_until { Answer::Unauthenticated } else { Answer::Accepted { auto_approved: true } }
    }

    /// Carries out a write that was planned on `seen`, under the conditions that the real one has.
    pub fn apply(&mut self, action: &Action, seen: &Snapshot, memory: &mut Memory, rng: &mut SmallRng) -> Read<()> {
        let version = |target: &Option<Target>| target.as_ref().map(|target| target.version.clone());
        let unchanged = seen.target.as_ref().is_ok_and(|target| version(target) == version(&self.target));
        let conflict = Err(failure(Kind::Conflict));
        match action {
            Action::Prove(_) => unreachable!("a proof is no write"),
            Action::Mint { origin, expires } => {
                let token = Token::mint(rng);
                if !self.ever_minted.insert(token.id().to_owned()) {
                    return conflict;
                }
                memory.minted = Some(Minted { id: token.id().to_owned(), created: false, expires: *expires });
                let secret = TokenSecret {
                    expires: Some(*expires),
                    owner: Owner::Own(origin.clone()),
                    ..fixtures::secret(token, self.now)
                };
                self.tokens.insert(secret.id.clone(), secret);
            }
            Action::Retire { .. } if !unchanged => return conflict,
            Action::Retire { id, version, expires } => {
                let Some(secret) = self.tokens.get_mut(id).filter(|secret| secret.version == *version) else {
                    return conflict;
                };
                let Owner::Own(origin) = &mut secret.owner else { panic!("promise 6: retired a token of the cluster") };
                let overlap_ends = self.last_held.get(id).map(|&held| held + HOUR);
                let held = self
                    .pods
                    .iter()
                    .any(|(_, held)| held.as_ref().and_then(Value::tag).is_some_and(|tag| tag.id == *id));
                let unharmed = Some(*expires) == secret.expires || (!held && Some(*expires) >= overlap_ends);
                assert!(unharmed, "promise 2: {id} is retired within its overlap");
                (origin.retired, secret.expires, secret.version) = (true, Some(*expires), "retired".into());
            }
            Action::DeleteToken { id, revoked, .. } => {
                let Some(secret) = self.tokens.remove(id) else { return conflict };
                assert!(secret.origin().is_some(), "promise 6: deleted a token of the cluster");
                assert!(*revoked || secret.usable(self.now).is_err(), "promise 2: deleted a token that works");
            }
            _ if !unchanged => return conflict,
            Action::Publish { token, notes } => self.change_target(|target| {
                (target.value, target.notes) = (Some(Value::Token(token.tag().clone())), notes.clone());
            }),
            Action::Seal(notes) => {
                let (mut notes, pods): (Notes, _) =
                    (notes.clone(), self.pods.iter().map(|(pod, _)| pod.uid.clone()).collect());
                self.change_target(|target| {
                    notes.record.as_mut().unwrap().seal = Some(Seal { secret_uid: target.uid.clone(), pods });
                    target.notes = notes;
                });
            }
            Action::Annotate(notes) => self.change_target(|target| target.notes = notes.clone()),
            Action::Evict(_) if self.budget_blocks => return Err(failure(Kind::Refused)),
            Action::Evict(pod) | Action::DeletePod(pod) => {
                match self.pods.iter_mut().find(|(live, _)| live.uid == pod.uid) {
                    Some((live, _)) => live.terminating = true,
                    None => return conflict,
                }
            }
        }
        self.writes += 1;
        Ok(())
    }
}
