//! The commands that advice suggests. Each reaches the same cluster and Karpenter as this process does.

use crate::model::text::{prefixed, quoted};
use crate::model::{Settings, Source};

impl Settings {
    pub fn kubectl(&self, arguments: &str) -> String {
        format!("kubectl{} {arguments}", self.kubectl_flags)
    }

    /// Such as `kubectl describe node 'a'`.
    pub fn kubectl_on(&self, verb_and_kind: &str, name: &str) -> String {
        self.kubectl(&format!("{verb_and_kind} {}", quoted(name)))
    }

    /// A `kubectl` command in Karpenter's namespace.
    pub fn kubectl_here(&self, arguments: &str) -> String {
        self.kubectl(&format!("-n {} {arguments}", self.namespace))
    }

    /// The arguments for `kubectl_here`, narrowed to Karpenter's objects.
    pub fn selecting(&self, arguments: &str) -> String {
        format!("{arguments} -l {}", quoted(&self.selector))
    }

    /// A command from the operator's report, so that it reaches the cluster that this process does.
    pub fn readdressed(&self, command: &str) -> String {
        match command.split_once(' ') {
            Some(("kubectl", arguments)) => self.kubectl(arguments),
            Some(("joinkeeper", arguments)) => {
                format!("{} {arguments}{}", self.program, self.kubectl_flags)
            }
            _ => command.to_owned(),
        }
    }

    /// `subject` is such as `deploy/web -n shop`.
    pub fn why(&self, subject: &str) -> String {
        format!("{} why {subject}{}", self.program, self.kubectl_flags)
    }

    /// The `status` command that judges as this process does.
    pub fn status(&self) -> String {
        let version = prefixed(" --kubernetes-version ", self.kubernetes_version);
        self.joinkeeper(&format!("status{version}"))
    }

    /// The `sync` command that acts as this process would.
    pub fn sync(&self) -> String {
        self.sync_from(self.source_flag)
    }

    pub fn revoke(&self) -> String {
        self.joinkeeper("rotate --revoke")
    }

    pub fn sync_from(&self, source: Option<Source>) -> String {
        self.joinkeeper(&format!("sync{}", prefixed(" --source ", source)))
    }

    fn joinkeeper(&self, arguments: &str) -> String {
        let cluster = &self.kubectl_flags;
        let karpenter = &self.joinkeeper_flags;
        format!("{} {arguments}{cluster}{karpenter}", self.program)
    }
}
