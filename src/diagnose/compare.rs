//! What differs between what fails and what works, and what has changed since it last worked.
//!
//! No field is singled out, so a fault that nobody foresaw is plain from what is shown.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};
use serde::Serialize;

use super::attempts::Attempt;
use super::diagnosis::Diagnosis;
use super::pools::{Block, JudgedPool, State};
use crate::model::Edit;
use crate::model::text::{a_few, prefixed};
use crate::model::time::{DAY, Time, after};

/// A heading, and its lines.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub title: String,
    pub lines: Vec<String>,
}

/// The pool, with its latest bad claim, against the nearest pool that works. That may be itself, with a good claim.
pub fn differences(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Comparison> {
    // Every field of a class that does not exist would differ.
    if pool.state == State::Blocked(Block::ClassMissing) {
        return None;
    }
    let failed = pool.failures.iter().copied().find(|it| it.exists);
    let ours = traits(pool, failed);
    let against = |other: &JudgedPool| {
        let joined = other.last_success()?;
        let name = other.name;
        let when = diagnosis.when(joined.registered?);
        Some(Comparison {
            title: format!("Differs from {name}, whose last node joined {when}"),
            lines: unlike(&ours, &traits(other, failed.and(Some(joined)))),
        })
    };
    let pools = diagnosis.judged.iter();
    let working = pools.filter(|it| it.state == State::Working);
    let nearest = working.filter_map(against).min_by_key(|it| it.lines.len());
    nearest.filter(|it| !it.lines.is_empty())
}

/// What makes a VM what it is, by a name such as `AKSNodeClass imageFamily`.
type Traits<'a> = BTreeMap<String, &'a str>;

fn traits<'a>(pool: &JudgedPool<'a>, claim: Option<&'a Attempt>) -> Traits<'a> {
    let mut traits = Traits::new();
    for (kind, _, spec) in pool.specs() {
        for (path, value) in &spec.fields {
            // The class's fields say more than its name does.
            if !path.starts_with("nodeClassRef") {
                traits.insert(format!("{kind} {path}"), value);
            }
        }
    }
    for (name, value) in claim.into_iter().flat_map(vm_traits) {
        traits.insert(format!("VM {name}"), value);
    }
    traits
}

fn vm_traits(vm: &Attempt) -> [(&'static str, &str); 3] {
    [("image", &vm.image), ("size", &vm.size), ("zone", &vm.zone)]
}

fn unlike(ours: &Traits, theirs: &Traits) -> Vec<String> {
    let line = |field| match (ours.get(field), theirs.get(field)) {
        // Karpenter has not chosen it yet.
        (Some(&""), _) | (_, Some(&"")) => None,
        (ours, theirs) if ours == theirs => None,
        (ours, theirs) => {
            let ours = shown(ours);
            let theirs = shown(theirs);
            Some(format!("{field}: {ours}, against {theirs}"))
        }
    };
    let fields = chain(ours.keys(), theirs.keys()).sorted().dedup();
    fields.filter_map(line).collect()
}

/// The end of an Azure resource's id is what tells it from the next.
fn shown(value: Option<&&str>) -> String {
    match value {
        Some(id) if id.starts_with("/subscriptions/") => {
            format!(".../{}", id.split('/').tail(4).join("/"))
        }
        Some(value) => (*value).to_owned(),
        None => "none".to_owned(),
    }
}

/// What is new since the pool's last node that worked, or in the last day if none is known.
pub fn changes(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Comparison> {
    let Comparison { title, mut lines } = edits(diagnosis, pool);
    if let Some(last) = pool.last_success() {
        let newest = pool.live.iter().copied().find(|it| !it.image.is_empty());
        let good = pool
            .attempts
            .iter()
            .copied()
            .filter(|it| it.has_succeeded());
        let tried: BTreeSet<_> = good.flat_map(vm_traits).collect();
        let chosen = newest.into_iter().flat_map(vm_traits);
        for ((name, now), (_, then)) in chosen.zip(vm_traits(last)) {
            if !now.is_empty() && !then.is_empty() && !tried.contains(&(name, now)) {
                lines.push(format!("The {name}: {now}, and was {then}"));
            }
        }
        let kubelet = diagnosis.node(&last.node_name()).and_then(|it| it.kubelet);
        let versions = diagnosis.kubernetes_version().zip(kubelet);
        if let Some((now, then)) = versions.filter(|(now, then)| now > then) {
            lines.push(format!("Kubernetes: {now}, and was {then}"));
        }
        for deployment in diagnosis.deployments.all() {
            let version = prefixed(", now ", deployment.spec.version);
            let name = format!("Karpenter's Deployment{version}");
            lines.extend(edited(diagnosis, &name, &deployment.edits, last.began));
        }
    }
    (!lines.is_empty()).then_some(Comparison { title, lines })
}

/// Of those changes, who has written the pool or its class. It may have no lines.
pub fn edits(diagnosis: &Diagnosis, pool: &JudgedPool) -> Comparison {
    let last = pool.last_success();
    let title = match last.and_then(|it| it.registered) {
        Some(at) => format!(
            "Changed since a node of {} last joined, {}",
            pool.name,
            diagnosis.when(at)
        ),
        None => "Changed in the last day".to_owned(),
    };
    let lines = pool.specs().flat_map(|(kind, name, spec)| {
        // A copy or a restore of an object brings the writers of the original.
        let lately = after(diagnosis.now, -DAY).max(spec.created);
        let since = last.map_or(lately, |it| it.began);
        edited(diagnosis, &format!("{kind} {name}"), &spec.edits, since)
    });
    Comparison {
        title,
        lines: lines.collect(),
    }
}

/// `managedFields` has all that a writer owns, and not what it changed last.
fn edited(diagnosis: &Diagnosis, object: &str, edits: &[Edit], since: Time) -> Vec<String> {
    let line = |edit: &Edit| {
        let fields = match &edit.fields[..] {
            [only] => only.clone(),
            several => format!("one or more of {}", a_few(several)),
        };
        let when = diagnosis.when(edit.at);
        format!("{object}: {fields}, by {}, {when}", edit.by)
    };
    edits.iter().filter(|it| it.at > since).map(line).collect()
}
