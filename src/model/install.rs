//! Where a Karpenter is installed, and by what.

use crate::model::text::{prefixed, quoted};

/// The `--namespace` and `--selector` that lead to one Karpenter.
/// It is shown as the sentence with which a command says that it has had to look.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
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

/// What made Karpenter's Deployment, and so where its settings are changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Installer {
    Helm(Release),
    /// Flux or Argo CD, which would undo a change by hand. This names the object that has the values.
    GitOps(String),
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub chart_version: String,
}

/// The label that Karpenter's chart gives it, unless its name is overridden.
pub const USUAL_SELECTOR: &str = "app.kubernetes.io/name=karpenter";
pub const USUAL_NAMESPACE: &str = "kube-system";
