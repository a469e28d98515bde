//! Where Karpenter and the operator are installed, and who changes them.

use crate::model::text::{prefixed, quoted};
use crate::model::time::Time;

/// The `--namespace` and `--selector` that lead to one Karpenter.
/// It is shown as the sentence with which a command says that it has had to look.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("Karpenter runs in namespace {namespace} as Deployment {deployment}, so this is as with {}.", self.flags())]
pub struct Location {
    pub namespace: String,
    pub deployment: String,
    pub selector: String,
}

impl Location {
    pub fn flags(&self) -> String {
        let unusual = (self.selector != USUAL_SELECTOR).then(|| quoted(&self.selector));
        format!("--namespace {}", self.namespace) + &prefixed(" --selector ", unusual)
    }
}

/// A pod in which `joinkeeper run` runs, or is meant to.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct OperatorPod {
    /// As `namespace/name`.
    pub name: String,
    pub version: Option<String>,
    pub ready: bool,
    /// Why it does not run, such as `ImagePullBackOff`.
    pub trouble: Option<String>,
    /// It is not the diagnosis alone.
    pub keeps: bool,
    /// It is in Karpenter's namespace, or the one that the keeper's report names. Any other may be a tenant's.
    #[serde(skip)]
    pub is_trusted: bool,
}

/// Who last wrote a part of an object's spec, by its `managedFields`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edit {
    pub by: String,
    pub at: Time,
    /// The fields that this writer owns. It has changed at least one.
    pub fields: Vec<String>,
}

/// The label that Karpenter's chart gives it, unless its name is overridden.
pub const USUAL_SELECTOR: &str = "app.kubernetes.io/name=karpenter";
pub const USUAL_NAMESPACE: &str = "kube-system";
