//! A small model of the cluster. It knows what each pod really holds, which joinkeeper never does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::SubsecRound;

use super::promises;
use crate::model::time::{DAY, Span, Time};
use crate::model::{
    ApiResult, Approval, Background, Claim, Deployment, Doubt, Failure, FailureKind, Flaw, Inquiry,
    JoinRequest, JoinStage, Pod, PoolNode, ProofAnswer, Snapshot, Target, Token, TokenSecret,
    TokenValue, Tokens, Trigger, Trouble, Write,
};
use crate::scene;
use crate::scene::{START, failure};

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fault of its own")]
pub struct Model {
    pub now: Time,
    pub tokens: Tokens,
    pub target: Option<Target>,
    /// Each with what it read when it started, if it has.
    pub pods: Vec<(Pod, Option<TokenValue>)>,
    /// Each VM's claim, and the token in its start-up script.
    pub vms: Vec<(Claim, TokenValue)>,
    /// The pods that were there at either write of a rotation that a person asked for.
    pub asked: BTreeSet<String>,
    /// Some copy has run with `--source aks`.
    pub handed_back: bool,
    /// The pods that joinkeeper has stopped.
    pub stopped: usize,
    pub replicas: usize,
    /// One request in twelve fails.
    pub requests_fail: bool,
    pub launching: bool,
    pub budget_blocks: bool,
    /// The one node that Karpenter fits on takes no new pod.
    pub cordoned: bool,
    /// New pods are scheduled, and do not start.
    pub pods_fail: bool,
    /// How long after it has read the Secret a container starts. Its status takes as long again to arrive.
    pub slowness: Span,
    /// How far the node's clock is ahead.
    pub skew: Span,
    /// By UID, the status that the API server still shows of a pod, and until when.
    late: BTreeMap<String, (Pod, Time)>,
    /// The ids of tokens that a finalizer keeps from going.
    pub finalizers: BTreeSet<String>,
    backup: Option<(Target, Tokens)>,
    /// The pods and VMs that held something else when a backup was restored.
    misled: BTreeSet<String>,
    /// Until then the API server refuses valid tokens.
    pub refuses_until: Time,
    /// Of the one pool Node.
    pub image: usize,
    pub node_created: Time,
    /// When each token was last held by a pod.
    pub last_held: BTreeMap<String, Time>,
    pub ever_minted: BTreeSet<String>,
    /// Requests made with a stolen token, each in the name of a node that runs.
    pub thefts: Arc<Inquiry>,
    pub writes: usize,

    counter: usize,
}

impl Model {
    pub fn new(replicas: usize) -> Self {
        Self {
            now: START,
            replicas,
            ..Self::default()
        }
    }

    /// A new UID or resource version.
    pub fn fresh(&mut self) -> String {
        self.counter += 1;
        self.counter.to_string()
    }

    pub fn add_aks_token(&mut self) -> Token {
        let token = scene::token(&format!("a{:0>5}", self.fresh()));
        self.tokens.insert(
            token.id().to_owned(),
            scene::secret(token.clone(), self.now),
        );
        token
    }

    pub fn change_target(&mut self, change: impl FnOnce(&mut Target)) {
        let version = self.fresh();
        let target = self.target.get_or_insert_with(|| scene::target(&version));
        target.version = version;
        target.last_write = Some(self.now);
        change(target);
    }

    /// Finalizers stay, and so may a launch in progress.
    pub fn end_faults(&mut self) {
        (
            self.requests_fail,
            self.budget_blocks,
            self.cordoned,
            self.pods_fail,
        ) = (false, false, false, false);
        self.refuses_until = self.now;
        self.slowness = Span::zero();
        self.change_target(|target| target.paused = false);
        self.add_aks_token();
    }

    pub fn published(&self) -> Option<&TokenValue> {
        self.target.as_ref()?.value.as_ref()
    }

    pub fn works(&self, value: &TokenValue) -> bool {
        value
            .fingerprint()
            .and_then(|fingerprint| self.tokens.get(&fingerprint.id))
            .is_some_and(|secret| secret.usable(self.now).is_ok())
    }

    pub fn delete_token(&mut self, id: &str) {
        let version = self.fresh();
        match self.tokens.get_mut(id) {
            Some(secret) if self.finalizers.contains(id) => {
                (secret.token, secret.version) = (Err(Flaw::Terminating), version);
            }
            _ => drop(self.tokens.remove(id)),
        }
    }

    pub fn steal(&mut self, token_id: &str) {
        let (node, now) = (self.fresh(), self.now);
        let thefts = Arc::make_mut(&mut self.thefts);
        let request = JoinRequest {
            node: node.clone(),
            token_id: token_id.to_owned(),
            created: now,
            stage: JoinStage::Issued,
        };
        thefts.at = now;
        thefts.ready_since.insert(node.clone(), Time::MIN_UTC);
        thefts.doubts.push(Doubt {
            uid: node,
            request,
            claimed: false,
        });
    }

    pub fn remove_finalizers(&mut self) {
        self.finalizers.clear();
        self.tokens.retain(|_, secret| !secret.is_terminating());
    }

    /// Not in the middle of a rotation: see "What can go wrong" in `docs/limits.md`.
    pub fn back_up(&mut self) {
        let Some(target) = self.target.as_ref().filter(|target| target.value.is_some()) else {
            return;
        };
        let mut live = self
            .tokens
            .values()
            .filter(|secret| secret.is_live_own(self.now));
        let published = target
            .value
            .as_ref()
            .and_then(TokenValue::fingerprint)
            .map(|fingerprint| &fingerprint.id);
        if live.all(|secret| Some(&secret.id) == published) {
            self.backup = Some((target.clone(), self.tokens.clone()));
        }
    }

    /// In place, so that UIDs stay and old annotations come back.
    pub fn restore(&mut self) {
        let Some((old, tokens)) = self.backup.clone() else {
            return;
        };
        for (id, secret) in tokens {
            let version = self.fresh();
            if let Some(live) = self
                .tokens
                .get_mut(&id)
                .filter(|live| !live.is_terminating())
            {
                *live = TokenSecret { version, ..secret };
            }
        }
        self.misled.extend(
            self.pods
                .iter()
                .filter(|(_, held)| *held != old.value)
                .map(|(pod, _)| pod.uid.clone()),
        );
        let others = self
            .vms
            .iter()
            .filter(|(_, held)| Some(held) != old.value.as_ref());
        self.misled
            .extend(others.map(|(claim, _)| claim.name.clone()));
        self.change_target(|target| (target.value, target.state) = (old.value, old.state));
    }

    /// A Karpenter that runs gives a new VM its token.
    pub fn launch_vm(&mut self, pod: usize) {
        let Some((pod, Some(held))) = self.pods.get(pod).cloned() else {
            return;
        };
        let claim = scene::claim(&self.fresh(), self.now.trunc_subsecs(0)).registered_at(self.now);
        if self.has_restarted_unseen(&pod) || self.misled.contains(&pod.uid) {
            self.misled.insert(claim.name.clone());
        }
        self.vms.push((claim, held));
    }

    /// The pool's one Node is made anew, with an image that many versions on.
    pub fn replace_node(&mut self, versions: usize) {
        (self.image, self.node_created) = (self.image + versions, self.now);
    }

    /// A drain, or an upgrade of Karpenter itself.
    pub fn drain(&mut self) {
        self.note_holders();
        self.pods.clear();
        self.run_controllers();
    }

    /// What the pods and the VMs hold, as far as joinkeeper can know it.
    pub fn knowable_holdings(&self) -> impl Iterator<Item = &TokenValue> {
        let vms = self
            .vms
            .iter()
            .filter(|(claim, _)| !self.misled.contains(&claim.name));
        let of_pods = self.knowable_pods().map(|(_, held)| held);
        of_pods.chain(vms.map(|(_, held)| held))
    }

    /// The pods, with what they hold, but for those that a restore may have left with a token that nothing points to,
    /// and those whose restart nothing shows yet.
    pub fn knowable_pods(&self) -> impl Iterator<Item = (&Pod, &TokenValue)> {
        let pods = self
            .pods
            .iter()
            .filter(|(pod, _)| !self.misled.contains(&pod.uid) && !self.has_restarted_unseen(pod));
        pods.filter_map(|(pod, held)| Some((pod, held.as_ref()?)))
    }

    /// The pod as the API server shows it.
    pub fn shown(&self, pod: &Pod) -> Pod {
        match self.late.get(&pod.uid) {
            Some((earlier, until)) if self.now < *until => Pod {
                stops_at: pod.stops_at,
                ..earlier.clone()
            },
            _ => pod.clone(),
        }
    }

    fn has_restarted_unseen(&self, pod: &Pod) -> bool {
        let shown = self.shown(pod);
        shown.ready && (shown.restarts, shown.ready) != (pod.restarts, pod.ready)
    }

    /// The API server goes on showing the pod as it is now, whatever happens to it next.
    fn delay_status(&mut self, index: usize) {
        let now = self.now;
        self.late.retain(|_, (_, until)| now < *until);
        let (pod, _) = &self.pods[index];
        let late = (pod.clone(), now + self.slowness * 2);
        self.late.entry(pod.uid.clone()).or_insert(late);
    }

    /// Nothing can tell that a pod read a Secret that was gone again before its status arrived.
    pub fn delete_target(&mut self) {
        let is_unseen = |(pod, _): &&(Pod, _)| self.shown(pod).started != pod.started;
        let unseen = self.pods.iter().filter(is_unseen);
        let unseen: Vec<_> = unseen.map(|(pod, _)| pod.uid.clone()).collect();
        self.misled.extend(unseen);
        self.target = None;
    }

    /// The kubelet, the scheduler and the Deployment controller do all that they can.
    pub fn run_controllers(&mut self) {
        self.note_holders();
        self.pods.retain(|(pod, _)| !pod.is_terminating());
        while self.pods.len() < self.replicas {
            let name = self.fresh();
            self.pods.push((
                Pod {
                    ready: false,
                    started: None,
                    ..scene::pod(&name, self.now)
                },
                None,
            ));
        }
        let value = self.target.as_ref().and_then(|target| target.value.clone());
        for index in 0..self.pods.len() {
            let (pod, None) = &mut self.pods[index] else {
                continue;
            };
            if !self.cordoned {
                pod.node = Some("system".into());
            }
            pod.trouble = match pod.node {
                None => scene::trouble("Unschedulable", ""),
                Some(_) if self.pods_fail => scene::trouble("ErrImagePull", ""),
                Some(_) => Trouble::default(),
            };
            if pod.trouble.is_routine() && value.is_some() {
                self.delay_status(index);
                let (pod, held) = &mut self.pods[index];
                let started = self.now + self.slowness + self.skew;
                (*held, pod.ready, pod.ready_changed) = (value.clone(), true, started);
                pod.restarts += i32::from(pod.started.is_some());
                pod.started = Some(started);
            }
        }
    }

    /// A container that restarts reads the Secret again.
    pub fn crash(&mut self, index: usize) {
        self.note_holders();
        if let Some((_, Some(_))) = self.pods.get(index) {
            self.delay_status(index);
            let (pod, held) = &mut self.pods[index];
            (*held, pod.ready, pod.ready_changed) = (None, false, self.now + self.skew);
        }
    }

    pub fn note_holders(&mut self) {
        for fingerprint in self
            .pods
            .iter()
            .filter_map(|(_, held)| held.as_ref()?.fingerprint())
        {
            self.last_held.insert(fingerprint.id.clone(), self.now);
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            target: Ok(self.target.clone()),
            tokens: Ok(self.tokens.clone()),
            pods: Ok(self.pods.iter().map(|(pod, _)| self.shown(pod)).collect()),
            deployments: Ok(vec![Deployment {
                replicas: self.replicas,
                spec: scene::wired(),
                ..Deployment::default()
            }]),
            ..Snapshot::failed(&Failure::pending())
        }
    }

    pub fn background(&self) -> Background {
        let claims = self
            .launching
            .then(|| (String::new(), scene::claim("claim", START - DAY).into()));
        let vms = self
            .vms
            .iter()
            .map(|(claim, _)| (claim.name.clone(), claim.clone().into()));
        let node = PoolNode {
            pool: "system".into(),
            image: self.image.to_string(),
            created: self.node_created,
        };
        Background {
            claims: Ok(Arc::new(vms.chain(claims).collect())),
            nodes: Ok(Arc::new(
                [(
                    self.node_created.timestamp_micros().to_string(),
                    node.into(),
                )]
                .into(),
            )),

            ..Background::default()
        }
    }

    /// Like the real API server, it goes on accepting a token that has been deleted.
    pub fn prove(&self) -> ProofAnswer {
        if self.now < self.refuses_until {
            ProofAnswer::Unauthenticated
        } else {
            ProofAnswer::Accepted(Approval::Automatic)
        }
    }

    /// Carries out a write that was planned on the target `seen`, under the conditions that the real one has.
    pub fn apply(&mut self, write: &Write, seen: Option<&Target>, minted: &Token) -> ApiResult<()> {
        let target_unchanged = seen.map(|target| &target.version)
            == self.target.as_ref().map(|target| &target.version);
        let token = match write {
            Write::Renew(token, _)
            | Write::Retire(token, _)
            | Write::Revoke(token)
            | Write::DeleteExpired(token) => Some(token),
            _ => None,
        };
        let conditions_hold = match write {
            Write::Mint { .. } => self.ever_minted.insert(minted.id().to_owned()),
            Write::Renew(..) | Write::Revoke(_) | Write::DeleteExpired(_) => true,
            Write::Evict(_) if target_unchanged && self.budget_blocks => {
                return Err(failure(FailureKind::Refused));
            }
            Write::Evict(pod) | Write::DeletePod(pod) => {
                target_unchanged && self.pods.iter().any(|(live, _)| live.uid == pod.uid)
            }
            _ => target_unchanged,
        };
        if !conditions_hold {
            return Err(failure(FailureKind::Conflict));
        }
        self.stopped += usize::from(write.stops_a_pod());
        if let Write::Publish { state, .. } | Write::RecordStalePods(state) = write
            && state.publication.as_ref().and_then(|record| record.trigger) == Some(Trigger::Manual)
        {
            self.asked
                .extend(self.pods.iter().map(|(pod, _)| pod.uid.clone()));
        }
        if let Write::Publish { .. } = write {
            let is_paused = self.target.as_ref().is_some_and(|target| target.paused);
            assert!(!is_paused, "published while paused");
        }
        if let Some(token) = token {
            let secret = self
                .tokens
                .get(&token.id)
                .ok_or(failure(FailureKind::NotFound))?;
            if secret.version != token.version {
                return Err(failure(FailureKind::Conflict));
            }
            promises::of_a_change(write, secret, self);
        }

        let mut after = self.snapshot();
        write.apply(&mut after, minted, &crate::scene::settings(), self.now);
        match (write, token) {
            (Write::Revoke(token) | Write::DeleteExpired(token), _) => self.delete_token(&token.id),
            (_, Some(token)) => {
                let changed = TokenSecret {
                    version: self.fresh(),
                    ..after.token(&token.id).unwrap().clone()
                };
                self.tokens.insert(token.id.clone(), changed);
            }
            (Write::Mint { .. }, _) => self.tokens = after.tokens?,
            (Write::Evict(_) | Write::DeletePod(_), _) => {
                self.pods
                    .iter_mut()
                    .zip(after.pods?)
                    .for_each(|((pod, _), changed)| pod.stops_at = changed.stops_at);
            }
            _ => {
                let Target { value, state, .. } = after.target?.unwrap();
                self.change_target(|target| (target.value, target.state) = (value, state));
            }
        }
        self.writes += 1;
        Ok(())
    }
}
