//! All that the diagnosis knows.

use crate::model::time::{Span, Time};
use crate::model::{
    ClusterFacts, Holds, KarpenterSpec, LogLine, NodeClass, Objects, Pod, Pool, Readiness, Report,
    Settings, Version,
};

/// How long a failure is remembered once its claim is gone: twice Karpenter's cycle of deleting and retrying.
pub const MEMORY: Span = Span::minutes(30);

#[derive(Clone, Copy, derive_more::Deref)]
pub struct Input<'a> {
    #[deref(forward)]
    pub objects: &'a Objects,
    /// `None` if there is no report to believe.
    pub keeper: Option<&'a Report>,
    pub settings: &'a Settings,
    pub now: Time,
}

/// What is seen of Karpenter where the settings say that it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Ready,
    /// It is installed, and no pod of it is ready.
    Down,
    /// AKS runs it out of sight, or it is elsewhere or nowhere.
    Unseen,
    /// That could not be read.
    Unknown,
}

impl<'a> Input<'a> {
    pub fn karpenter(&self) -> Presence {
        if self.karpenter_pods.all().any(Pod::is_serving) {
            Presence::Ready
        } else if !self.karpenter_pods.is_whole() || !self.deployments.is_whole() {
            Presence::Unknown
        } else if self.specs().next().is_some() {
            Presence::Down
        } else {
            Presence::Unseen
        }
    }

    /// Managed node auto-provisioning: Azure says so, or Karpenter's objects are there and nothing else of it is.
    pub fn is_managed(&self) -> bool {
        let has_objects = !self.pools.items.is_empty() || !self.claims.items.is_empty();
        let seems_so = has_objects && !self.keeper.is_some_and(|it| it.self_hosted);
        let by_azure = self.azure().and_then(|it| it.auto_provisioning);
        self.karpenter() == Presence::Unseen && by_azure.unwrap_or(seems_so)
    }

    /// Karpenter is out of sight, and has made no claim and given no pool a status, which takes it a second.
    pub fn shows_no_karpenter(&self) -> bool {
        let is_untouched = |pool: &Pool| pool.readiness == Readiness::NoStatus;
        self.karpenter() == Presence::Unseen
            && self.claims.is_whole()
            && self.claims.items.is_empty()
            && self.pools.is_whole()
            && self.pools.all().all(is_untouched)
    }

    /// Karpenter collects pods for up to ten seconds, and takes as long again to try another size or pool.
    pub fn moment(&self) -> Span {
        self.settings.join_timeout.min(Span::seconds(25))
    }

    pub fn holds(&self) -> &'a Holds {
        self.keeper.map_or(&Holds::Unknown, |report| &report.holds)
    }

    /// Whether a VM that was made at this time may have got a token that is dead.
    pub fn had_dead_token(&self, made: Time) -> bool {
        let period = self.keeper.and_then(|report| report.dead_token);
        period.is_some_and(|period| period.covers(made))
    }

    pub fn azure(&self) -> Option<&'a ClusterFacts> {
        self.keeper?.azure.as_ref()
    }

    /// The specs of the pods that Karpenter's Deployments would make, and then of those that exist.
    pub fn specs(&self) -> impl Iterator<Item = &'a KarpenterSpec> + use<'a> {
        let templates = self.objects.deployments.all().map(|it| &it.spec);
        templates.chain(self.objects.karpenter_pods.all().map(|pod| &pod.spec))
    }

    pub fn class(&self, name: &str) -> Option<&'a NodeClass> {
        self.objects.classes.all().find(|class| class.name == name)
    }

    /// The oldest of those that run, or would.
    pub fn provider_version(&self) -> Option<Version> {
        self.specs().filter_map(|spec| spec.version).min()
    }

    /// The version that new VMs get: by the `AKSNodeClass`es, or else the API server's.
    pub fn kubernetes_version(&self) -> Option<Version> {
        let of_classes = self
            .classes
            .all()
            .filter_map(|class| class.kubernetes_version);
        of_classes.max().or(self.setup.server_version)
    }

    /// The newest error that is about one of these objects, or else that the provisioner logged about none.
    pub fn logged(&self, names: &[&str]) -> Option<&'a LogLine> {
        let is_recent = |line: &&LogLine| line.at.is_none_or(|at| self.now - at < MEMORY);
        // Of a pool, the provisioner only repeats that it is not ready.
        let is_about = |line: &&LogLine| {
            line.about
                .as_deref()
                .is_some_and(|name| names.contains(&name))
                && line.controller != "provisioner"
        };
        let is_general = |line: &&LogLine| {
            line.about.is_none() && ["provisioner", ""].contains(&line.controller.as_str())
        };
        let mut recent = self.objects.log.iter().filter(is_recent);
        recent
            .clone()
            .rfind(is_about)
            .or_else(|| recent.rfind(is_general))
    }

    /// Such as `9m ago`.
    pub fn when(&self, time: Time) -> String {
        self.settings.when(time, self.now)
    }

    /// Such as `for 9m`.
    pub fn since(&self, time: Time) -> String {
        self.settings.since(time, self.now)
    }
}
