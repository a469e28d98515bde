//! The third step: Azure makes the VM.

use super::words::{claims, log_or};
use crate::diagnose::attempts::Attempt;
use crate::diagnose::hints::{az_cluster, for_a_launch, is_shortage, or_ask_support, region};
use crate::diagnose::pools::{JudgedPool, State};
use crate::diagnose::workloads::Diagnosis;
use crate::model::text::{count, prefixed};
use crate::model::{MIXED_BACKEND_POOL, Problem};

pub fn failed(diagnosis: &Diagnosis, pool: &JudgedPool, failed: &[&Attempt]) -> Option<Problem> {
    let usable = pool.usable_claims();
    let size = pool
        .pool
        .and_then(|it| it.replicas)
        .map(|wanted| format!("{usable} of {}.", count(wanted, "node")));
    let size = prefixed(" It is static, with ", size);
    let support = or_ask_support(diagnosis);
    let reports = if failed.first()?.exists {
        "describe nodeclaims"
    } else {
        "get events -n default --field-selector involvedObject.kind=NodeClaim"
    };
    let Some(error) = failed.iter().find_map(|it| it.launch_error()) else {
        let message = format!(
            "Karpenter has not launched {}, and gives no error.{size}",
            claims(failed)
        );
        let remedy = format!(
            "Check that Karpenter is at work, and that one of its replicas holds the Lease.{support}"
        );
        return Some(Problem::new(message, remedy).with_command(log_or(diagnosis, reports)));
    };
    let message = format!(
        "no VM could be launched for {}.{size} The latest error is {error}",
        claims(failed)
    );
    let command = if is_shortage(error) {
        format!(
            "az vm list-usage --location {} --output table",
            region(diagnosis)
        )
    } else {
        log_or(diagnosis, reports)
    };
    Some(Problem::new(message, format!("{}{support}", for_a_launch(error))).with_command(command))
}

/// Karpenter skips such a backend pool once it has addresses, so many clusters work with one.
pub fn ip_based_backend_pool(diagnosis: &Diagnosis) -> Option<Problem> {
    let mut failures = diagnosis.judged.iter().flat_map(|pool| &pool.failures);
    let is_refused = failures.any(|it| {
        it.launch_error()
            .is_some_and(|error| error.code == MIXED_BACKEND_POOL)
    });
    let is_untried = diagnosis
        .judged
        .iter()
        .all(|pool| pool.state == State::Untried);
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
    Some(
        Problem::new(message, remedy)
            .with_command(update)
            .may_spoil_nodes(),
    )
}
