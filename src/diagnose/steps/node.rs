//! The fifth step: the Node is usable, and stays so.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::words::{claims, delete, quotation, why_pod};
use crate::diagnose::attempts::Attempt;
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::hints::for_a_node;
use crate::diagnose::pools::JudgedPool;
use crate::model::Hearsay;
use crate::model::text::{a_few, count};
use crate::model::time::MINUTE;
use crate::model::{Finding, Node, PendingPod, PodState, Problem, Reason};

pub fn unusable(diagnosis: &Diagnosis, failed: &[&Attempt]) -> Option<Finding> {
    let newest = failed.first()?;
    let remark = newest.remark.as_ref()?;
    let name = newest.node_name();
    let kubelet = diagnosis.node(&name).and_then(|it| it.not_ready.as_ref());
    let of_the_claim = Hearsay::new(&remark.message, remark.message.len());
    let message = format!(
        "for {}, a Node has joined and is billed, but takes no pods. {name} has been so {} ({}).{}",
        claims(failed),
        diagnosis.since(newest.step_began),
        remark.reason,
        quotation("Its condition", kubelet.or(Some(&of_the_claim)))
    );
    let remedy = format!(
        "{} Karpenter waits for such a Node for ever. If no other is like it, delete NodeClaim {}.",
        for_a_node(diagnosis, remark, kubelet),
        newest.name
    );
    let describe = diagnosis.settings.kubectl_on("describe node", &name);
    let problem = Problem::new(message, remedy).with_command(describe);
    Some(
        problem
            .stops("Nodes have joined, but are not usable.")
            .found_as(Reason::NodesNotReady),
    )
}

/// Nodes that have been ready, or have no claim, and have not been ready for a while. Karpenter repairs none by default.
pub fn dead_nodes(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Problem> {
    let present = pool.attempts.iter().filter(|it| it.exists || it.deleting);
    let claims: BTreeMap<_, _> = present.map(|it| (it.node_name(), it)).collect();
    let is_dead = |node: &&&Node| {
        let is_left = match claims.get(&node.name) {
            Some(claim) => claim.has_succeeded() && claim.exists,
            None => diagnosis.claims.is_whole(),
        };
        is_left && !node.deleting && node.not_ready.is_some() && diagnosis.is_long_ago(node.changed)
    };
    let dead = pool.nodes.iter().filter(is_dead);
    let since = diagnosis.since(dead.clone().map(|node| node.changed).min()?);
    let names = dead.map(|node| &node.name).sorted().collect_vec();
    let number = count(names.len(), "dead Node");
    let message = format!("{number} ({}), not ready {since}.", a_few(&names));
    let claimed = names
        .iter()
        .filter_map(|node| Some(&claims.get(*node)?.name));
    let (remedy, command) = match claimed.clone().next() {
        None => (
            "No NodeClaim stands behind such a Node, so nothing will remove it. Check that its VM is gone, and delete it:",
            delete(diagnosis, "node", names.iter().copied()),
        ),
        Some(_) => (
            "Unless such a Node is about to come back, delete its claim. That deletes the VM, and Karpenter launches another if pods need it:",
            delete(diagnosis, "nodeclaim", claimed),
        ),
    };
    Some(Problem::new(message, remedy).with_command(command))
}

/// Pods that do not start on several of the pool's nodes, for one reason.
pub fn stuck_pods(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Problem> {
    let ready = pool.nodes.iter().filter(|it| it.not_ready.is_none());
    let ready: BTreeSet<_> = ready.map(|it| &it.name).collect();
    let is_stuck = |pod: &&PendingPod| {
        matches!(&pod.state, PodState::OnNode(node) if ready.contains(node))
            && diagnosis.is_long_ago(pod.since)
            // An init container may run for as long as it likes.
            && !["", "PodInitializing"].contains(&pod.trouble.reason.as_str())
    };
    // A kubelet says these two in turn.
    let reason = |it: &&PendingPod| {
        it.trouble
            .reason
            .replace("ErrImagePull", "ImagePullBackOff")
    };
    let nodes = |pods: &[&PendingPod]| pods.iter().map(|pod| &pod.state).unique().count();
    let alike = diagnosis
        .pods
        .all()
        .filter(is_stuck)
        .into_group_map_by(reason);
    let (reason, pods) = alike.iter().max_by_key(|(why, pods)| (nodes(pods), *why))?;
    let oldest = pods.iter().min_by_key(|pod| (pod.since, &pod.name))?;
    let message = format!(
        "on {} of its nodes, pods of {} do not start ({reason}).{}",
        nodes(pods),
        a_few(pods.iter().map(|pod| &pod.workload).sorted().dedup()),
        quotation("Its status", Some(&oldest.trouble.message))
    );
    let remedy =
        "See whether such pods run on other nodes. If they do, the fault is in these nodes.";
    (nodes(pods) > 1)
        .then(|| Problem::new(message, remedy).with_command(why_pod(diagnosis, oldest)))
}

/// A change of the pool makes its old nodes drift. New ones that do are replaced without end.
pub fn drifting(pool: &JudgedPool) -> Option<Problem> {
    let at_once = |it: &&Attempt| {
        let times = it.drift.as_ref().zip(it.registered);
        times.is_some_and(|(drift, at)| drift.since - at <= MINUTE)
    };
    let drifted = pool.live.iter().copied().filter(at_once).collect_vec();
    let reason = &drifted.get(1)?.drift.as_ref()?.reason;
    let message = format!(
        "{} drifted as soon as they joined ({reason}), so Karpenter replaces them.",
        claims(&drifted)
    );
    let remedy = "If that goes on, a disruption budget of 0 nodes for the reason Drifted stops it.";
    Some(Problem::new(message, remedy))
}
