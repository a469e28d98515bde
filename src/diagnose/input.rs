//! All that the diagnosis knows.

use crate::model::time::{Span, Time};
use crate::model::{
    ClusterFacts, Holds, KarpenterSpec, LogLine, Node, NodeClass, Objects, Pod, Report, Settings,
    Version,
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

    /// A cluster with no Karpenter needs no pool.
    pub fn has_karpenter(&self) -> bool {
        self.karpenter() != Presence::Unseen || self.is_managed()
    }

    /// Karpenter is out of sight, and has made no claim and given no pool a status, which takes it a second.
    pub fn shows_no_karpenter(&self) -> bool {
        self.karpenter() == Presence::Unseen
            && self.claims.is_whole()
            && self.claims.items.is_empty()
            && self.pools.is_whole()
            && !self.pools.all().any(|pool| pool.has_status)
    }

    /// Karpenter collects pods for up to ten seconds, and takes as long again to try another size or pool.
    pub fn moment(&self) -> Span {
        self.settings.join_timeout.min(Span::seconds(25))
    }

    /// A step that began then is overdue.
    pub fn is_long_ago(&self, time: Time) -> bool {
        self.now - time >= self.settings.join_timeout
    }

    pub fn holds(&self) -> &Holds {
        self.keeper.map_or(&Holds::Unknown, |report| &report.holds)
    }

    /// Whether a VM that was made at this time may have got a token that is dead.
    pub fn had_dead_token(&self, made: Time) -> bool {
        let period = self.keeper.and_then(|report| report.dead_token);
        period.is_some_and(|period| period.covers(made))
    }

    pub fn azure(&self) -> Option<&ClusterFacts> {
        self.keeper?.azure.as_ref()
    }

    /// The specs of the pods that Karpenter's Deployments would make, and then of those that exist.
    pub fn specs(&self) -> impl Iterator<Item = &KarpenterSpec> {
        let templates = self.deployments.all().map(|it| &it.spec);
        templates.chain(self.karpenter_pods.all().map(|pod| &pod.spec))
    }

    pub fn class(&self, name: &str) -> Option<&'a NodeClass> {
        self.objects.classes.all().find(|class| class.name == name)
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.all().find(|node| node.name == name)
    }

    /// The oldest of those that run, or would.
    pub fn provider_version(&self) -> Option<Version> {
        self.specs().filter_map(|spec| spec.version).min()
    }

    /// The version that new VMs get: by the `AKSNodeClass`es, or else the API server's.
    pub fn kubernetes_version(&self) -> Option<Version> {
        let of_classes = self.classes.all().filter_map(|it| it.kubernetes_version);
        of_classes.max().or(self.setup.server_version)
    }

    /// The newest error that is about one of these objects, or else that the provisioner logged about none.
    pub fn logged(&self, names: &[&str]) -> Option<&LogLine> {
        let is_recent = |line: &&LogLine| line.at.is_none_or(|at| self.now - at < MEMORY);
        let is_relevant = |line: &&LogLine| match &line.about {
            // Of a pool, the provisioner only repeats that it is not ready.
            Some(name) => names.contains(&name.as_str()) && line.controller != "provisioner",
            None => ["provisioner", ""].contains(&line.controller.as_str()),
        };
        let recent = self.log.iter().filter(is_recent);
        recent
            .filter(is_relevant)
            .max_by_key(|it| it.about.is_some())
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
