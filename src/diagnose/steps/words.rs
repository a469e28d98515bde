//! Phrases that several findings share.

use itertools::Itertools;

use crate::diagnose::attempts::Attempt;
use crate::diagnose::diagnosis::Waiting;
use crate::diagnose::input::{Input, Presence};
use crate::model::text::{a_few, clean, count, prefixed, quoted};
use crate::model::{Hearsay, PendingPod};

pub const LONGEST_QUOTE: usize = 400;
const MOST_IN_A_COMMAND: usize = 100;

/// Such as `3 pods of shop/web, for 5m`, with any resource that not every VM has.
pub fn who_waits(input: &Input, groups: &[&Waiting]) -> Option<String> {
    let since = input.since(groups.iter().map(|it| it.since).min()?);
    let pods = count(groups.iter().map(|it| it.pods.len()).sum(), "pod");
    let workloads = a_few(groups.iter().map(|it| it.workload).unique());
    let demands = groups.iter().flat_map(|it| &it.pod.demands);
    let special = demands
        .flat_map(|it| &it.requests)
        .find(|it| it.contains('/'));
    let special = prefixed(", asking for ", special.map(|request| clean(request)));
    Some(format!("{pods} of {workloads}{special}, {since}."))
}

/// Such as `2 NodeClaims (a, b)`.
pub fn claims(attempts: &[&Attempt]) -> String {
    let names = attempts.iter().map(|it| &it.name);
    match &names.filter(|name| !name.is_empty()).collect_vec()[..] {
        [] => "its last NodeClaims".to_owned(),
        names => format!("{} ({})", count(names.len(), "NodeClaim"), a_few(names)),
    }
}

/// A line to add to a message, or nothing if nothing was said.
pub fn quotation(by: &str, words: Option<&Hearsay>) -> String {
    let words = words.filter(|it| !it.is_empty());
    prefixed(
        &format!("\n> {by}: "),
        words.map(|it| it.quote(LONGEST_QUOTE)),
    )
}

pub fn delete<'a>(input: &Input, kind: &str, names: impl Iterator<Item = &'a String>) -> String {
    let names = names.take(MOST_IN_A_COMMAND).map(|it| quoted(it)).join(" ");
    input.settings.kubectl(&format!("delete {kind} {names}"))
}

pub fn why_pod(input: &Input, pod: &PendingPod) -> String {
    let subject = format!("pod/{} -n {}", pod.name, pod.workload.namespace);
    input.settings.why(&subject)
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
