//! Where a Karpenter is installed, and by what.

use std::fmt;

use crate::model::USUAL_SELECTOR;
use crate::model::text::quoted;

/// The `--namespace` and `--selector` that lead to one Karpenter.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub namespace: String,
    pub deployment: String,
    pub selector: String,
}

impl Location {
    pub fn flags(&self) -> String {
        match self.selector.as_str() {
            USUAL_SELECTOR => format!("--namespace {}", self.namespace),
            selector => format!(
                "--namespace {} --selector {}",
                self.namespace,
                quoted(selector)
            ),
        }
    }
}

/// The sentence with which a command says that it has had to look.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Karpenter runs in namespace {} as Deployment {}, so this is as with {}.",
            self.namespace,
            self.deployment,
            self.flags()
        )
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
