//! VMs that were given a token that is now dead.

use itertools::Itertools;

use super::{Finding, Reason};
use crate::decide::Assessment;
use crate::decide::failed_claims::{Failed, Fault, names};
use crate::model::JoinStage;
use crate::model::text::quoted;

const MOST_IN_A_COMMAND: usize = 100;

pub fn claims_doomed(facts: &Assessment) -> Option<Finding> {
    let failed = facts
        .memory
        .failed_claims
        .of(|fault| fault == Fault::Doomed);
    if failed.is_empty() {
        return None;
    }
    // Without a look at the Nodes, a claim that seems unregistered may be a node at work.
    let stages = &facts.diagnostics.stages;
    let deletable = |failed: &&&Failed| {
        failed.last_seen == facts.now && stages.get(&failed.claim.name) != Some(&JoinStage::Unknown)
    };
    let listed = failed.iter().filter(deletable).take(MOST_IN_A_COMMAND);
    let words = listed.map(|failed| quoted(&failed.claim.name)).join(" ");
    let message = format!(
        "Karpenter made {} while it held a token that is now dead. No VM with that token can join.",
        names(&failed)
    );
    let wait = "Karpenter deletes such a claim after 15 minutes.";
    if words.is_empty() {
        return Some(Finding::new(Reason::ClaimsDoomed, message, wait));
    }
    let remedy = format!("{wait} Once it holds a working token, you can save that wait:");
    let delete = facts.settings.kubectl(&format!("delete nodeclaim {words}"));
    Some(Finding::new(Reason::ClaimsDoomed, message, remedy).with_command(delete))
}
