//! What differs between what fails and what works, and what has changed since it last worked.
//!
//! No field is singled out, so a fault that nobody foresaw is plain from what is shown.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};
use serde::Serialize;

use super::attempts::Attempt;
use super::pools::{Block, JudgedPool, State};
use super::workloads::Diagnosis;
use crate::model::text::{a_few, prefixed};
use crate::model::time::{DAY, Time, after};
use crate::model::{Claim, Edit, Spec};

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
    let ours = traits(diagnosis, pool, failed);
    let against = |other: &JudgedPool| {
        let joined = other.last_success()?;
        let theirs = traits(diagnosis, other, failed.and(Some(joined)));
        let title = format!(
            "Differs from {}, whose last node joined {}",
            other.name,
            diagnosis.when(joined.registered_at()?)
        );
        Some(Comparison {
            title,
            lines: unlike(&ours, &theirs),
        })
    };
    let working = diagnosis
        .judged
        .iter()
        .filter(|it| it.state == State::Working);
    let nearest = working
        .filter_map(against)
        .min_by_key(|it| it.lines.len())?;
    (!nearest.lines.is_empty()).then_some(nearest)
}

/// What makes a VM what it is, by the object that says so and the field.
type Traits<'a> = BTreeMap<(&'static str, &'a str), &'a str>;

fn traits<'a>(
    diagnosis: &Diagnosis<'a>,
    pool: &JudgedPool<'a>,
    claim: Option<&'a Attempt>,
) -> Traits<'a> {
    let class = pool.pool.and_then(|it| diagnosis.class(&it.class));
    let specs = chain(
        class.map(|it| ("AKSNodeClass", &it.spec)),
        pool.pool.map(|it| ("NodePool", &it.spec)),
    );
    let of_specs = specs.flat_map(|(kind, spec)| {
        spec.fields
            .iter()
            .map(move |(path, value)| ((kind, path.as_str()), value))
    });
    let of_claim = claim.into_iter().flat_map(|it| vm_traits(it));
    let of_claim = of_claim.map(|(name, value)| (("VM", name), value));
    // The class's fields say more than its name does.
    let all = chain(of_specs, of_claim).filter(|((_, path), _)| !path.starts_with("nodeClassRef"));
    all.map(|(field, value)| (field, value.as_str())).collect()
}

fn vm_traits(claim: &Claim) -> [(&'static str, &String); 3] {
    [
        ("image", &claim.image),
        ("size", &claim.vm.size),
        ("zone", &claim.vm.zone),
    ]
}

fn unlike(ours: &Traits, theirs: &Traits) -> Vec<String> {
    let line = |field @ (kind, path): &(&str, &str)| match (ours.get(field), theirs.get(field)) {
        // Karpenter has not chosen it yet.
        (Some(&""), _) | (_, Some(&"")) => None,
        (ours, theirs) if ours == theirs => None,
        (ours, theirs) => Some(format!(
            "{kind} {path}: {}, against {}",
            shown(ours),
            shown(theirs)
        )),
    };
    chain(ours.keys(), theirs.keys())
        .sorted()
        .dedup()
        .filter_map(line)
        .collect()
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

/// Who has written the pool or its class since its last node that worked, or in the last day if none is known.
pub fn edits(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Comparison> {
    changed(diagnosis, pool, Vec::new())
}

/// Those edits, and what else is new since that node.
pub fn changes(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<Comparison> {
    let last = pool.last_success()?;
    let mut lines = Vec::new();
    let newest = pool.live.iter().find(|it| !it.image.is_empty());
    let good = pool.attempts.iter().filter(|it| it.has_succeeded());
    let tried: BTreeSet<_> = good.flat_map(|it| vm_traits(it)).collect();
    for ((name, now), (_, then)) in newest
        .iter()
        .flat_map(|it| vm_traits(it))
        .zip(vm_traits(last))
    {
        if !now.is_empty() && !then.is_empty() && !tried.contains(&(name, now)) {
            lines.push(format!("The {name}: {now}, and was {then}"));
        }
    }
    let node = pool.nodes.iter().find(|node| node.name == last.node_name());
    let versions = diagnosis
        .kubernetes_version()
        .zip(node.and_then(|node| node.kubelet));
    if let Some((now, then)) = versions.filter(|(now, then)| now > then) {
        lines.push(format!("Kubernetes: {now}, and was {then}"));
    }
    for deployment in diagnosis.deployments.all() {
        let version = prefixed(", now ", deployment.spec.version);
        let name = format!("Karpenter's Deployment{version}");
        lines.extend(edited(diagnosis, &name, &deployment.edits, last.began));
    }
    changed(diagnosis, pool, lines)
}

fn changed(diagnosis: &Diagnosis, pool: &JudgedPool, others: Vec<String>) -> Option<Comparison> {
    let last = pool.last_success();
    let title = match last.and_then(|it| it.registered_at()) {
        Some(at) => {
            let joined = diagnosis.when(at);
            format!(
                "Changed since a node of {} last joined, {joined}",
                pool.name
            )
        }
        None => "Changed in the last day".to_owned(),
    };
    // A copy or a restore of an object brings the writers of the original.
    let lately = |spec: &Spec| after(diagnosis.now, -DAY).max(spec.created);
    let since = |spec| last.map_or_else(|| lately(spec), |it| it.began);
    let pool = pool.pool?;
    let class = diagnosis.class(&pool.class);
    let specs = chain(
        class.map(|it| (format!("AKSNodeClass {}", it.name), &it.spec)),
        [(format!("NodePool {}", pool.name), &pool.spec)],
    );
    let of_specs =
        specs.flat_map(|(name, spec)| edited(diagnosis, &name, &spec.edits, since(spec)));
    let lines = of_specs.chain(others).collect_vec();
    (!lines.is_empty()).then_some(Comparison { title, lines })
}

/// `managedFields` has all that a writer owns, and not what it changed last.
fn edited(diagnosis: &Diagnosis, object: &str, edits: &[Edit], since: Time) -> Vec<String> {
    let line = |edit: &Edit| {
        let which = if edit.fields.len() > 1 {
            "one or more of "
        } else {
            ""
        };
        let fields = a_few(edit.fields.iter().map(String::as_str));
        let when = diagnosis.when(edit.at);
        format!("{object}: {which}{fields}, by {}, {when}", edit.by)
    };
    edits.iter().filter(|it| it.at > since).map(line).collect()
}
