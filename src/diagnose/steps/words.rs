//! Phrases that several findings share.

use itertools::Itertools;

use crate::diagnose::attempts::Attempt;
use crate::diagnose::input::{Input, Presence};
use crate::diagnose::workloads::Waiting;
use crate::model::PendingPod;
use crate::model::text::{a_few, clean, count, prefixed, quoted};

pub const LONGEST_QUOTE: usize = 400;
const MOST_IN_A_COMMAND: usize = 100;

/// Such as `3 pods of shop/web, for 5m`, with any resource that not every VM has.
pub fn who_waits(input: &Input, groups: &[&Waiting]) -> Option<String> {
    let since = groups.iter().map(|it| it.since).min()?;
    let pods = count(groups.iter().map(|it| it.pods.len()).sum(), "pod");
    let workloads = groups
        .iter()
        .map(|it| it.workload.to_string())
        .unique()
        .collect_vec();
    let demands = groups
        .iter()
        .filter_map(|it| it.pods.first()?.demands.as_ref());
    let special = demands
        .flat_map(|it| &it.requests)
        .find(|request| request.contains('/'));
    let special = prefixed(", asking for ", special.map(|request| clean(request)));
    Some(format!(
        "{pods} of {}{special}, {}.",
        a_few(workloads.iter().map(String::as_str)),
        input.since(since)
    ))
}

/// Such as `2 NodeClaims (a, b)`.
pub fn claims(attempts: &[&Attempt]) -> String {
    let names = attempts
        .iter()
        .map(|it| it.name.as_str())
        .filter(|name| !name.is_empty())
        .collect_vec();
    match names.len() {
        0 => "its last NodeClaims".to_owned(),
        number => format!("{} ({})", count(number, "NodeClaim"), a_few(names)),
    }
}

pub fn delete<'a>(input: &Input, kind: &str, names: impl Iterator<Item = &'a String>) -> String {
    let names = names
        .take(MOST_IN_A_COMMAND)
        .map(|name| quoted(name))
        .join(" ");
    input.settings.kubectl(&format!("delete {kind} {names}"))
}

pub fn why_pod(input: &Input, pod: &PendingPod) -> String {
    input
        .settings
        .why(&format!("pod/{} -n {}", pod.name, pod.workload.namespace))
}

/// The command that shows Karpenter's log, or where that is out of sight, this one.
pub fn log_or(input: &Input, otherwise: &str) -> String {
    let settings = input.settings;
    match input.karpenter() {
        Presence::Ready | Presence::Down => {
            settings.kubectl_here(&(settings.selecting("logs") + " --tail=100"))
        }
        Presence::Unseen | Presence::Unknown => settings.kubectl(otherwise),
    }
}
