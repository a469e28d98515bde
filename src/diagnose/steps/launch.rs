//! The third step: Azure makes the VM.

use super::words::{claims, log_or};
use crate::diagnose::attempts::Attempt;
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::hints::{az_cluster, for_a_launch, is_shortage, or_ask_support, region};
use crate::diagnose::pools::{JudgedPool, State};
use crate::model::{Finding, MIXED_BACKEND_POOL, Problem, Reason};

pub fn failed(diagnosis: &Diagnosis, pool: &JudgedPool, failed: &[&Attempt]) -> Option<Finding> {
    let error = failed.iter().find_map(|it| it.launch_error());
    let (said, remedy) = match error {
        Some(error) => (format!("The latest error is {error}"), for_a_launch(error)),
        None => (
            "Karpenter gives no error.".to_owned(),
            "Check that Karpenter is at work, and that one of its replicas holds the Lease.",
        ),
    };
    let size = pool.static_size().map_or(String::new(), |(has, wants)| {
        format!(" It is static, with {has} of {wants} nodes.")
    });
    let message = format!(
        "no VM could be launched for {}.{size} {said}",
        claims(failed)
    );
    let command = if error.is_some_and(is_shortage) {
        let region = region(diagnosis);
        format!("az vm list-usage --location {region} --output table")
    } else if failed.first()?.exists {
        log_or(diagnosis, "describe nodeclaims")
    } else {
        let events = "get events -n default --field-selector involvedObject.kind=NodeClaim";
        log_or(diagnosis, events)
    };
    let remedy = format!("{remedy}{}", or_ask_support(diagnosis));
    let problem = Problem::new(message, remedy).with_command(command);
    let headline = "New nodes are failing to join: their VMs cannot be launched.";
    Some(problem.stops(headline).found_as(Reason::LaunchFailed))
}

/// Karpenter skips such a backend pool once it has addresses, so many clusters work with one.
pub fn ip_based_backend_pool(diagnosis: &Diagnosis) -> Option<Problem> {
    let pools = || diagnosis.judged.iter();
    let failures = pools().flat_map(|pool| &pool.failures);
    let mut errors = failures.filter_map(|it| it.launch_error());
    let is_refused = errors.any(|error| error.reason == MIXED_BACKEND_POOL);
    let is_untried = pools().all(|pool| pool.state == State::Untried);
    let is_likely = is_untried && diagnosis.azure().is_some_and(|it| it.ip_based_backend_pool);
    if !is_refused && !is_likely {
        return None;
    }
    let message = "The load balancer's backend pool type is nodeIP. Azure may refuse to add Karpenter's VMs to such a pool.";
    let remedy = "If launches fail, change the type, which a cluster with several load balancers cannot do. Otherwise upgrade Karpenter, or ask AKS support. To change it:";
    let update = format!(
        "az aks update {} --load-balancer-backend-pool-type nodeIPConfiguration",
        az_cluster(diagnosis)
    );
    let problem = Problem::new(message, remedy).with_command(update);
    Some(problem.may_spoil_nodes())
}
