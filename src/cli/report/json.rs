//! The report that `status -o json` prints. Its field names are a public interface, which `docs/commands.md` lists.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::conclusion::Conclusion;
use super::tokens::token_state;
use crate::diagnose::rows::{PoolRow, WaitingRow};
use crate::diagnose::verdict::Answer;
use crate::keep::postmortem::{ChangeEntry, JoinEntry, history, recent_joins};
use crate::keep::{AssessedPod, Facts};
use crate::model::text::clean;
use crate::model::time::stamp;
use crate::model::{
    ClusterEvent, Finding, Health, OperatorPod, Owner, Problem, Reason, TokenSecret, TokenValue,
    Wiring, lead,
};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusReport {
    pub verdict: Answer,
    healthy: bool,
    token: Option<Value>,
    #[serde(serialize_with = "findings")]
    pub findings: Vec<Finding>,
    tokens: Vec<Value>,
    pods: Vec<Value>,
    node_pools: Vec<PoolRow>,
    waiting: Vec<WaitingRow>,
    cluster_events: Vec<Value>,
    time: Option<String>,
    version: &'static str,
    cluster: Option<Value>,
    karpenter: Option<Value>,
    joins: Vec<JoinEntry>,
    history: Vec<ChangeEntry>,
    operator: Vec<OperatorPod>,
    unchecked: Vec<String>,
    next: Option<String>,
}

impl StatusReport {
    pub fn new(conclusion: &Conclusion) -> Self {
        let Conclusion {
            examined,
            facts,
            diagnosis,
            ..
        } = conclusion;
        let was_reached = examined.outage().is_none();
        let listed = |secret| {
            let mut entry = token(secret);
            entry["usable"] = facts.verdict_of_secret(secret).works().into();
            entry["state"] = token_state(facts, secret).into();
            entry
        };
        let cluster = json!({
            "server": examined.reconciler.cluster.client.server,
            "kubernetesVersion": diagnosis.kubernetes_version().map(|it| it.to_string()),
        });
        let karpenter = json!({
            "namespace": facts.settings.namespace,
            "version": diagnosis.provider_version().map(|it| it.to_string()),
        });
        Self {
            verdict: conclusion.answer,
            healthy: Health::of(&conclusion.findings) == Health::Healthy,
            token: published(facts),
            findings: conclusion.findings.clone(),
            tokens: facts.tokens().map(listed).collect(),
            pods: facts.pods.iter().map(pod).collect(),
            node_pools: diagnosis.pool_rows(),
            waiting: diagnosis.waiting_rows(),
            cluster_events: facts.stored.last_events().map(event).collect(),
            time: was_reached.then(|| stamp(facts.now)),
            version: env!("CARGO_PKG_VERSION"),
            cluster: was_reached.then_some(cluster),
            karpenter: facts.specs().next().and(Some(karpenter)),
            joins: recent_joins(facts),
            history: history(facts),
            operator: facts.lookups.operator_pods.clone().unwrap_or_default(),
            unchecked: conclusion.unchecked.clone(),
            next: lead(&conclusion.findings).and_then(|it| it.command.clone()),
        }
    }

    /// For one that there is no way to ask, as with no kubeconfig.
    pub fn without_a_cluster(why: &str) -> Self {
        let problem = Problem::new(why, "Check that kubectl can reach the cluster.");
        Self {
            findings: vec![problem.found_as(Reason::ApiUnavailable)],
            version: env!("CARGO_PKG_VERSION"),
            ..Self::default()
        }
    }
}

fn published(facts: &Facts) -> Option<Value> {
    if let Some(secret) = facts.published_secret() {
        return Some(token(secret));
    }
    // Its Secret is gone, so only the record knows whose it was.
    let record = facts.publication.record();
    let was_own = record.is_some_and(|record| record.own_until.is_some());
    let source = if was_own { "own" } else { "aks" };
    Some(json!({"id": facts.published_id()?, "source": source, "expires": null}))
}

fn token(secret: &TokenSecret) -> Value {
    let source = match secret.owner {
        Owner::Own(_) => "own",
        Owner::OtherInstall(_) => "other-install",
        Owner::Aks => "aks",
    };
    json!({"id": secret.id, "source": source, "expires": secret.expires.map(stamp)})
}

fn event(event: &ClusterEvent) -> Value {
    json!({"kind": event.kind, "time": stamp(event.at), "message": clean(&event.message)})
}

fn findings<S: Serializer>(all: &[Finding], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(all.iter().map(|finding| {
        json!({
            "reason": finding.reason,
            "severity": finding.reason.severity().to_string(),
            "message": finding.message,
            "remedy": finding.advice(),
        })
    }))
}

fn pod(pod: &AssessedPod) -> Value {
    let ids = pod.holding.values.iter().filter_map(TokenValue::id);
    json!({
        "name": pod.name,
        "wired": pod.spec.wiring == Wiring::Wired,
        "stale": pod.stale,
        "restartDue": pod.restart.map(|due| stamp(due.from)),
        "holds": ids.collect::<Value>(),
        "identified": !pod.holding.unidentified,
    })
}
