//! Whether a node would take a pod: the scheduler's rules for taints, selectors and node affinity.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::text::{clean, plain};

/// The key under which a node's name stands among its labels, as an affinity's `matchFields` names it.
pub const NODE_NAME: &str = "metadata.name";

pub const NODE_POOL: &str = "karpenter.sh/nodepool";

/// The Node that a Karpenter pod runs on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    pub ready: bool,
    pub cordoned: bool,
    pub deleting: bool,
    /// Those that keep a new pod away.
    pub taints: Vec<Taint>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

/// An empty key or effect stands for any, and so does a missing value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Toleration {
    pub key: String,
    pub value: Option<String>,
    pub effect: String,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && self
                .value
                .as_ref()
                .is_none_or(|value| *value == taint.value)
    }
}

/// What a pod asks of its node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub tolerations: Vec<Toleration>,
    pub node_selector: Vec<NodeRequirement>,
    /// The terms of its required node affinity. One of them must hold, unless there is none.
    pub affinity: Vec<Vec<NodeRequirement>>,
    /// The heaviest term of its preferred node affinity asks for a node that is not Karpenter's.
    pub prefers_no_pool: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRequirement {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
}

impl Placement {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|it| it.tolerates(taint))
    }

    /// Why the node would not take a new pod of this kind, as the end of "node a, which ...".
    pub fn refusal_by(&self, host: &Host) -> Option<String> {
        let is_met = |it: &NodeRequirement| it.allows(host.labels.get(&it.key));
        let holds = |term: &Vec<NodeRequirement>| !term.is_empty() && term.iter().all(is_met);
        if host.deleting {
            Some("is being deleted".to_owned())
        } else if host.cordoned {
            Some("is cordoned".to_owned())
        } else if !host.ready {
            Some("is not Ready".to_owned())
        } else if let Some(taint) = host.taints.iter().find(|taint| !self.tolerates(taint)) {
            Some(format!("has the taint {}:{}", taint.key, taint.effect))
        } else if !self.node_selector.iter().all(is_met) {
            Some("no longer matches the pod's nodeSelector".to_owned())
        } else if !self.affinity.is_empty() && !self.affinity.iter().any(holds) {
            Some("no longer matches the pod's required node affinity".to_owned())
        } else {
            None
        }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_str() {
            "" => write!(f, "{}:{}", self.key, self.effect),
            value => write!(f, "{}={value}:{}", self.key, self.effect),
        }
    }
}

impl fmt::Display for NodeRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            key,
            operator,
            values,
        } = self;
        let values: Vec<_> = values.iter().map(|value| plain(value)).collect();
        let text = match (operator.as_str(), &values[..]) {
            ("In", [only]) => format!("{key}={only}"),
            (_, []) => format!("{key} {operator}"),
            _ => format!("{key} {operator} [{}]", values.join(" ")),
        };
        f.write_str(&clean(&text))
    }
}

impl NodeRequirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self {
            key: key.to_owned(),
            operator: "In".to_owned(),
            values: vec![value.to_owned()],
        }
    }

    /// It asks for a node that is not Karpenter's, as Karpenter's own pods do.
    pub fn shuns_karpenter(&self) -> bool {
        self.key == NODE_POOL && self.operator == "DoesNotExist"
    }

    /// `value` is that of a node's label, if it has one with this key.
    pub fn allows(&self, value: Option<&String>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = || number(value).zip(number(self.values.first()));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            "Gte" => numbers().is_some_and(|(value, bound)| value >= bound),
            "Lte" => numbers().is_some_and(|(value, bound)| value <= bound),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_of_an_affinity_is_judged_as_the_scheduler_does() {
        let host = Host {
            ready: true,
            labels: [("size".into(), "4".into())].into(),
            ..Host::default()
        };
        for (key, operator, value, fits) in [
            ("size", "In", "4", true),
            ("size", "In", "5", false),
            ("size", "NotIn", "4", false),
            ("other", "NotIn", "4", true),
            ("size", "Exists", "", true),
            ("other", "Exists", "", false),
            ("size", "DoesNotExist", "", false),
            ("other", "DoesNotExist", "", true),
            ("size", "Gt", "3", true),
            ("size", "Gt", "4", false),
            ("size", "Lt", "5", true),
            ("other", "Lt", "5", false),
        ] {
            let term = vec![NodeRequirement {
                key: key.into(),
                operator: operator.into(),
                values: vec![value.into()],
            }];
            // An empty term matches no node.
            let placement = Placement {
                affinity: vec![Vec::new(), term],
                ..Placement::default()
            };
            assert_eq!(
                placement.refusal_by(&host).is_none(),
                fits,
                "{key} {operator} {value}"
            );
        }
    }
}
