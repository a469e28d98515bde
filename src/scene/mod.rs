//! Plain values for unit tests, and [`Scene`]: a cluster for a test to change and then ask about.
//!
//! A token whose id starts with `zz` is an own token, as in a real cluster. Any other is AKS's.

mod diagnosis;
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};

use crate::diagnose::Attempt;
use crate::keep::audit::Audit;
use crate::keep::plan::{Step, TokenOutlook, plan};
use crate::keep::{Assessment, Memory, Plan};
use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Span, Time};
use crate::model::{
    self, Approval, Background, Candidates, Claim, Deployment, EventKind, Failure, FailureKind,
    Hearsay, Holders, KarpenterSpec, Listed, Look, Lookups, Mode, NodeClass, Objects, Origin,
    Owner, Pod, PodToken, Pool, ProofAnswer, Publication, Remark, Settings, SharedSettings,
    Snapshot, Source, StalePods, StoredState, Target, Token, TokenSecret, TokenValue, Trigger,
    Trouble, Wiring, Write,
};

pub const START: Time = Time::from_timestamp(1_800_000_000, 0).unwrap();
pub const MOST_PROOFS: usize = 100;
pub const WORKS: ProofAnswer = ProofAnswer::Accepted(Approval::Automatic);
pub const UNAPPROVED: ProofAnswer = ProofAnswer::Accepted(Approval::Manual);

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        cases: 128,
        ..Config::default()
    }
}

pub fn settings() -> Settings {
    Settings {
        mode: Mode::Operator,
        read_only: false,
        shared: SharedSettings::default(),
        namespace: "kube-system".into(),
        secret_name: "target".into(),
        secret_key: "token".into(),
        selector: "app=karpenter".into(),
        rotate_on: vec![EventKind::NodeImageUpgrade, EventKind::ClusterStart],
        recheck_interval: MINUTE,
        max_restarts_per_hour: 6,
        max_restart_delay: HOUR,
        join_timeout: MINUTE * 5,
        admission_policy: false,
        unattended: false,
        own_pod: None,
        kubernetes_version: None,
        kubectl_flags: String::new(),
        program: "joinkeeper",
        joinkeeper_flags: String::new(),
        source_flag: None,
    }
}

pub fn failure(kind: FailureKind) -> Failure {
    Failure {
        kind,
        request: "do this".into(),
        why: "no".into(),
    }
}

pub fn token(id: &str) -> Token {
    Token::parse(format!("{id}.0123456789abcdef").as_bytes()).unwrap()
}

pub fn value(id: &str) -> TokenValue {
    TokenValue::Token(token(id).fingerprint().clone())
}

/// An own token with a life of 30 days if its id says so, else one of the cluster's.
pub fn secret(token: Token, created: Time) -> TokenSecret {
    let own = token.id().starts_with("zz");
    let origin = Origin {
        trigger: Trigger::Scheduled,
        replaces: None,
        revokes: Vec::new(),
        retired: false,
        renewed: false,
    };
    TokenSecret {
        id: token.id().to_owned(),
        uid: String::new(),
        version: String::new(),
        created,
        expires: own.then_some(created + DAY * 30),
        groups: Vec::new(),
        owner: if own { Owner::Own(origin) } else { Owner::Aks },
        token: Ok(token),
    }
}

pub fn wired() -> KarpenterSpec {
    KarpenterSpec {
        wiring: Wiring::Wired,
        ..KarpenterSpec::default()
    }
}

pub fn pod(name: &str, created: Time) -> Pod {
    Pod {
        name: name.into(),
        uid: name.into(),
        created,
        started: Some(created),
        ready: true,
        ready_changed: created,
        spec: wired(),
        ..Pod::default()
    }
}

pub fn target(uid: &str) -> Target {
    Target {
        uid: uid.into(),
        ..Target::default()
    }
}

/// A claim that is being launched.
pub fn claim(name: &str, created: Time) -> Claim {
    Claim {
        name: name.into(),
        pool: "default".into(),
        created,
        began: created,
        step_began: created,
        ..Claim::default()
    }
}

impl Claim {
    pub fn refused(mut self, code: &str) -> Self {
        self.remark = Some(Box::new(remark(code)));
        self
    }

    pub fn launched_at(mut self, at: Time) -> Self {
        (self.step, self.step_began, self.launched) = (model::Step::Join, at, Some(at));
        self
    }

    pub fn registered_at(mut self, at: Time) -> Self {
        (self.step, self.step_began, self.registered) = (model::Step::Node, at, Some(at));
        self
    }
}

pub fn remark(reason: &str) -> Remark {
    Remark {
        since: START,
        reason: reason.into(),
        message: "no".into(),
        is_false: true,
    }
}

pub fn trouble(reason: &str, message: &str) -> Trouble {
    Trouble {
        reason: reason.into(),
        message: Hearsay::new(message, message.len()),
        container: "controller".into(),
    }
}

pub fn pool(name: &str) -> Pool {
    Pool {
        name: name.into(),
        class: "default".into(),
        has_status: true,
        ..Pool::default()
    }
}

/// Every kind has been read, and there is none of it.
pub fn nothing_else() -> Objects {
    fn none<T>() -> Listed<T> {
        Ok(Arc::default()).into()
    }
    Objects {
        pools: none(),
        classes: none(),
        claims: none(),
        requests: none(),
        nodes: none(),
        cluster_events: none(),
        pods: none(),
        pod_events: none(),
        ..Objects::default()
    }
}

/// One operator's view of one cluster, for a test to change and then ask.
pub struct Scene {
    pub snapshot: Snapshot,
    pub memory: Memory,
    pub settings: Settings,
    pub now: Time,
    pub background: Background,
    pub lookups: Lookups,
    /// Its claims, requests and Karpenter come from the fields above.
    pub objects: Objects,
    audit: Audit,
    attempts: Vec<Attempt>,
    /// What `findings` last planned.
    last_plan: Plan,
}

pub type Change = fn(&mut Scene);

impl Scene {
    /// At rest: `id` is published at the start, and the one pod holds it.
    pub fn holding(id: &str) -> Self {
        let secret = secret(token(id), START);
        let publication = Publication {
            token: token(id).fingerprint().clone(),
            own_until: secret.expires,
            trigger: Some(Trigger::Initial),
            published_at: START,
            stale_since: START,
            replaced: Vec::new(),
            replaced_malformed: false,
            unidentified: false,
            stale_pods: Some(StalePods {
                secret_uid: "uid".into(),
                pods: Vec::new(),
                unscheduled: Vec::new(),
                at: None,
            }),
        };
        let state = StoredState {
            publication: Some(publication),
            settings: Some(SharedSettings::default()),
            ..StoredState::default()
        };
        let snapshot = Snapshot {
            target: Ok(Some(Target {
                value: Some(value(id)),
                state,
                ..target("uid")
            })),
            tokens: Ok(BTreeMap::from([(id.to_owned(), secret)])),
            pods: Ok(vec![pod("a", START)]),
            deployments: Ok(vec![Deployment {
                replicas: 1,
                changed: START,
                spec: wired(),
                ..Deployment::default()
            }]),
            ..Snapshot::failed(&Failure::pending())
        };
        let class = NodeClass {
            name: "default".into(),

            ..NodeClass::default()
        };
        Self {
            snapshot,
            background: Background {
                claims: Ok(Arc::default()),
                nodes: Ok(Arc::default()),
                ..Background::default()
            },
            memory: Memory::new(START),
            lookups: Lookups::default(),
            objects: Objects {
                pools: Ok(Arc::new(
                    [("default".to_owned(), pool("default").into())].into(),
                ))
                .into(),
                classes: Ok(Arc::new([("default".to_owned(), class.into())].into())).into(),
                ..nothing_else()
            },
            audit: Audit::default(),
            attempts: Vec::new(),
            last_plan: Plan::default(),
            settings: settings(),
            now: START,
        }
    }

    /// `rotate` has just published `new`, its round is counted, and the pod still holds `old`.
    pub fn rotated(old: &str, new: &str) -> Self {
        let mut scene = Self::sat_out(old, new);
        scene.publication().trigger = Some(Trigger::Manual);
        scene
    }

    /// The same after a scheduled rotation, which asks for no restart.
    pub fn sat_out(old: &str, new: &str) -> Self {
        let mut scene = Self::holding(new);
        scene.add(old);
        *scene.pods() = vec![pod("a", START - SECOND * 2)];
        scene.publication().trigger = Some(Trigger::Scheduled);
        scene.publication().replaced = vec![token(old).fingerprint().clone()];
        scene.publication().stale_pods.as_mut().unwrap().pods = vec!["a".into()];
        scene.target().state.history.round_pods = vec!["a".into()];
        scene.store_holder("a", old);
        scene
    }

    /// The pod was seen running while the Secret had this token.
    pub fn store_holder(&mut self, uid: &str, id: &str) {
        let started = self
            .pods()
            .iter()
            .find(|pod| pod.uid == uid)
            .unwrap()
            .started;
        let read = Candidates {
            tokens: vec![token(id).fingerprint().clone()],
            ..Candidates::default()
        };
        let holders = &mut self.target().state.holders;
        holders.next.insert(uid.to_owned(), read.clone());
        let start = PodToken {
            started: started.unwrap(),
            read,
            ..PodToken::default()
        };
        holders.pods.insert(uid.to_owned(), start);
    }

    /// What is stored of the pod's running container.
    pub fn holder(&mut self, uid: &str) -> &mut Candidates {
        &mut self.target().state.holders.pods.get_mut(uid).unwrap().read
    }

    /// Only the record then tells what a pod holds.
    pub fn forget_holders(&mut self) {
        self.target().state.holders = Holders::default();
    }

    pub fn renew(&mut self, id: &str) {
        self.origin(id).renewed = true;
        self.add(id).expires = Some(self.now + DAY * 30);
    }

    pub fn with_source(mut self, source: Source) -> Self {
        self.settings.shared.source = source;
        self.target().state.settings = Some(self.settings.shared.clone());
        self
    }

    pub fn target(&mut self) -> &mut Target {
        self.snapshot.target.as_mut().unwrap().as_mut().unwrap()
    }

    pub fn publication(&mut self) -> &mut Publication {
        self.target().state.publication.as_mut().unwrap()
    }

    pub fn pods(&mut self) -> &mut Vec<Pod> {
        self.snapshot.pods.as_mut().unwrap()
    }

    /// The token's Secret, which is made now if there is none.
    pub fn add(&mut self, id: &str) -> &mut TokenSecret {
        self.snapshot
            .tokens
            .as_mut()
            .unwrap()
            .entry(id.to_owned())
            .or_insert(secret(token(id), self.now))
    }

    pub fn origin(&mut self, id: &str) -> &mut Origin {
        let Owner::Own(origin) = &mut self.add(id).owner else {
            panic!("{id} is not an own token")
        };
        origin
    }

    pub fn delete(&mut self, id: &str) {
        self.snapshot.tokens.as_mut().unwrap().remove(id);
    }

    pub fn set_claims(&mut self, claims: impl IntoIterator<Item = Claim>) {
        self.background.claims = Ok(Arc::new(
            claims
                .into_iter()
                .map(|claim| (claim.name.clone(), claim.into()))
                .collect(),
        ));
    }

    pub fn answer(&mut self, id: &str, answer: ProofAnswer) {
        self.memory
            .proved(token(id).fingerprint(), answer, self.now);
    }

    /// Gives the same answer now and again after `span`.
    pub fn answer_for(&mut self, id: &str, answer: &ProofAnswer, span: Span) {
        self.answer(id, answer.clone());
        self.now += span;
        self.answer(id, answer.clone());
    }

    pub fn look(&self) -> Look {
        Look {
            snapshot: self.snapshot.clone(),
            background: self.background.clone(),
            now: self.now,
        }
    }

    pub fn facts(&self) -> Assessment<'_> {
        Assessment::new(
            &self.snapshot,
            &self.background,
            &self.memory,
            &self.settings,
            self.now,
        )
    }

    /// The plan once every proof that it asks for has passed. Only its writes are left in it.
    pub fn plan(&mut self) -> Plan {
        self.memory.saw(&self.look(), &self.settings);
        for _ in 0..MOST_PROOFS {
            let mut plan = plan(&self.facts());
            let Some(Step::Prove(tokens)) = plan
                .steps
                .iter()
                .find(|step| matches!(step, Step::Prove(_)))
            else {
                plan.steps.retain(
                    |step| matches!(step, Step::Write(write) if !self.only_stores_holders(write)),
                );
                return plan;
            };
            for token in tokens {
                self.memory.proved(token.fingerprint(), WORKS, self.now);
            }
        }
        panic!("the plan asks for proof without end");
    }

    pub fn planned(&mut self) -> Vec<Write> {
        let writes = self.plan().steps.into_iter().filter_map(|step| match step {
            Step::Write(write) => Some(write),
            _ => None,
        });
        writes.collect()
    }

    /// Nearly every scene would begin with such a write.
    fn only_stores_holders(&self, write: &Write) -> bool {
        let (Write::UpdateState(state), Some(Target { state: present, .. })) =
            (write, self.snapshot.target())
        else {
            return false;
        };
        let otherwise = StoredState {
            history: present.history.clone().pruned(self.now),
            changes: state.changes.clone(),
            holders: state.holders.clone(),
            ..present.clone()
        };
        state.holders != present.holders && *state == otherwise
    }

    pub fn is_stuck(&mut self) -> bool {
        self.plan().token == TokenOutlook::Stuck
    }

    /// Every planned write but bookkeeping, in words, so that a test also shows that nothing else came out.
    pub fn writes(&mut self) -> String {
        let words = self.planned().into_iter().filter_map(|write| match write {
            Write::Mint { origin, .. } => Some(format!("mint {}", origin.trigger)),
            Write::Publish { token, .. } => Some(format!("publish {}", token.id())),
            Write::RecordStalePods(_) => Some("seal".to_owned()),
            Write::Evict(pod) => Some(format!("evict {}", pod.name)),
            Write::DeletePod(pod) => Some(format!("force {}", pod.name)),
            Write::Renew(token, _) => Some(format!("renew {}", token.id)),
            Write::Retire(token, _) => Some(format!("retire {}", token.id)),
            Write::Revoke(token) | Write::DeleteExpired(token) => {
                Some(format!("delete {}", token.id))
            }
            Write::UpdateState(_) => None,
        });
        words.collect::<Vec<_>>().join(", ")
    }
}
