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
use crate::model::text::{a_few, count, prefixed};
use crate::model::{Finding, LogLine, Problem, Reason, Step, in_order};
pub use access::unchecked;
pub use karpenter::{down, never_seen};
pub use node::dead_nodes;
pub use nodepool::at_its_limit;
pub use waiting::of_waiting;
use words::{LONGEST_QUOTE, who_waits};

const MOST_SHOWN: usize = 3;

pub fn findings(diagnosis: &Diagnosis) -> Vec<Finding> {
    let general = [
        (
            Reason::KarpenterDown,
            karpenter::down(diagnosis).or_else(|| karpenter::never_seen(diagnosis)),
        ),
        (Reason::KarpenterTooOld, setup::too_old(diagnosis)),
        (
            Reason::KarpenterMisconfigured,
            setup::misconfigured(diagnosis),
        ),
        (Reason::NodePoolBlocked, nodepool::none_for_pods(diagnosis)),
        (
            Reason::IpBasedBackendPool,
            launch::ip_based_backend_pool(diagnosis),
        ),
        (
            Reason::EndpointMismatch,
            setup::endpoint_mismatch(diagnosis),
        ),
        (
            Reason::UnsupportedNetwork,
            setup::unsupported_network(diagnosis),
        ),
        (Reason::ClaimsDoomed, join::doomed(diagnosis)),
        (Reason::NodePoolDegraded, nodepool::none_to_use(diagnosis)),
        (Reason::PodsUnschedulable, waiting::unschedulable(diagnosis)),
        (Reason::ManagedNap, karpenter::managed(diagnosis)),
        (Reason::ApiUnavailable, access::api_unavailable(diagnosis)),
        (Reason::Forbidden, access::forbidden(diagnosis)),
    ];
    let general = general
        .into_iter()
        .filter_map(|(reason, problem)| Some(problem?.found_as(reason)));
    let by_reason = diagnosis
        .judged
        .iter()
        .flat_map(|pool| of_pool(diagnosis, pool))
        .into_group_map_by(|(_, it)| it.reason);
    in_order(chain(general, by_reason.into_values().filter_map(merged)))
}

/// What is wrong with the pool, by the step at which it fails. Its message follows the pool's name.
pub fn fault_of(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Finding> {
    let failures = &pool.failures;
    let step = match pool.state {
        State::Blocked(block) => {
            return Some(
                nodepool::blocked(diagnosis, pool, block)?.found_as(Reason::NodePoolBlocked),
            );
        }
        State::Failing(step) => step,
        // A few bad nodes.
        _ => {
            failures
                .iter()
                .find(|it| it.exists && !it.is_shortage())?
                .step
        }
    };
    let failed = failures
        .iter()
        .copied()
        .filter(|it| it.step == step)
        .collect_vec();
    Some(match step {
        Step::Join => join::stuck(diagnosis, pool, &failed)?.found_as(Reason::JoinsStuck),
        Step::Node => node::unusable(diagnosis, &failed)?.found_as(Reason::NodesNotReady),
        _ => launch::failed(diagnosis, pool, &failed)?.found_as(Reason::LaunchFailed),
    })
}

/// Each with the pool's name.
fn of_pool<'a>(diagnosis: &Diagnosis, pool: &JudgedPool<'a>) -> Vec<(&'a str, Finding)> {
    let degraded = |problem: Problem| problem.found_as(Reason::NodePoolDegraded);
    let waiting =
        |lead: &str, cause| prefixed(lead, who_waits(diagnosis, &diagnosis.waiting_for(cause)));
    let fault = fault_of(diagnosis, pool).map(|Finding { reason, mut problem }| {
        if !stops_joins(diagnosis, pool) {
            return degraded(problem);
        }
        problem.message += &evidence(diagnosis, pool);
        problem.message += &waiting("\nWaiting for it: ", Cause::Broken(pool.name));
        problem.message += &waiting("\nUntil that NodeClaim is launched or gone, Karpenter makes no other. Waiting behind it: ", Cause::HeldUp(pool.name));
        problem.stops(headline(reason)).found_as(reason)
    });
    let mut found = Vec::from_iter(fault);
    if diagnosis.waiting_for(Cause::Full(pool.name)).is_empty() {
        found.extend(node::dead_nodes(diagnosis, pool).map(degraded));
    } else {
        let mut problem = nodepool::at_its_limit(diagnosis, pool);
        problem.message += &waiting("\nWaiting for it: ", Cause::Full(pool.name));
        found.push(
            problem
                .stops(headline(Reason::NodePoolAtLimit))
                .found_as(Reason::NodePoolAtLimit),
        );
    }
    found.extend(chain(node::stuck_pods(diagnosis, pool), node::drifting(pool)).map(degraded));
    found
        .into_iter()
        .map(|finding| (pool.name, finding))
        .collect()
}

fn headline(reason: Reason) -> &'static str {
    match reason {
        Reason::NodePoolBlocked => {
            "New nodes cannot join: Karpenter has no usable NodePool for them."
        }
        Reason::NodePoolAtLimit => {
            "New nodes cannot join: pods wait for a NodePool that is at its limit."
        }
        Reason::LaunchFailed => "New nodes are failing to join: their VMs cannot be launched.",
        Reason::NodesNotReady => "Nodes have joined, but are not usable.",
        _ => "New nodes are failing to join.",
    }
}

/// What Karpenter's log says of the pool's fault, unless the claim says that itself.
pub fn logged<'a>(diagnosis: &Diagnosis<'a>, pool: &JudgedPool) -> Option<&'a LogLine> {
    let names = match (pool.state, pool.pool) {
        (State::Blocked(Block::NoSize(_)), _) => {
            let shortages = pool.attempts.iter().filter(|it| it.is_shortage());
            shortages
                .map(|it| it.name.as_str())
                .chain([pool.name])
                .collect()
        }
        (State::Blocked(_), Some(spec)) => vec![spec.class.as_str(), &spec.name],
        _ => pool.failures.iter().map(|it| it.name.as_str()).collect(),
    };
    let line = diagnosis.logged(&names)?;
    let mut errors = pool.failures.iter().filter_map(|it| it.launch_error());
    (!errors.any(|error| line.text.mentions(&error.to_string()))).then_some(line)
}

/// A line each of what `why` shows in full.
fn evidence(diagnosis: &Diagnosis, pool: &JudgedPool) -> String {
    let quote = logged(diagnosis, pool).map(|line| line.text.quote(LONGEST_QUOTE));
    let comparison = changes(diagnosis, pool).or_else(|| differences(diagnosis, pool));
    let comparison =
        comparison.map(|it| format!("{}: {}.", it.title, it.lines.iter().take(2).join("; ")));
    prefixed("\n> Karpenter's log: ", quote) + &prefixed("\n", comparison)
}

/// Says each thing once, with the pools that it is true of, and gives the fix for the first.
fn merged(all: Vec<(&str, Finding)>) -> Option<Finding> {
    let messages = all.iter().map(|(_, it)| &it.message).unique().collect_vec();
    let line = |message: &&String| {
        let pools = all
            .iter()
            .filter(|(_, it)| it.message == **message)
            .map(|(name, _)| *name)
            .collect_vec();
        let noun = if pools.len() == 1 {
            "NodePool"
        } else {
            "NodePools"
        };
        format!("{noun} {}: {message}", a_few(pools))
    };
    let mut lines = messages.iter().take(MOST_SHOWN).map(line).collect_vec();
    if messages.len() > MOST_SHOWN {
        lines.push(format!(
            "And {}.",
            count(messages.len() - MOST_SHOWN, "other fault")
        ));
    }
    let (_, mut first) = all.into_iter().next()?;
    first.problem.message = lines.join("\n");
    Some(first)
}
