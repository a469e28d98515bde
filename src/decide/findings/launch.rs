//! Launches that fail: Azure makes no VM, or Karpenter asks for none.

use itertools::Itertools;

use super::image::untried_image;
use super::{Finding, Reason};
use crate::decide::Assessment;
use crate::decide::failed_claims::{Failed, Fault, current, names, unhealthy_pools};
use crate::decide::suspects::class_overdue_at;
use crate::model::LaunchError;
use crate::model::text::{a_few, prefixed, quoted};
use crate::model::time::relative;

const SHORTAGES_TOLERATED: usize = 2;
/// The VM was made, and its start-up script failed.
const SCRIPT_FAILED: &str = "VMExtensionProvisioning";

pub fn launch_failed(facts: &Assessment) -> Option<Finding> {
    // A class that is not ready stops all launches, so any other failure is older.
    unready_class(facts)
        .or_else(|| failed_claims(facts))
        .or_else(|| failed_pool(facts))
}

/// Every error that is on record, whether or not it makes a finding yet.
pub fn launch_errors<'a>(facts: &'a Assessment) -> impl Iterator<Item = &'a LaunchError> {
    let of_claims = current(facts, |fault| fault == Fault::Launch)
        .into_iter()
        .filter_map(|failed| failed.claim.launch_error());
    of_claims.chain(unhealthy_pools(facts).filter_map(|pool| pool.launch_error.as_ref()))
}

/// Launches fail for a reason that needs no other explanation.
pub fn has_plain_cause(facts: &Assessment) -> bool {
    let is_plain = |error: &LaunchError| {
        error.is_shortage() || lacks_a_right(error) || error.code.starts_with(SCRIPT_FAILED)
    };
    unready_class(facts).is_some() || launch_errors(facts).next().is_some_and(is_plain)
}

fn lacks_a_right(error: &LaunchError) -> bool {
    error.code.contains("Authorization")
}

fn unready_class(facts: &Assessment) -> Option<Finding> {
    let mut classes = facts.diagnostics.unready_classes.iter();
    let class = classes.find(|class| class_overdue_at(facts, class) <= facts.now)?;
    let message = format!(
        "NodePool {} makes no NodeClaim, because AKSNodeClass {} is not ready. {}",
        a_few(class.pools.iter().map(String::as_str)),
        class.name,
        class.message
    );
    let remedy = "This is not the token: no VM was asked for. Correct what the condition names. To see them all:";
    let describe = format!("describe aksnodeclass {}", quoted(&class.name));
    Some(
        Finding::new(Reason::LaunchFailed, message, remedy)
            .with_command(facts.settings.kubectl(&describe)),
    )
}

fn failed_claims(facts: &Assessment) -> Option<Finding> {
    let mut failed = current(facts, |fault| fault == Fault::Launch);
    failed.retain(|failed| !is_passing_shortage(facts, failed));
    let newest = &failed.first()?.claim;
    let error = newest.launch_error()?;
    let pools = failed
        .iter()
        .map(|failed| failed.claim.pool.as_str())
        .unique();
    let message = format!(
        "NodePool {} could not launch a VM for {}. The latest error is {error}",
        a_few(pools),
        names(&failed)
    );
    Some(with_remedy(facts, message, &newest.pool, error))
}

/// Karpenter answers a shortage by trying another size or zone, so one alone is no fault.
fn is_passing_shortage(facts: &Assessment, failed: &Failed) -> bool {
    let error = failed.claim.launch_error();
    error.is_some_and(LaunchError::is_shortage)
        && facts.memory.failed_claims.in_pool(&failed.claim.pool) <= SHORTAGES_TOLERATED
        && failed.last_seen - failed.claim.created < facts.settings.join_timeout
}

fn failed_pool(facts: &Assessment) -> Option<Finding> {
    let (pool, error) =
        unhealthy_pools(facts).find_map(|pool| Some((pool, pool.launch_error.as_ref()?)))?;
    let message = format!(
        "NodePool {} has had NodeRegistrationHealthy=False since {}. The error was {error}",
        pool.name,
        relative(pool.since, facts.now)
    );
    Some(with_remedy(facts, message, &pool.name, error))
}

fn with_remedy(facts: &Assessment, message: String, pool: &str, error: &LaunchError) -> Finding {
    let mut evidence = None;
    let advice = if error.code.starts_with(SCRIPT_FAILED) {
        // A deleted claim leaves no record of its image, but the next one has the same.
        let mut booting = facts.unregistered().filter(|claim| claim.pool == pool);
        match booting.find_map(|claim| untried_image(facts, claim)) {
            Some(image) => {
                evidence = Some(image.evidence);
                format!("The VM's start-up script failed. {}", image.remedy)
            }
            None => "The VM's start-up script failed; the exit code in the whole error says at which step.".to_owned(),
        }
    } else if error.is_shortage() {
        "This is not the token: Azure has no capacity or quota for these sizes. Allow more sizes or zones in the NodePool, or raise the quota.".to_owned()
    } else if lacks_a_right(error) {
        "This is not the token: the identity that creates the VMs lacks a right. Grant it the action that Azure names, on that scope.".to_owned()
    } else {
        "This is not the token: Azure did not make the VM.".to_owned()
    };
    let (place, command) = whole_error(facts, pool);
    let message = message + &prefixed("\n", evidence);
    Finding::new(Reason::LaunchFailed, message, format!("{advice} {place}")).with_command(command)
}

/// Where to read more. Under managed auto-provisioning there is no pod whose log could be read.
fn whole_error(facts: &Assessment, pool: &str) -> (&'static str, String) {
    let settings = facts.settings;
    if facts.karpenter_found() == Some(true) {
        let logs = settings.kubectl_here(&(settings.selecting("logs") + " --tail=100"));
        return ("Karpenter's log has the whole error:", logs);
    }
    let command = if facts.claims().any(|claim| claim.launch_error().is_some()) {
        let label = quoted(&format!("karpenter.sh/nodepool={pool}"));
        &format!("describe nodeclaims -l {label}")
    } else {
        "get events -n default --field-selector involvedObject.kind=NodeClaim"
    };
    (
        "To see all that Karpenter reports:",
        settings.kubectl(command),
    )
}
