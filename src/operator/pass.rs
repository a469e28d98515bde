//! One pass, shared by every command: look, plan, take one step, and look again, until nothing is left to do.
//!
//! A pass may be cut off at any `await`. All that must survive that is stored in the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use tracing::Instrument;

use super::cluster::Cluster;
use crate::keep::audit::Audit;
use crate::keep::memory::{Minted, Recheck};
use crate::keep::plan::restart::{may_delete_instead, nodes_to_check};
use crate::keep::plan::{Step, plan};
use crate::keep::{Assessment, Facts, Memory, Plan};
use crate::model::time::SECOND;
use crate::model::{
    ApiResult, Blocked, Failure, FailureKind, Look, Lookups, Pod, Settings, Stop, Token, Write,
    WriteKey,
};

/// A first install takes about ten steps. A pass that needs more than this is continued by the next.
const MOST_STEPS: usize = 40;

pub struct Reconciler<C> {
    pub cluster: C,
    pub settings: Settings,
    pub memory: Memory,
    pub audit: Audit,
    /// The latest that were made.
    pub lookups: Arc<Lookups>,
}

/// Where a pass ended.
pub struct Outcome {
    pub look: Look,
    /// Its steps are those that were not taken.
    pub plan: Plan,
}

/// What a pass tells its caller as it goes.
pub enum News<'a> {
    Observed(&'a Assessment<'a>),
    /// With the facts that the write was planned on.
    Wrote(&'a Assessment<'a>, &'a Write),
}

/// Where a pass sends its [`News`].
type Tell<'a> = &'a mut dyn FnMut(News);

impl<C: Cluster> Reconciler<C> {
    pub fn new(cluster: C, settings: Settings) -> Self {
        Self {
            memory: Memory::new(cluster.now()),
            audit: Audit::default(),
            lookups: Arc::default(),
            cluster,
            settings,
        }
    }

    pub fn assess<'a>(&'a self, look: &'a Look) -> Assessment<'a> {
        Assessment::new(
            &look.snapshot,
            &look.background,
            &self.memory,
            &self.settings,
            look.now,
        )
    }

    pub fn facts<'a>(&'a self, outcome: &'a Outcome) -> Facts<'a> {
        Facts {
            assessment: self.assess(&outcome.look),
            plan: &outcome.plan,
            lookups: &self.lookups,
            audit: &self.audit,
        }
    }

    /// For a command that has read its background beside its pass.
    pub fn replan(&mut self, look: &Look) -> Plan {
        self.memory.saw(look, &self.settings);
        plan(&self.assess(look))
    }

    /// Returns whether something was learned, which the next pass may act on.
    pub fn account_for_joins(&mut self, look: &Look) -> bool {
        let Look {
            snapshot,
            background,
            now,
        } = look;
        let facts = Assessment::new(snapshot, background, &self.memory, &self.settings, *now);
        let report = self.audit.account(&facts, &self.lookups.inquiry);
        self.memory.told(report, look)
    }

    #[tracing::instrument(level = "debug", skip(self, tell))]
    pub async fn pass(&mut self, recheck: Recheck, mut tell: impl FnMut(News)) -> Outcome {
        let longest_pause = self.settings.recheck_interval;
        self.memory
            .begin_pass(recheck, longest_pause, self.cluster.now());
        let mut look = self.look(&mut tell).await;
        let mut steps_left = MOST_STEPS;
        let plan = loop {
            look.now = self.cluster.now();
            let plan = plan(&self.assess(&look));
            let is_allowed =
                |step: &&Step| !self.settings.read_only || matches!(step, Step::Prove(_));
            let Some(step) = plan.steps.iter().find(is_allowed) else {
                break plan;
            };
            if steps_left == 0 {
                let wake = Some(look.now + SECOND);
                break Plan { wake, ..plan };
            }
            steps_left -= 1;
            match step {
                Step::Prove(tokens) => self.prove(tokens).await,
                Step::TryRestart(pods) => self.try_restart(&look, pods).await,
                Step::Write(write) => look = self.write_and_look(&look, write, &mut tell).await,
            }
        };
        self.memory.end_pass(plan.baseline_current);
        Outcome { look, plan }
    }

    async fn look(&mut self, tell: Tell<'_>) -> Look {
        let mut look = Look {
            snapshot: self.cluster.observe(&self.settings).await,
            background: self.cluster.background(),
            now: self.cluster.now(),
        };
        self.memory.saw(&look, &self.settings);

        // The first reads show which others are worth making.
        let facts = self.assess(&look);
        let (nodes, has_order) = (nodes_to_check(&facts), facts.stale_pods().count() > 1);
        let read = async |name: String| (name.clone(), self.cluster.host(&name).await);
        look.snapshot.hosts = BTreeMap::from_iter(join_all(nodes.into_iter().map(read)).await);
        if has_order {
            look.snapshot.leader = self.cluster.leader(&self.settings).await;
        }
        tell(News::Observed(&self.assess(&look)));
        look
    }

    async fn prove(&mut self, tokens: &[Token]) {
        let proofs = tokens
            .iter()
            .map(async |token| (token, self.cluster.prove(token).await));
        for (token, answer) in join_all(proofs).await {
            tracing::trace!(token = token.id(), ?answer, "proof");
            self.memory
                .proved(token.fingerprint(), answer, self.cluster.now());
        }
    }

    async fn try_restart(&mut self, look: &Look, pods: &[Pod]) {
        let facts = self.assess(look);
        let trials = pods.iter().map(async |pod| {
            let try_to = |how| self.cluster.try_stop(&self.settings, pod, how);
            let mut failure = try_to(Stop::Evict).await.err()?;
            if may_delete_instead(&facts, &failure) {
                failure = try_to(Stop::Delete).await.err()?;
            }
            let why = match failure.kind {
                FailureKind::Forbidden => failure.to_string(),
                FailureKind::Refused => failure.why,
                _ => return None,
            };
            let pod = pod.uid.clone();
            Some(Blocked { pod, why })
        });
        let refusal = join_all(trials).await.into_iter().flatten().next();
        self.memory
            .tried_restart(&look.snapshot, refusal, self.cluster.now());
    }

    /// A write has succeeded only if the next look shows it.
    async fn write_and_look(&mut self, before: &Look, write: &Write, tell: Tell<'_>) -> Look {
        let key = write.key();
        let span = tracing::debug_span!("write", ?key);
        let mut outcome = self.write(before, write, tell).instrument(span).await;
        let after = self.look(tell).await;
        if outcome.is_ok() && write.had_no_effect(&before.snapshot, &after.snapshot) {
            let why = "the API server accepted the write, but nothing changed; a mutating webhook may undo it";
            outcome = Err(Failure::new(FailureKind::Refused, "make a change", why));
        }
        match outcome {
            Ok(()) => self.memory.succeeded(&key),
            Err(failure) => {
                tracing::debug!(?key, "{failure}");
                self.memory.failed(key, failure, self.cluster.now());
            }
        }
        after
    }

    async fn write(&mut self, look: &Look, write: &Write, tell: Tell<'_>) -> ApiResult<()> {
        let token = self.cluster.new_token();
        // Before the request, since its reply may be lost.
        if let Write::Mint { expires, .. } = write {
            self.memory.minted = Some(Minted {
                id: token.id().to_owned(),
                created: false,
                expires: *expires,
            });
        }
        let target = look.snapshot.target();
        let request = self.cluster.write(&self.settings, target, write, &token);
        match (request.await, write.key()) {
            (Ok(()), key) => {
                self.memory.accepted(&key, &self.settings.mode);
                tell(News::Wrote(&self.assess(look), write));
                Ok(())
            }
            // Gone is what was wanted.
            (Err(failure), WriteKey::DeleteToken(_)) if failure.kind == FailureKind::NotFound => {
                Ok(())
            }
            (failed, _) => failed,
        }
    }
}
