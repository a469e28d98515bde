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
use super::diagnosis::{Cause, Diagnosis};
use super::pools::{Block, JudgedPool, State};
use super::verdict::stops_joins;
use crate::model::text::{a_few, at_most, prefixed};
use crate::model::{Effect, Finding, LogLine, Problem, Reason, Step, in_order};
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
        let weigh = |fault| (pool.name, weighed(diagnosis, pool, fault));
        faults(diagnosis, pool).into_iter().map(weigh)
    });
    let by_reason = of_pools.into_group_map_by(|(_, it)| it.reason);
    let of_pools = by_reason.into_values().filter_map(merged);
    in_order(chain(CHECKS.iter().filter_map(found), of_pools))
}

/// What is wrong with the pool, the gravest first. Each message follows its name.
pub fn faults(diagnosis: &Diagnosis, pool: &JudgedPool) -> Vec<Finding> {
    let limit = nodepool::at_its_limit(diagnosis, pool);
    let dead = match limit {
        // That finding names them.
        Some(_) => None,
        None => node::dead_nodes(diagnosis, pool),
    };
    let lesser = chain!(
        dead,
        node::stuck_pods(diagnosis, pool),
        node::drifting(pool)
    );
    let lesser = lesser.map(|it| it.found_as(Reason::NodePoolDegraded));
    chain!(limit, at_a_step(diagnosis, pool), lesser).collect()
}

/// Why it makes no claim, or why its claims fail.
pub fn at_a_step(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Finding> {
    let failures = || pool.failures.iter().copied();
    let step = match pool.state {
        State::Blocked(block) => return nodepool::blocked(diagnosis, pool, block),
        State::Failing(step) => step,
        // A few bad nodes.
        _ => failures().find(|it| it.exists && !it.is_shortage())?.step,
    };
    let failed = failures().filter(|it| it.step == step).collect_vec();
    match step {
        Step::Join => join::stuck(diagnosis, pool, &failed),
        Step::Node => node::unusable(diagnosis, &failed),
        _ => launch::failed(diagnosis, pool, &failed),
    }
}

/// A fault stays an error, and gains its evidence and who waits, only if it keeps a node from someone.
fn weighed(diagnosis: &Diagnosis, pool: &JudgedPool, mut fault: Finding) -> Finding {
    let who = |cause| who_waits(diagnosis, &diagnosis.waiting_for(cause));
    let is_error = fault.is_error();
    let message = &mut fault.problem.message;
    if fault.reason == Reason::NodePoolAtLimit {
        *message += &prefixed("\nWaiting for it: ", who(Cause::Full(pool.name)));
    } else if is_error && stops_joins(diagnosis, pool) {
        let behind = "\nUntil that NodeClaim is launched or gone, Karpenter makes no other. Waiting behind it: ";
        *message += &evidence(diagnosis, pool);
        *message += &prefixed("\nWaiting for it: ", who(Cause::Broken(pool.name)));
        *message += &prefixed(behind, who(Cause::HeldUp(pool.name)));
    } else {
        fault.reason = Reason::NodePoolDegraded;
        fault.problem.effect = Effect::None;
    }
    fault
}

/// What Karpenter's log says of the pool's fault, unless the claim says that itself.
pub fn logged<'a>(diagnosis: &'a Diagnosis, pool: &JudgedPool) -> Option<&'a LogLine> {
    let names = match pool.state {
        State::Blocked(Block::NoSize(_)) => {
            let shortages = pool.attempts.iter().filter(|it| it.is_shortage());
            shortages.map(|it| &*it.name).chain([pool.name]).collect()
        }
        State::Blocked(_) => pool.specs().map(|(_, name, _)| name).collect(),
        _ => pool.failures.iter().map(|it| &*it.name).collect_vec(),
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
