//! The report that `status -o json` prints. Its field names are a public interface, which `docs/commands.md` lists.

use serde::Serialize;

use super::conclusion::Conclusion;
use super::tokens::token_state;
use crate::diagnose::rows::{PoolRow, WaitingRow};
use crate::diagnose::verdict::Answer;
use crate::keep::postmortem::{ChangeEntry, JoinEntry, history, recent_joins};
use crate::keep::{AssessedPod, Facts};
use crate::model::text::clean;
use crate::model::time::stamp;
use crate::model::{
    ClusterEvent, EventKind, Finding, Health, OperatorPod, Owner, TokenSecret, TokenValue, Wiring,
};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusReport {
    verdict: Answer,
    healthy: bool,
    token: Option<TokenEntry>,
    findings: Vec<FindingEntry>,
    tokens: Vec<ListedToken>,
    pods: Vec<PodEntry>,
    node_pools: Vec<PoolRow>,
    waiting: Vec<WaitingRow>,
    cluster_events: Vec<EventEntry>,
    time: Option<String>,
    version: &'static str,
    cluster: Option<ClusterEntry>,
    karpenter: Option<KarpenterEntry>,
    joins: Vec<JoinEntry>,
    history: Vec<ChangeEntry>,
    operator: Vec<OperatorPod>,
    unchecked: Vec<String>,
    next: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct ClusterEntry {
    server: String,
    kubernetes_version: Option<String>,
}

#[derive(Debug, Serialize)]
struct KarpenterEntry {
    namespace: String,
    version: Option<String>,
}

#[derive(Debug, Serialize)]
struct TokenEntry {
    id: String,
    source: &'static str,
    expires: Option<String>,
}

#[derive(Debug, Serialize)]
struct ListedToken {
    #[serde(flatten)]
    token: TokenEntry,
    usable: bool,
    state: String,
}

#[derive(Debug, Serialize)]
struct FindingEntry {
    reason: &'static str,
    severity: &'static str,
    message: String,
    remedy: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct PodEntry {
    name: String,
    wired: bool,
    stale: bool,
    restart_due: Option<String>,
    holds: Vec<String>,
    identified: bool,
}

#[derive(Debug, Serialize)]
struct EventEntry {
    kind: EventKind,
    time: String,
    message: String,
}

impl StatusReport {
    pub fn new(conclusion: &Conclusion) -> Self {
        let Conclusion {
            facts,
            diagnosis,
            findings,
            ..
        } = conclusion;
        let listed = |secret| ListedToken {
            token: TokenEntry::from(secret),
            usable: facts.verdict_of_secret(secret).works(),
            state: token_state(facts, secret),
        };
        let event = |event: &ClusterEvent| EventEntry {
            kind: event.kind,
            time: stamp(event.at),
            message: clean(&event.message),
        };
        Self {
            verdict: conclusion.answer,
            healthy: Health::of(findings) == Health::Healthy,
            token: published(facts),
            findings: findings.iter().map(FindingEntry::from).collect(),
            tokens: facts.tokens().map(listed).collect(),
            pods: facts.pods.iter().map(PodEntry::from).collect(),
            node_pools: diagnosis
                .judged
                .iter()
                .map(|it| PoolRow::new(diagnosis, it))
                .collect(),
            waiting: diagnosis
                .waiting
                .iter()
                .map(|it| WaitingRow::new(diagnosis, it))
                .collect(),
            cluster_events: facts.stored.last_events().map(event).collect(),
            time: Some(stamp(facts.now)),
            version: env!("CARGO_PKG_VERSION"),
            cluster: Some(ClusterEntry {
                server: conclusion.examined.reconciler.cluster.client.server.clone(),
                kubernetes_version: diagnosis.kubernetes_version().map(|it| it.to_string()),
            }),
            karpenter: facts.specs().next().map(|_| KarpenterEntry {
                namespace: facts.settings.namespace.clone(),
                version: diagnosis.provider_version().map(|it| it.to_string()),
            }),
            joins: recent_joins(facts),
            history: history(facts),
            operator: facts.lookups.operator_pods.clone().unwrap_or_default(),
            unchecked: conclusion.examined.unchecked(),
            next: conclusion.next_command(),
        }
    }

    /// For a cluster that could not be asked at all.
    pub fn unreachable(finding: &Finding) -> Self {
        Self {
            findings: vec![finding.into()],
            version: env!("CARGO_PKG_VERSION"),
            next: finding.command.clone(),
            ..Self::default()
        }
    }
}

fn published(facts: &Facts) -> Option<TokenEntry> {
    if let Some(secret) = facts.published_secret() {
        return Some(secret.into());
    }
    // Its Secret is gone, so only the record knows whose it was.
    let record = facts.publication.record();
    let was_own = record.is_some_and(|record| record.own_until.is_some());
    Some(TokenEntry {
        id: facts.published_id()?.to_owned(),
        source: if was_own { "own" } else { "aks" },
        expires: None,
    })
}

fn whose(secret: &TokenSecret) -> &'static str {
    match secret.owner {
        Owner::Own(_) => "own",
        Owner::OtherInstall(_) => "other-install",
        Owner::Aks => "aks",
    }
}

impl From<&TokenSecret> for TokenEntry {
    fn from(secret: &TokenSecret) -> Self {
        Self {
            id: secret.id.clone(),
            source: whose(secret),
            expires: secret.expires.map(stamp),
        }
    }
}

impl From<&Finding> for FindingEntry {
    fn from(finding: &Finding) -> Self {
        Self {
            reason: finding.reason.into(),
            severity: finding.reason.severity().into(),
            message: finding.message.clone(),
            remedy: finding.advice(),
        }
    }
}

impl From<&AssessedPod<'_>> for PodEntry {
    fn from(pod: &AssessedPod) -> Self {
        let ids = pod.holding.values.iter().filter_map(TokenValue::id);
        Self {
            name: pod.name.clone(),
            wired: pod.spec.wiring == Wiring::Wired,
            stale: pod.stale,
            restart_due: pod.restart.map(|due| stamp(due.from)),
            holds: ids.map(str::to_owned).collect(),
            identified: !pod.holding.unidentified,
        }
    }
}
