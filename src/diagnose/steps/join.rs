//! The fourth step: the VM's token joins it to the cluster.

use itertools::{Itertools, chain};

use super::words::{claims, delete, who_waits};
use crate::diagnose::attempts::{Attempt, Outcome};
use crate::diagnose::diagnosis::{Cause, Diagnosis};
use crate::diagnose::hints::{az_cluster, read_the_vm_s_logs};
use crate::diagnose::known_faults::faults_with;
use crate::diagnose::pools::JudgedPool;
use crate::model::text::prefixed;
use crate::model::time::brief;
use crate::model::{Finding, Holds, JoinStage, Problem, Reason, Step};

pub fn stuck(diagnosis: &Diagnosis, pool: &JudgedPool, failed: &[&Attempt]) -> Option<Finding> {
    let named = failed.iter().copied().filter(|it| !it.name.is_empty());
    let named = named.collect_vec();
    let (what, shown) = match named.first() {
        Some(newest) => {
            let patience = brief(newest.patience(diagnosis.settings));
            (
                format!("no node came within {patience} of launch."),
                named.clone(),
            )
        }
        // Only the pool's condition remembers them, so the next VM has to show how far they get.
        None => (
            format!(
                "its last VMs did not join, and it has had NodeRegistrationHealthy=False {}.",
                diagnosis.since(failed.first()?.began)
            ),
            Vec::from_iter(pool.under_way.filter(|it| it.step == Step::Join)),
        ),
    };
    let by_stage = shown
        .iter()
        .copied()
        .into_group_map_by(|it| how_far(it.stage));
    let stages = by_stage.iter().sorted_by_key(|(words, _)| **words);
    let stages = stages.map(|(words, alike)| format!("For {}, {words}.", claims(alike)));
    let token = about_the_token(diagnosis, !named.is_empty());
    let remark = shown.first().and_then(|it| it.remark.as_ref());
    let message = chain!([what], stages, [token]).join(" ") + &prefixed(" Karpenter says ", remark);
    let (remedy, command) = advice(diagnosis, shown.first().copied());
    let problem = Problem::new(message, remedy).with_command(command);
    Some(
        problem
            .stops("New nodes are failing to join.")
            .found_as(Reason::JoinsStuck),
    )
}

fn advice(diagnosis: &Diagnosis, claim: Option<&Attempt>) -> (String, String) {
    let settings = diagnosis.settings;
    let list = settings.kubectl("get nodeclaims");
    let Some(claim) = claim else {
        let remedy = "Look again while a NodeClaim is waiting, to see how far its VM gets:";
        return (remedy.to_owned(), list);
    };
    match claim.stage {
        JoinStage::CsrPending | JoinStage::CsrDenied => (
            "Check what approves and signs CSRs in this cluster. A denied CSR's conditions say who denied it, and why:".to_owned(),
            settings.kubectl("get csr"),
        ),
        JoinStage::Joined => (
            "Karpenter finds a Node by its provider id, which cloud-node-manager sets, so check that the Node has one:".to_owned(),
            settings.kubectl_on("describe node", &claim.node_name()),
        ),
        _ => {
            let vm = claim.provider_id.as_deref().filter(|_| claim.exists);
            (on_the_vm(diagnosis, claim), vm.and_then(read_the_vm_s_logs).unwrap_or(list))
        }
    }
}

fn how_far(stage: JoinStage) -> &'static str {
    match stage {
        JoinStage::Unknown => {
            "how far the VM got is not known without the right to list CSRs and Nodes"
        }
        JoinStage::NoCsr => "the VM has asked for no certificate",
        JoinStage::CsrPending => "the VM's request for a certificate (CSR) is pending",
        JoinStage::CsrDenied => "the VM's request for a certificate (CSR) was denied",
        JoinStage::Issued => {
            "the VM got its certificate, and either made no Node or it was deleted"
        }
        JoinStage::Joined => "the Node exists, but Karpenter has not registered it",
    }
}

/// A pool's condition may date from another token.
fn about_the_token(diagnosis: &Diagnosis, is_recent: bool) -> String {
    match diagnosis.holds() {
        Holds::Working(ids) if is_recent => format!(
            "It is not the token: Karpenter holds token {}, which works.",
            ids.join(" or ")
        ),
        Holds::Working(_) => "Karpenter now holds a token that works.".to_owned(),
        Holds::Nothing => "Karpenter's provision mode uses no token.".to_owned(),
        Holds::Dead | Holds::Unknown => {
            "joinkeeper cannot see which token Karpenter gave them.".to_owned()
        }
    }
}

/// Nothing in the cluster holds the VM up, so its own logs decide. What is known to break such a VM comes first.
fn on_the_vm(diagnosis: &Diagnosis, failed: &Attempt) -> String {
    let version = prefixed(" ", diagnosis.provider_version());
    let known_fault = diagnosis.kubernetes_version().and_then(|kubernetes| {
        let fault = faults_with(diagnosis, kubernetes).next()?;
        Some(format!("Upgrade Karpenter to {} or later. With Kubernetes {kubernetes}, Karpenter{version} {}.", fault.fixed_in, fault.what))
    });
    // Karpenter takes each new image by itself, and several have needed a newer provider.
    let mut joined = diagnosis
        .attempts
        .iter()
        .filter(|it| it.registered.is_some());
    let has_joined = joined.any(|it| it.image == failed.image);
    let untried_image = (!has_joined && !failed.image.is_empty()).then(|| {
        let then = if diagnosis.is_managed() {
            "name it in a support request".to_owned()
        } else {
            format!("it may be too new for Karpenter{version}, so upgrade Karpenter")
        };
        format!(
            "No node is known to have joined with image {}. If the start-up script failed, {then}.",
            failed.image
        )
    });
    let suspects = match failed.stage {
        JoinStage::Issued => vec!["The kubelet may refuse a flag or a label. Or the cloud controller deleted a Node that had no provider id, which leaves the Event DeletingNode.".to_owned()],
        _ => Vec::from_iter(known_fault.or(untried_image)),
    };
    let of_aks_s_token = diagnosis.is_managed().then(|| {
        format!(
            "If the kubelet got 401, `az aks update {}` makes AKS apply its token again.",
            az_cluster(diagnosis)
        )
    });
    let logs = "The kubelet's log and cluster-provision.log, on the VM, have the cause; a timeout points to its network. Read them before Karpenter deletes the VM:".to_owned();
    chain!(suspects, of_aks_s_token, [logs]).join(" ")
}

/// VMs that were given a token that is now dead.
pub fn doomed(diagnosis: &Diagnosis) -> Option<Problem> {
    let all = diagnosis.attempts.iter();
    let doomed = all.filter(|it| it.outcome == Outcome::Doomed).collect_vec();
    doomed.first()?;
    let nominated = doomed
        .iter()
        .flat_map(|it| diagnosis.waiting_for(Cause::BadClaim(&it.name)));
    let waiting = who_waits(diagnosis, &nominated.collect_vec());
    let message = format!(
        "Karpenter made {} while it held a token that is now dead. No VM with that token can join.{}",
        claims(&doomed),
        prefixed("\nWaiting for them: ", waiting)
    );
    let wait = "Karpenter deletes such a claim after 15 minutes.";
    // Without a look at the Nodes, a claim that seems unregistered may be a node at work.
    if doomed.iter().any(|it| it.stage == JoinStage::Unknown) {
        return Some(Problem::new(message, wait));
    }
    let remedy = format!("{wait} Once it holds a working token, you can save that wait:");
    let command = delete(diagnosis, "nodeclaim", doomed.iter().map(|it| &it.name));
    Some(Problem::new(message, remedy).with_command(command))
}
