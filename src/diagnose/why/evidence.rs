//! What can be shown for any fault: which pools could serve a pod, what each party said, and where a demand comes from.

use std::cmp::Reverse;

use itertools::{Itertools, chain};
use serde::{Serialize, Serializer};

use crate::diagnose::compare::Comparison;
use crate::diagnose::fit::ruled_out;
use crate::diagnose::hints::{is_about_a_limit, is_about_pools};
use crate::diagnose::pools::JudgedPool;
use crate::diagnose::rows::PoolRow;
use crate::diagnose::steps::{at_its_limit, fault_of};
use crate::diagnose::workloads::{Cause, Diagnosis, Waiting};
use crate::model::text::{a_few, clean, clean_within, count, prefixed};
use crate::model::time::Time;
use crate::model::{Details, Event, Hearsay, LogLine, NODE_POOL, Node, PendingPod, PodState};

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
        let row = PoolRow::new(diagnosis, pool);
        let limit_holds_up = !diagnosis.waiting_for(Cause::Full(pool.name)).is_empty();
        let is_full = pool.is_full() || limit_holds_up;
        let state = match (fault_of(diagnosis, pool), pool.under_way) {
            (Some(fault), _) => fault.problem.message,
            (None, Some(claim)) if row.usable || (is_full && !limit_holds_up) => format!(
                "NodeClaim {} is on its way, at the step {}",
                claim.name, claim.step
            ),
            _ if is_full => at_its_limit(diagnosis, pool).message,
            _ if !row.usable || row.nodes == 0 => row.state,
            _ => format!(
                "{}, with {} of {} ready",
                row.state,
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

pub fn reached_the_pools(waiting: &Waiting) -> bool {
    waiting
        .said
        .is_none_or(|event| is_about_pools(&event.message))
}

/// Those that are at work for it or at fault come first, and those that are ruled out last.
pub fn pools_for(diagnosis: &Diagnosis, pod: &PendingPod, cause: Option<Cause>) -> Vec<PoolLine> {
    let judged = diagnosis
        .judged
        .iter()
        .map(|it| (it.pool.and_then(|pool| ruled_out(diagnosis, pool, pod)), it));
    judged
        .sorted_by_key(|(ruled_out, pool)| {
            (
                ruled_out.is_some(),
                ![Cause::Broken(pool.name), Cause::Full(pool.name)]
                    .map(Some)
                    .contains(&cause),
                pool.under_way.is_none(),
                !pool.is_broken(),
            )
        })
        .map(|(ruled_out, pool)| PoolLine::new(diagnosis, pool, ruled_out.map(|it| it.to_string())))
        .collect()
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
    pub fn new(by: String, time: Option<Time>, text: &Hearsay) -> Self {
        Self {
            by,
            time,
            text: text.clone(),
        }
    }

    pub fn of(event: &Event) -> Self {
        Self::new(event.source.clone(), Some(event.last), &event.message)
    }

    pub fn if_not_ready(node: &Node) -> Option<Self> {
        let (by, not_ready) = ("Its node, which is not ready", node.not_ready.as_ref()?);
        Some(Self::new(
            by.to_owned(),
            Some(node.changed),
            &not_ready.message,
        ))
    }

    pub fn logged(line: &LogLine) -> Self {
        Self::new("Karpenter's log".to_owned(), line.at, &line.text)
    }
}

/// The newest words of each party, and of each kind of warning. The pod's own status stands in where there is no Event.
pub fn said_of_pod(pod: &PendingPod, waiting: Option<&Waiting>, details: &Details) -> Vec<Said> {
    let has_node = matches!(pod.state, PodState::OnNode { .. });
    let is_current = |event: &&Event| {
        !has_node
            || (event.last >= pod.since
                && !["Scheduled", "Nominated", "FailedScheduling"].contains(&event.reason.as_str()))
    };
    let of_siblings = waiting.and_then(|it| it.said);
    let events = chain(&details.events, of_siblings).filter(is_current);
    // A kubelet follows the warning that has the cause with one that says only "Error: ImagePullBackOff".
    let events = events.sorted_by_key(|it| {
        (
            it.message.word_after("Error:").is_some() && it.reason == "Failed",
            Reverse(it.last),
        )
    });
    let newest = events.unique_by(|it| {
        (
            &it.source,
            (it.is_warning && has_node).then_some(&it.reason),
        )
    });
    let by = |event: &Event| match &event.about {
        about if *about == pod.name => event.source.clone(),
        about => format!("{}, of {about}", event.source),
    };
    let mut said = newest
        .map(|event| Said::new(by(event), Some(event.last), &event.message))
        .collect_vec();
    let is_repeated = said
        .iter()
        .any(|it| it.text == pod.message || (!has_node && it.by.contains("scheduler")));
    if !is_repeated && !pod.message.is_empty() {
        said.push(Said::new(
            if has_node { "kubelet" } else { "scheduler" }.to_owned(),
            None,
            &pod.message,
        ));
    }
    said
}

/// The newest failed launch of the pod's wait, in a pool whose own line does not have it.
pub fn said_by_azure(diagnosis: &Diagnosis, pod: &PendingPod) -> Option<Said> {
    let pools = diagnosis.candidates(pod).into_iter();
    let working = pools.filter(|pool| fault_of(diagnosis, pool).is_none());
    let attempts = working.flat_map(|pool| &pool.attempts);
    let failed = attempts.filter(|it| it.launch_error().is_some() && it.began >= pod.since);
    let newest = failed.max_by_key(|it| it.began)?;
    let text = Hearsay::new(&newest.launch_error()?.to_string(), LONGEST_DEMAND);
    let by = format!("The launch of {}", newest.name);
    Some(Said::new(by, Some(newest.began), &text))
}

/// A refusal names a requirement, and not who asked for it.
pub fn demands(
    diagnosis: &Diagnosis,
    pod: &PendingPod,
    waiting: &Waiting,
    details: &Details,
) -> Vec<String> {
    let Some(demands) = &pod.demands else {
        return Vec::new();
    };
    let line = |lead: &str, all: String| {
        (!all.is_empty()).then(|| format!("{lead} {}", clean_within(&all, LONGEST_DEMAND)))
    };
    let selector = demands
        .placement
        .node_selector
        .iter()
        .map(ToString::to_string);
    let terms = demands
        .placement
        .affinity
        .iter()
        .map(|term| term.iter().join(" and "))
        .join(", or ");
    let asked = chain!(
        demands.requests.iter().cloned(),
        selector,
        (!terms.is_empty()).then_some(terms)
    );
    // A broken pool's line has what matters of it.
    let tried = diagnosis
        .candidates(pod)
        .into_iter()
        .filter(|it| reached_the_pools(waiting) && !it.is_broken());
    let is_about_spread = waiting
        .said
        .is_some_and(|it| it.message.mentions("topology"));
    let spreads = if is_about_spread {
        demands.spreads.join(", ")
    } else {
        String::new()
    };
    let pools = tried.filter_map(|it| {
        let pool = it.pool?;
        let requirements = pool.requirements.iter().filter(|it| it.key != NODE_POOL);
        // Karpenter leaves out the sizes that would pass a limit, and may not say so.
        let names_a_limit = waiting.said.is_some_and(|it| is_about_a_limit(&it.message));
        let is_tight = pool.lacks_room_for(1.0) || (names_a_limit && !pool.limits.is_empty());
        let room = is_tight.then(|| {
            let uses = pool.limits.iter().join(", ");
            format!("only sizes within its limits ({uses} used)")
        });
        let allowed = requirements.map(ToString::to_string).chain(room).join(", ");
        line(&format!("NodePool {} allows", it.name), allowed)
    });
    chain!(
        line("The pod asks for", asked.collect_vec().join(", ")),
        details.volumes.iter().cloned(),
        line("Its spread needs", spreads),
        pools
    )
    .collect()
}

/// A node's name, with its kind if that is known.
pub fn node(diagnosis: &Diagnosis, name: &str) -> String {
    clean(name) + &prefixed(" of ", kind_of_node(diagnosis, name))
}

fn kind_of_node(diagnosis: &Diagnosis, name: &str) -> Option<String> {
    let node = diagnosis.nodes.all().find(|node| node.name == name)?;
    let of_karpenter = node.pool.as_ref().map(|pool| format!("NodePool {pool}"));
    of_karpenter.or(node
        .agent_pool
        .as_ref()
        .map(|pool| format!("AKS pool {pool}")))
}

pub fn siblings(diagnosis: &Diagnosis, details: &Details) -> Comparison {
    let by_kind = details
        .sibling_nodes
        .iter()
        .map(String::as_str)
        .into_group_map_by(|name| kind_of_node(diagnosis, name));
    let line = |(kind, names): (Option<String>, Vec<&str>)| {
        format!("run on {}{}", a_few(names), prefixed(", of ", kind))
    };
    let mut lines = by_kind.into_iter().sorted().map(line).collect_vec();
    if lines.is_empty() {
        lines.push("are not running anywhere".to_owned());
    }
    Comparison {
        title: "Pods with the same labels".to_owned(),
        lines,
    }
}
