//! What can be shown for any fault: which pools could serve a pod, what each party said, and where a demand comes from.

use std::cmp::Reverse;

use itertools::{Itertools, chain};
use serde::{Serialize, Serializer};

use crate::diagnose::compare::Comparison;
use crate::diagnose::diagnosis::{Cause, Diagnosis, Waiting};
use crate::diagnose::hints::is_about_pools;
use crate::diagnose::pools::JudgedPool;
use crate::diagnose::steps::faults;
use crate::model::text::{a_few, clean, clean_within, count, prefixed};
use crate::model::time::Time;
use crate::model::{Details, Event, Hearsay, LogLine, Node, PendingPod, PodState};

const LONGEST_DEMAND: usize = 1000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolLine {
    pub name: String,
    pub ruled_out: Option<String>,
    pub state: String,
}

impl PoolLine {
    pub fn new(diagnosis: &Diagnosis, pool: &JudgedPool, ruled_out: Option<String>) -> Self {
        let row = diagnosis.pool_row(pool);
        let state = match (faults(diagnosis, pool).first(), pool.under_way) {
            (Some(fault), under_way) if fault.is_error() || under_way.is_none() => {
                fault.message.clone()
            }
            // The claim that fills a pool may be the pod's own.
            (_, Some(claim)) if row.usable || pool.is_full() => {
                format!(
                    "NodeClaim {} is on its way, at the step {}",
                    claim.name, claim.step
                )
            }
            _ if pool.is_full() && !row.limits.is_empty() => {
                format!("{} ({} used)", row.state, row.limits.iter().join(", "))
            }
            _ if !row.usable || row.nodes == 0 => row.state,
            _ => format!(
                "usable, with {} of {} ready",
                row.ready_nodes,
                count(row.nodes, "node")
            ),
        };
        Self {
            name: row.name,
            ruled_out,
            state,
        }
    }
}

/// Those that are at work for it or at fault come first, and those that are ruled out last.
pub fn pools_for(diagnosis: &Diagnosis, pod: &PendingPod, cause: Option<Cause>) -> Vec<PoolLine> {
    let likeliest_first = diagnosis.judged.iter().sorted_by_key(|pool| {
        let is_the_cause =
            matches!(cause, Some(Cause::Broken(name) | Cause::Full(name)) if name == pool.name);
        let is_out = pool.rules_out(pod).is_some();
        (
            is_out,
            !is_the_cause,
            pool.under_way.is_none(),
            !pool.is_broken(),
        )
    });
    let line = |pool: &JudgedPool| {
        let ruled_out = pool.rules_out(pod).map(|it| it.to_string());
        PoolLine::new(diagnosis, pool, ruled_out)
    };
    likeliest_first.map(line).collect()
}

#[derive(Debug, Serialize)]
pub struct Said {
    pub by: String,
    pub time: Option<Time>,
    #[serde(serialize_with = "whole")]
    pub text: Hearsay,
}

fn whole<S: Serializer>(text: &Hearsay, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&text.whole())
}

impl Said {
    pub fn new(by: &str, time: Option<Time>, text: &Hearsay) -> Self {
        let by = by.to_owned();
        let text = text.clone();
        Self { by, time, text }
    }

    pub fn if_not_ready(node: &Node) -> Option<Self> {
        let by = "Its node, which is not ready";
        Some(Self::new(by, Some(node.changed), node.not_ready.as_ref()?))
    }

    pub fn logged(line: &LogLine) -> Self {
        Self::new("Karpenter's log", line.at, &line.text)
    }
}

/// The newest words of each party, and of each kind of warning. The pod's own status stands in where there is no Event.
pub fn said_of_pod(pod: &PendingPod, waiting: Option<&Waiting>, details: &Details) -> Vec<Said> {
    let has_node = matches!(pod.state, PodState::OnNode(_));
    let is_current = |it: &&Event| {
        let is_about_scheduling =
            ["Scheduled", "Nominated", "FailedScheduling"].contains(&&*it.reason);
        !has_node || (it.last >= pod.since && !is_about_scheduling)
    };
    // A kubelet follows the warning that has the cause with one that says only "Error: ImagePullBackOff".
    let is_bare = |it: &Event| it.reason == "Failed" && it.message.word_after("Error:").is_some();
    let events = chain(&details.events, waiting.and_then(|it| it.said)).filter(is_current);
    let best_first = events.sorted_by_key(|it| (is_bare(it), Reverse(it.last)));
    let kinds = best_first.unique_by(|it| {
        (
            &it.source,
            (it.is_warning && has_node).then_some(&it.reason),
        )
    });
    let said = kinds.map(|it| {
        let by =
            it.source.clone() + &prefixed(", of ", (it.about != pod.name).then_some(&it.about));
        Said::new(&by, Some(it.last), &it.message)
    });
    let mut said = said.collect_vec();
    let status = &pod.trouble.message;
    let party = if has_node { "kubelet" } else { "scheduler" };
    let repeats = |it: &Said| it.text == *status || (!has_node && it.by.contains(party));
    if !status.is_empty() && !said.iter().any(repeats) {
        said.push(Said::new(party, None, status));
    }
    said
}

/// The newest failed launch of the pod's wait, in a pool whose own line does not have it.
pub fn said_by_azure(diagnosis: &Diagnosis, pod: &PendingPod) -> Option<Said> {
    let pools = diagnosis.candidates(pod).into_iter();
    let attempts = pools
        .filter(|it| !it.is_broken())
        .flat_map(|it| &it.attempts);
    let failed = attempts.filter(|it| it.launch_error().is_some() && it.began >= pod.since);
    let newest = failed.max_by_key(|it| it.began)?;
    let text = Hearsay::new(&newest.launch_error()?.to_string(), LONGEST_DEMAND);
    let by = format!("The launch of {}", newest.name);
    Some(Said::new(&by, Some(newest.began), &text))
}

/// The pools that Karpenter has held the pod against. Some refusals come before it has looked at any.
pub fn tried<'d>(
    diagnosis: &'d Diagnosis,
    waiting: &Waiting,
    pod: &PendingPod,
) -> Vec<&'d JudgedPool<'d>> {
    match waiting.said {
        Some(refusal) if !is_about_pools(&refusal.message) => Vec::new(),
        _ => diagnosis.candidates(pod),
    }
}

/// A refusal names a requirement, and not who asked for it.
pub fn demands(
    diagnosis: &Diagnosis,
    waiting: &Waiting,
    pod: &PendingPod,
    details: &Details,
) -> Vec<String> {
    let Some(demands) = &pod.demands else {
        return Vec::new();
    };
    let line = |lead: &str, all: &[String]| {
        (!all.is_empty())
            .then(|| format!("{lead} {}", clean_within(&all.join(", "), LONGEST_DEMAND)))
    };
    let placement = &demands.placement;
    let mut asked = demands.requests.clone();
    asked.extend(placement.node_selector.iter().map(ToString::to_string));
    let terms = placement
        .affinity
        .iter()
        .map(|term| term.iter().join(" and "));
    asked.extend(terms.reduce(|all, next| all + ", or " + &next));
    // A broken pool's line has what matters of it.
    let tried = tried(diagnosis, waiting, pod)
        .into_iter()
        .filter(|it| !it.is_broken());
    let pools = tried.filter_map(|it| {
        let pool = it.pool?;
        // Karpenter leaves out the sizes that would pass a limit, and may not say so.
        let mut allowed = vec![pool.allows()];
        if !pool.limits.is_empty() {
            let uses = pool.limits.iter().join(", ");
            allowed.push(format!("within its limits ({uses} used)"));
        }
        line(&format!("NodePool {} allows", it.name), &allowed)
    });
    let spreads = line("Its spread needs", &demands.spreads);
    chain!(
        line("The pod asks for", &asked),
        details.volumes.clone(),
        spreads,
        pools
    )
    .collect()
}

/// A node's name, with its kind if that is known.
pub fn node(diagnosis: &Diagnosis, name: &str) -> String {
    clean(name) + &prefixed(" of ", kind_of_node(diagnosis, name))
}

fn kind_of_node(diagnosis: &Diagnosis, name: &str) -> Option<String> {
    let node = diagnosis.node(name)?;
    let of_aks = node.agent_pool.as_ref().map(|it| format!("AKS pool {it}"));
    node.pool
        .as_ref()
        .map(|it| format!("NodePool {it}"))
        .or(of_aks)
}

pub fn siblings(diagnosis: &Diagnosis, details: &Details) -> Comparison {
    let nodes = details.sibling_nodes.iter();
    let by_kind = nodes.into_group_map_by(|name| kind_of_node(diagnosis, name));
    let line = |(kind, names)| format!("run on {}{}", a_few(names), prefixed(", of ", kind));
    let mut lines = by_kind.into_iter().sorted().map(line).collect_vec();
    if lines.is_empty() {
        lines.push("are not running anywhere".to_owned());
    }
    let title = "Pods with the same labels".to_owned();
    Comparison { title, lines }
}
