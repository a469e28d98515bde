//! The fifth step: the Node is usable, and stays so.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::words::{LONGEST_QUOTE, claims, delete, why_pod};
use crate::diagnose::attempts::Attempt;
use crate::diagnose::hints::for_a_node;
use crate::diagnose::pools::JudgedPool;
use crate::diagnose::workloads::Diagnosis;
use crate::model::text::{a_few, count, prefixed, quoted};
use crate::model::time::MINUTE;
use crate::model::{Hearsay, PendingPod, PodState, Problem};

pub fn unusable(diagnosis: &Diagnosis, failed: &[&Attempt]) -> Option<Problem> {
    let newest = failed.first()?;
    let (unusable, name) = (newest.unusable.as_ref()?, newest.node_name());
    let node = diagnosis.nodes.all().find(|node| node.name == name);
    let kubelet = node
        .and_then(|node| node.not_ready.as_ref())
        .map_or(Hearsay::default(), |it| it.message.clone());
    let words = if kubelet.is_empty() {
        Hearsay::new(&unusable.message, LONGEST_QUOTE)
    } else {
        kubelet.clone()
    };
    let message = format!(
        "for {}, a Node has joined and is billed, but takes no pods. {name} has been so {} ({}): {}",
        claims(failed),
        diagnosis.since(unusable.since),
        unusable.reason,
        words.quote(LONGEST_QUOTE)
    );
    let remedy = format!(
        "{} Karpenter waits for such a Node for ever. If no other is like it, delete NodeClaim {}.",
        for_a_node(diagnosis, unusable, &kubelet),
        newest.name
    );
    let describe = diagnosis
        .settings
        .kubectl(&format!("describe node {}", quoted(&name)));
    Some(Problem::new(message, remedy).with_command(describe))
}

/// Karpenter repairs no node by default.
pub fn dead_nodes(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Problem> {
    let dead = pool.dead_nodes(diagnosis);
    let (first, _) = dead.iter().min_by_key(|(node, _)| node.changed)?;
    let state = if first.not_ready.as_ref()?.is_silent {
        "silent"
    } else {
        "not ready"
    };
    let names = a_few(dead.iter().map(|(node, _)| node.name.as_str()).sorted());
    let message = format!(
        "{} ({names}), {state} {}.",
        count(dead.len(), "dead Node"),
        diagnosis.since(first.changed)
    );
    let claims = dead
        .iter()
        .filter_map(|(_, claim)| Some(&claim.as_ref()?.name))
        .sorted()
        .collect_vec();
    let (remedy, command) = if claims.is_empty() {
        (
            "No NodeClaim stands behind such a Node, so nothing will remove it. Check that its VM is gone, and delete it:",
            delete(
                diagnosis,
                "node",
                dead.iter().map(|(node, _)| &node.name).sorted(),
            ),
        )
    } else {
        (
            "Unless such a Node is about to come back, delete its claim. That deletes the VM, and Karpenter launches another if pods need it:",
            delete(diagnosis, "nodeclaim", claims.into_iter()),
        )
    };
    Some(Problem::new(message, remedy).with_command(command))
}

/// Pods that do not start on several of the pool's nodes, for one reason.
pub fn stuck_pods(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Problem> {
    let ready: BTreeSet<_> = pool
        .nodes
        .iter()
        .filter(|it| it.not_ready.is_none())
        .map(|it| &it.name)
        .collect();
    let stuck = |pod: &'_ PendingPod| match &pod.state {
        // An init container may run for as long as it likes.
        PodState::OnNode { node, reason }
            if !["", "PodInitializing"].contains(&reason.as_str()) =>
        {
            let is_overdue = diagnosis.now - pod.since >= diagnosis.settings.join_timeout;
            // A kubelet says these two in turn.
            let reason = reason.replace("ErrImagePull", "ImagePullBackOff");
            (is_overdue && ready.contains(node)).then(|| (reason, node.clone()))
        }
        _ => None,
    };
    let all = diagnosis
        .pods
        .all()
        .filter_map(|pod| stuck(pod).map(|(reason, node)| (reason, (node, pod))));
    let groups = all.into_group_map().into_iter().map(|(reason, pods)| {
        let nodes = pods.iter().map(|(node, _)| node).unique().count();
        (nodes, reason, pods)
    });
    let (nodes, reason, pods) = groups.max_by_key(|(nodes, reason, _)| (*nodes, reason.clone()))?;
    let workloads = pods
        .iter()
        .map(|(_, pod)| pod.workload.to_string())
        .sorted()
        .dedup()
        .collect_vec();
    let (_, oldest) = pods.iter().min_by_key(|(_, pod)| (pod.since, &pod.name))?;
    let quote = (!oldest.message.is_empty()).then(|| oldest.message.quote(LONGEST_QUOTE));
    let message = format!(
        "on {nodes} of its nodes, pods of {} do not start ({reason}).{}",
        a_few(workloads.iter().map(String::as_str)),
        prefixed("\n> Its status: ", quote)
    );
    let remedy =
        "See whether such pods run on other nodes. If they do, the fault is in these nodes.";
    (nodes > 1).then(|| Problem::new(message, remedy).with_command(why_pod(diagnosis, oldest)))
}

/// A change of the pool makes its old nodes drift. New ones that do are replaced without end.
pub fn drifting(pool: &JudgedPool) -> Option<Problem> {
    let at_once = |it: &&Attempt| {
        it.drift
            .as_ref()
            .zip(it.registered_at())
            .is_some_and(|(drift, at)| drift.since - at <= MINUTE)
    };
    let drifted = pool.live.iter().copied().filter(at_once).collect_vec();
    let reason = &drifted.get(1)?.drift.as_ref()?.reason;
    let message = format!(
        "{} drifted as soon as they joined ({reason}), so Karpenter replaces them.",
        claims(&drifted)
    );
    Some(Problem::new(
        message,
        "If that goes on, a disruption budget of 0 nodes for the reason Drifted stops it.",
    ))
}
