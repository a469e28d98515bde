//! The commands that advice suggests. Each reaches the same cluster and Karpenter as this process does.

use crate::model::text::quoted;
use crate::model::{Location, Settings, Source};

impl Settings {
    pub fn kubectl(&self, arguments: &str) -> String {
        format!("kubectl{} {arguments}", self.kubectl_flags)
    }

    /// A `kubectl` command in Karpenter's namespace.
    pub fn kubectl_here(&self, arguments: &str) -> String {
        self.kubectl(&format!("-n {} {arguments}", self.namespace))
    }

    pub fn helm(&self, arguments: &str) -> String {
        format!(
            "helm{} {arguments}",
            self.kubectl_flags
                .replace(" --context ", " --kube-context ")
        )
    }

    /// The `status` command that judges as this process does.
    pub fn status(&self) -> String {
        let version = self
            .kubernetes_version
            .map(|version| format!(" --kubernetes-version {version}"))
            .unwrap_or_default();
        format!(
            "{} status{version}{}{}",
            self.program, self.kubectl_flags, self.joinkeeper_flags
        )
    }

    pub fn status_at(&self, karpenter: &Location) -> String {
        format!(
            "{} status{} {}",
            self.program,
            self.kubectl_flags,
            karpenter.flags()
        )
    }

    /// A `sync` with another target Secret. A flag that is given twice counts as last given.
    pub fn sync_into(&self, secret: &str, key: &str) -> String {
        format!(
            "{} --secret-name {} --secret-key {}",
            self.sync(),
            quoted(secret),
            quoted(key)
        )
    }

    /// The `sync` command that acts as this process would.
    pub fn sync(&self) -> String {
        self.sync_from(self.source_flag)
    }

    pub fn revoke(&self) -> String {
        format!(
            "{} rotate --revoke{}{}",
            self.program, self.kubectl_flags, self.joinkeeper_flags
        )
    }

    pub fn sync_from(&self, source: Option<Source>) -> String {
        let source = source
            .map(|source| format!(" --source {source}"))
            .unwrap_or_default();
        format!(
            "{} sync{source}{}{}",
            self.program, self.kubectl_flags, self.joinkeeper_flags
        )
    }
}
