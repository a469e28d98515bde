//! Can new nodes join? Unknown is not broken, and not healthy either.

use serde::Serialize;

use super::diagnosis::{Cause, Diagnosis};
use super::input::Presence;
use super::known_faults::NEWEST_KNOWN;
use super::pools::{JudgedPool, State};
use crate::model::time::{DAY, Time, within};
use crate::model::{Effect, Finding, Health, Holds, Version};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Answer {
    Yes,
    No,
    #[default]
    Unknown,
}

/// Whether the pool's fault keeps a node from someone. That makes its finding an error, and the answer no.
///
/// It is enough that a pod waits for it, that it has a claim with no node, or that no other pool is left.
pub fn stops_joins(diagnosis: &Diagnosis, pool: &JudgedPool) -> bool {
    let is_needed = diagnosis.is_waited_for(Cause::Broken(pool.name)) || pool.is_asked_for_a_node();
    let pools = diagnosis.judged.iter();
    let mut in_use = pools.filter(|it| it.state != State::Parked);
    let all_are_broken = diagnosis.pools.is_whole() && in_use.all(|it| it.is_broken_now(diagnosis));
    pool.is_broken() && (is_needed || all_are_broken)
}

/// The answer, and the sentence that gives it. `findings` are the keeper's too.
pub fn verdict(diagnosis: &Diagnosis, findings: &[Finding]) -> (Answer, String) {
    for finding in findings {
        if let Effect::Stops(why) = &finding.effect {
            return (Answer::No, why.clone());
        }
    }
    if diagnosis.karpenter() == Presence::Down {
        return (
            Answer::No,
            "New nodes cannot join yet: no Karpenter pod is ready.".to_owned(),
        );
    }
    match assurance(diagnosis, findings) {
        Ok(ground) => (Answer::Yes, format!("New nodes can join: {ground}")),
        Err(doubt) => (Answer::Unknown, doubt),
    }
}

/// What a yes rests on, or the first doubt.
fn assurance(diagnosis: &Diagnosis, findings: &[Finding]) -> Result<String, String> {
    if let Some(doubt) = doubt(diagnosis, findings) {
        return Err(doubt.to_owned());
    }
    let ground = match diagnosis.holds() {
        Holds::Working(_) if diagnosis.karpenter() == Presence::Ready => {
            "Karpenter holds a token that works"
        }
        Holds::Nothing => "no fault was found, and Karpenter's provision mode needs no token",
        _ if diagnosis.is_managed() => {
            let unseen = "AKS runs this Karpenter, so whether its token works cannot be seen.";
            &format!(
                "a node joined {}, and AKS seems to run this Karpenter, since no pod of it is in sight",
                diagnosis.when(recent_join(diagnosis).ok_or(unseen)?)
            )
        }
        _ => {
            let why =
                "No fault was found, but no running Karpenter is known to hold a working token.";
            return Err(why.to_owned());
        }
    };
    let outlook = after_an_upgrade(diagnosis)?;
    Ok(format!("{ground}.{outlook}"))
}

fn doubt<'f>(diagnosis: &Diagnosis, findings: &'f [Finding]) -> Option<&'f str> {
    let of_a_finding = findings.iter().find_map(|it| match &it.effect {
        Effect::Doubts(why) => Some(why.as_str()),
        _ => None,
    });
    if Health::of(findings) == Health::CouldNotCheck {
        Some("Could not check whether new nodes can join.")
    } else if of_a_finding.is_some() {
        of_a_finding
    } else if !diagnosis.suffice() {
        Some("No fault was found, but NodePools, pods or Events could not be checked.")
    } else if diagnosis.some_pool_is(State::Working) || !diagnosis.has_karpenter() {
        None
    } else if !diagnosis.some_pool_is(State::Untried) {
        Some("No NodePool is known to be able to make a node.")
    } else if diagnosis.waiting.iter().any(|it| it.cause.is_refusal()) {
        Some("Pods are refused, and no NodePool is known to have ever made a node.")
    } else {
        None
    }
}

/// Where AKS keeps the token out of sight, a join within a day is evidence enough.
pub fn recent_join(diagnosis: &Diagnosis) -> Option<Time> {
    let joins = diagnosis.attempts.iter().filter_map(|it| it.registered);
    joins.max().filter(|&at| within(DAY, at, diagnosis.now))
}

/// For `--kubernetes-version`: a sentence to add, or why nothing can be said. A known fault is a finding.
fn after_an_upgrade(diagnosis: &Diagnosis) -> Result<String, String> {
    let Some(planned) = diagnosis.settings.kubernetes_version else {
        return Ok(String::new());
    };
    if Version::minor(planned.major, planned.minor) > NEWEST_KNOWN {
        return Err(format!(
            "No fault was found, but Kubernetes {planned} is newer than any that this joinkeeper knows of ({NEWEST_KNOWN})."
        ));
    }
    match diagnosis.provider_version() {
        Some(provider) => Ok(format!(
            " Karpenter {provider} is not known to be too old for Kubernetes {planned}."
        )),
        None => Err(format!(
            "No fault was found, but Karpenter's version is not known, so nor is whether it suits Kubernetes {planned}."
        )),
    }
}
