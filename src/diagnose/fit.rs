//! Whether a pool is ruled out for a pod.
//!
//! Only what is certain rules one out: a taint, or a label that it cannot give. Sizes, volumes and spreading are
//! Karpenter's to judge, so nothing here says that a pod fits.

use itertools::{Itertools, chain};

use super::input::Input;
use crate::model::{NodeRequirement, PendingPod, Pool};

const OS: &str = "kubernetes.io/os";
const ZONE: &str = "topology.kubernetes.io/zone";
const REGION: &str = "topology.kubernetes.io/region";
const ARCH: &str = "kubernetes.io/arch";
const SIZE: &str = "node.kubernetes.io/instance-type";

/// Why, as the end of "ruled out: ".
pub fn ruled_out(input: &Input, pool: &Pool, pod: &PendingPod) -> Option<String> {
    let placement = &pod.demands.as_ref()?.placement;
    if pool.replicas.is_some() {
        return Some("it is static, and makes no node for a pod".to_owned());
    }
    let is_tolerated = |taint| placement.tolerations.iter().any(|it| it.tolerates(taint));
    if let Some(taint) = pool.taints.iter().find(|taint| !is_tolerated(taint)) {
        return Some(format!("the pod does not tolerate {taint}"));
    }
    let family = input
        .class(&pool.class)
        .and_then(|class| class.spec.fields.get("imageFamily"));
    let makes_linux = !family.is_some_and(|family| family.starts_with("Windows"));
    let linux = makes_linux.then(|| NodeRequirement::equals(OS, "linux"));
    let offered = chain(&pool.requirements, &linux).collect_vec();
    let selector = placement
        .node_selector
        .iter()
        .map(|(key, value)| NodeRequirement::equals(key, value));
    let selector = selector.collect_vec();
    let conflict_with =
        |term: &[NodeRequirement]| conflict(&offered, &chain(&selector, term).collect_vec());
    match &placement.affinity[..] {
        [] => conflict_with(&[]),
        // One term is enough.
        terms => terms
            .iter()
            .map(|term| conflict_with(term))
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .next(),
    }
}

/// The pod names one of the pool's taints in a toleration.
pub fn is_meant_for(pool: &Pool, pod: &PendingPod) -> bool {
    let mut tolerations = pod.demands.iter().flat_map(|it| &it.placement.tolerations);
    tolerations.any(|it| pool.taints.iter().any(|taint| taint.key == it.key))
}

/// The first label for which no value, nor its absence, suits both sides.
fn conflict(offered: &[&NodeRequirement], wanted: &[&NodeRequirement]) -> Option<String> {
    wanted
        .iter()
        .map(|it| canonical(&it.key))
        .unique()
        .find_map(|key| {
            let [offered, wanted] = [offered, wanted].map(|all| {
                all.iter()
                    .filter(|it| canonical(&it.key) == key)
                    .collect_vec()
            });
            let suits =
                |value: Option<&String>| chain(&offered, &wanted).all(|it| it.allows(value));
            let can_have_it = !offered.is_empty() || may_be_left_open(key);
            let mut values = chain(&offered, &wanted)
                .flat_map(|it| &it.values)
                .flat_map(|value| around(value));
            if suits(None)
                || (can_have_it
                    && (suits(Some(&"any other".to_owned())) || values.any(|it| suits(Some(&it)))))
            {
                return None;
            }
            let wanted = wanted.iter().join(" and ");
            Some(match offered.iter().join(" and ").as_str() {
                "" if can_have_it => format!("the pod selects {wanted}, which no node can have"),
                "" => format!("the pod selects {wanted}, and it gives no such label"),
                offered => format!("it gives {offered}, and the pod selects {wanted}"),
            })
        })
}

/// A value, and for a bound the numbers beside it.
fn around(value: &str) -> impl Iterator<Item = String> {
    let beside = value
        .parse::<i64>()
        .into_iter()
        .flat_map(|it| [it.saturating_sub(1), it.saturating_add(1)]);
    chain([value.to_owned()], beside.map(|number| number.to_string()))
}

fn canonical(key: &str) -> &str {
    match key {
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/instance-type" => SIZE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        "failure-domain.beta.kubernetes.io/zone" | "topology.disk.csi.azure.com/zone" => ZONE,
        key => key,
    }
}

/// Karpenter gives a node these whether or not its pool names them. Its own domains gain labels with each release.
fn may_be_left_open(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    [
        OS,
        ZONE,
        REGION,
        ARCH,
        SIZE,
        "node.kubernetes.io/windows-build",
    ]
    .contains(&key)
        || ["karpenter.sh", "karpenter.azure.com"].contains(&domain)
        || (domain == "kubernetes.azure.com" && key != "kubernetes.azure.com/agentpool")
}
