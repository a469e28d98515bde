//! Whether a pool is ruled out for a pod.
//!
//! Only what is certain rules one out: a taint, or a label that it cannot give. Sizes, volumes and spreading are
//! Karpenter's to judge, so nothing here says that a pod fits.

use std::fmt;
use std::sync::LazyLock;

use itertools::{Itertools, chain};

use crate::model::{NODE_NAME, NodeClass, NodeRequirement, PendingPod, Pool, Taint};

const OS: &str = "kubernetes.io/os";
const ZONE: &str = "topology.kubernetes.io/zone";
const REGION: &str = "topology.kubernetes.io/region";
const ARCH: &str = "kubernetes.io/arch";
const SIZE: &str = "node.kubernetes.io/instance-type";

static LINUX: LazyLock<NodeRequirement> = LazyLock::new(|| NodeRequirement::equals(OS, "linux"));

/// Each pod is held against each pool, so this is put into words only to be shown, after "ruled out: ".
pub enum RuledOut<'a> {
    Static,
    Taint(&'a Taint),
    /// What each side says of one label.
    Label {
        offered: Vec<&'a NodeRequirement>,
        wanted: Vec<&'a NodeRequirement>,
    },
}

impl fmt::Display for RuledOut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (offered, wanted) = match self {
            Self::Static => return write!(f, "it is static, and makes no node for a pod"),
            Self::Taint(taint) => return write!(f, "the pod does not tolerate {taint}"),
            Self::Label { offered, wanted } => (offered, wanted),
        };
        let is_open = wanted.iter().all(|it| may_be_left_open(canonical(&it.key)));
        let is_by_name = wanted.iter().any(|it| it.key == NODE_NAME);
        let wanted = wanted.iter().join(" and ");
        match offered.iter().join(" and ").as_str() {
            "" if is_by_name => write!(f, "the pod asks for the node with {wanted}"),
            "" if is_open => write!(f, "the pod selects {wanted}, which no node can have"),
            "" => write!(f, "the pod selects {wanted}, and it gives no such label"),
            offered => write!(f, "it gives {offered}, and the pod selects {wanted}"),
        }
    }
}

pub fn ruled_out<'a>(
    pool: &'a Pool,
    class: Option<&NodeClass>,
    pod: &'a PendingPod,
) -> Option<RuledOut<'a>> {
    let placement = &pod.demands.as_ref()?.placement;
    if pool.replicas.is_some() {
        return Some(RuledOut::Static);
    }
    if let Some(taint) = pool.taints.iter().find(|taint| !placement.tolerates(taint)) {
        return Some(RuledOut::Taint(taint));
    }
    let family = class.and_then(|class| class.spec.fields.get("imageFamily"));
    let makes_linux = !family.is_some_and(|family| family.starts_with("Windows"));
    let offered = chain(&pool.requirements, makes_linux.then_some(&*LINUX)).collect_vec();
    let conflict_with = |term: &'a [NodeRequirement]| {
        let wanted = chain(&placement.node_selector, term).collect_vec();
        conflict(&offered, &wanted)
    };
    match &placement.affinity[..] {
        [] => conflict_with(&[]),
        // One term is enough.
        [_, others @ ..] if others.iter().any(|term| conflict_with(term).is_none()) => None,
        [first, ..] => conflict_with(first),
    }
}

/// The pod names one of the pool's taints in a toleration.
pub fn is_meant_for(pool: &Pool, pod: &PendingPod) -> bool {
    let mut tolerations = pod.demands.iter().flat_map(|it| &it.placement.tolerations);
    tolerations.any(|it| pool.taints.iter().any(|taint| taint.key == it.key))
}

/// The first label for which no value, nor its absence, suits both sides.
fn conflict<'a>(
    offered: &[&'a NodeRequirement],
    wanted: &[&'a NodeRequirement],
) -> Option<RuledOut<'a>> {
    let mut keys = wanted.iter().map(|it| canonical(&it.key)).unique();
    keys.find_map(|key| {
        let has_key = |it: &&NodeRequirement| canonical(&it.key) == key;
        let offered = offered.iter().copied().filter(has_key).collect_vec();
        let wanted = wanted.iter().copied().filter(has_key).collect_vec();
        (!can_agree(key, &offered, &wanted)).then_some(RuledOut::Label { offered, wanted })
    })
}

fn can_agree(key: &str, offered: &[&NodeRequirement], wanted: &[&NodeRequirement]) -> bool {
    let suits = |value: Option<&String>| chain(offered, wanted).all(|it| it.allows(value));
    let can_have_it = !offered.is_empty() || may_be_left_open(key);
    let named = chain(offered, wanted).flat_map(|it| &it.values);
    let mut values = chain(named.flat_map(|it| around(it)), ["any other".to_owned()]);
    suits(None) || (can_have_it && values.any(|it| suits(Some(&it))))
}

/// A value, and for a bound the numbers beside it.
fn around(value: &str) -> impl Iterator<Item = String> {
    let number = value.parse::<i64>().into_iter();
    let beside = number.flat_map(|it| [it.saturating_sub(1), it.saturating_add(1)]);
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
    [OS, ZONE, REGION, ARCH, SIZE].contains(&key)
        || key == "node.kubernetes.io/windows-build"
        || ["karpenter.sh", "karpenter.azure.com"].contains(&domain)
        || (domain == "kubernetes.azure.com" && key != "kubernetes.azure.com/agentpool")
}
