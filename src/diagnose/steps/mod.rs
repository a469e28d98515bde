//! The findings, a file for each step. A pool's fault is an error if it stops joins, and else `NodePoolDegraded`.

mod access;
mod join;
mod karpenter;
mod launch;
mod node;
mod nodepool;
mod setup;
mod waiting;
mod words;

use itertools::{Itertools, chain};

use super::compare::{changes, differences};
use super::pools::{Block, JudgedPool, State};
use super::verdict::stops_joins;
use super::workloads::{Cause, Diagnosis};
use crate::model::text::{a_few, at_most, prefixed};
use crate::model::{Finding, LogLine, Problem, Reason, Step, in_order};
pub use access::unchecked;
pub use karpenter::{down, never_seen};
pub use node::dead_nodes;
pub use waiting::advice;
use words::{quotation, who_waits};

/// Of the different faults in one finding.
const MOST_SHOWN: usize = 2;

type Check = fn(&Diagnosis) -> Option<Problem>;

/// What is about no one pool.
const CHECKS: [(Reason, Check); 14] = [
    (Reason::KarpenterDown, |input| karpenter::down(input)),
    (Reason::KarpenterDown, karpenter::never_seen),
    (Reason::KarpenterTooOld, setup::too_old),
    (Reason::KarpenterMisconfigured, setup::misconfigured),
    (Reason::NodePoolBlocked, nodepool::none_for_pods),
    (Reason::IpBasedBackendPool, launch::ip_based_backend_pool),
    (Reason::EndpointMismatch, setup::endpoint_mismatch),
    (Reason::UnsupportedNetwork, setup::unsupported_network),
    (Reason::ClaimsDoomed, join::doomed),
    (Reason::NodePoolDegraded, nodepool::none_to_use),
    (Reason::PodsUnschedulable, waiting::unschedulable),
    (Reason::ManagedNap, karpenter::managed),
    (Reason::ApiUnavailable, access::api_unavailable),
    (Reason::Forbidden, access::forbidden),
];

pub fn findings(diagnosis: &Diagnosis) -> Vec<Finding> {
    let found = |&(reason, check): &(Reason, Check)| Some(check(diagnosis)?.found_as(reason));
    let of_pools = diagnosis.judged.iter().flat_map(|pool| {
        let weigh = move |fault| Some((pool.name, weighed(diagnosis, pool, fault)?));
        faults(diagnosis, pool).into_iter().filter_map(weigh)
    });
    let by_reason = of_pools.into_group_map_by(|(_, it)| it.reason);
    let of_pools = by_reason.into_values().filter_map(merged);
    in_order(chain(CHECKS.iter().filter_map(found), of_pools))
}

/// What is wrong with the pool, the gravest first, whether or not anything needs it. Each message follows its name.
pub fn faults(diagnosis: &Diagnosis, pool: &JudgedPool) -> Vec<Finding> {
    let limit = nodepool::at_its_limit(diagnosis, pool);
    let limit = limit.map(|it| it.found_as(Reason::NodePoolAtLimit));
    // Where pods wait for the limit, that finding names them.
    let is_waited_for = !diagnosis.waiting_for(Cause::Full(pool.name)).is_empty();
    let dead = node::dead_nodes(diagnosis, pool).filter(|_| !is_waited_for);
    let lesser = chain!(
        dead,
        node::stuck_pods(diagnosis, pool),
        node::drifting(pool)
    );
    let lesser = lesser.map(|it| it.found_as(Reason::NodePoolDegraded));
    let mut faults = chain!(at_a_step(diagnosis, pool), limit, lesser).collect_vec();
    // A limit that pods wait for is graver than a few bad nodes.
    faults.sort_by_key(|it| is_waited_for && it.reason != Reason::NodePoolAtLimit);
    faults
}

fn at_a_step(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Finding> {
    let failures = || pool.failures.iter().copied();
    let step = match pool.state {
        State::Blocked(block) => {
            let problem = nodepool::blocked(diagnosis, pool, block)?;
            return Some(problem.found_as(Reason::NodePoolBlocked));
        }
        State::Failing(step) => step,
        // A few bad nodes.
        _ => failures().find(|it| it.exists && !it.is_shortage())?.step,
    };
    let failed = failures().filter(|it| it.step == step).collect_vec();
    Some(match step {
        Step::Join => join::stuck(diagnosis, pool, &failed)?.found_as(Reason::JoinsStuck),
        Step::Node => node::unusable(diagnosis, &failed)?.found_as(Reason::NodesNotReady),
        _ => launch::failed(diagnosis, pool, &failed)?.found_as(Reason::LaunchFailed),
    })
}

/// An error, with the evidence and who waits, if the fault keeps a node from someone. A limit is otherwise no fault.
fn weighed(diagnosis: &Diagnosis, pool: &JudgedPool, mut fault: Finding) -> Option<Finding> {
    let who = |cause| who_waits(diagnosis, &diagnosis.waiting_for(cause));
    let message = &mut fault.problem.message;
    if fault.reason == Reason::NodePoolAtLimit {
        let waiting = who(Cause::Full(pool.name))?;
        *message = format!("{message}\nWaiting for it: {waiting}");
    } else if fault.reason != Reason::NodePoolDegraded && stops_joins(diagnosis, pool) {
        let behind = "\nUntil that NodeClaim is launched or gone, Karpenter makes no other. Waiting behind it: ";
        *message += &evidence(diagnosis, pool);
        *message += &prefixed("\nWaiting for it: ", who(Cause::Broken(pool.name)));
        *message += &prefixed(behind, who(Cause::HeldUp(pool.name)));
    } else {
        return Some(fault.problem.found_as(Reason::NodePoolDegraded));
    }
    let headline = match fault.reason {
        Reason::NodePoolBlocked => {
            "New nodes cannot join: Karpenter has no usable NodePool for them."
        }
        Reason::NodePoolAtLimit => {
            "New nodes cannot join: pods wait for a NodePool that is at its limit."
        }
        Reason::LaunchFailed => "New nodes are failing to join: their VMs cannot be launched.",
        Reason::NodesNotReady => "Nodes have joined, but are not usable.",
        _ => "New nodes are failing to join.",
    };
    Some(fault.problem.stops(headline).found_as(fault.reason))
}

/// What Karpenter's log says of the pool's fault, unless the claim says that itself.
pub fn logged<'a>(diagnosis: &Diagnosis<'a>, pool: &JudgedPool) -> Option<&'a LogLine> {
    let names: Vec<&str> = match pool.state {
        State::Blocked(Block::NoSize(_)) => {
            let shortages = pool.attempts.iter().filter(|it| it.is_shortage());
            shortages.map(|it| &*it.name).chain([pool.name]).collect()
        }
        State::Blocked(_) => pool.specs().map(|(_, name, _)| name).collect(),
        _ => pool.failures.iter().map(|it| it.name.as_str()).collect(),
    };
    let line = diagnosis.logged(&names)?;
    let mut errors = pool.failures.iter().filter_map(|it| it.launch_error());
    (!errors.any(|error| line.text.mentions(&error.to_string()))).then_some(line)
}

/// A line each of what `why` shows in full.
fn evidence(diagnosis: &Diagnosis, pool: &JudgedPool) -> String {
    let since_a_join = changes(diagnosis, pool).filter(|_| pool.last_success().is_some());
    let comparison = since_a_join.or_else(|| differences(diagnosis, pool));
    let line =
        comparison.map(|it| format!("{}: {}.", it.title, it.lines.iter().take(2).join("; ")));
    let log = logged(diagnosis, pool).map(|line| &line.text);
    quotation("Karpenter's log", log) + &prefixed("\n", line)
}

/// Says each thing once, with the pools that it is true of, and gives the fix for the first.
fn merged(all: Vec<(&str, Finding)>) -> Option<Finding> {
    let lines = all.iter().map(|(_, it)| &it.message).unique().map(|text| {
        let alike = all.iter().filter(|(_, it)| it.message == *text);
        match &alike.map(|(name, _)| name).collect_vec()[..] {
            [only] => format!("NodePool {only}: {text}"),
            several => format!("NodePools {}: {text}", a_few(several)),
        }
    });
    let message = at_most(MOST_SHOWN, lines, " faults.").join("\n");
    let (_, mut first) = all.into_iter().next()?;
    first.problem.message = message;
    Some(first)
}
