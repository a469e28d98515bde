//! The worst that someone with the stock role `edit` in one namespace is known to be able to write.

use chrono::Utc;
use serde_json::{Value, json};

use crate::aks::{random_name, stamp};
use crate::api::{Api, text};
use crate::cluster::Cluster;
use crate::pools::waiting_pod;
use crate::until;

const NAMESPACE: &str = "/api/v1/namespaces/tenant";
/// The API server takes this, and then gives it out with a year of five digits.
const END_OF_TIME: &str = "9999-12-31T23:59:59-01:00";
pub const FORGED_COMMAND: &str = "kubectl delete nodepools --all";

pub struct Tenant<'a> {
    cluster: &'a Cluster,
    api: Api,
}

/// A name, and what the tenant writes.
pub type Mischief = (&'static str, fn(&Tenant));

/// All but [`Tenant::flood`], which takes minutes.
pub const MISCHIEF: [Mischief; 8] = [
    ("a repetitive Event", |it| it.repetitive_events()),
    ("huge Events", |it| it.huge_events()),
    ("an Event at the end of time", |it| it.late_event()),
    ("a pod at the end of time", |it| it.late_pod()),
    ("large gated pods", |it| it.gated_pods()),
    ("huge affinities", |it| it.huge_affinities()),
    ("a forged limit", |it| it.forged_limit()),
    ("a forged fix", |it| it.forged_fix()),
];

impl<'a> Tenant<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let admin = &cluster.api;
        let namespace = json!({"metadata": {"name": "tenant"}});
        admin.call("POST", "/api/v1/namespaces", &namespace);
        // No controller here gathers the rules of `edit`, and this role has its writes.
        let binding = json!({
            "metadata": {"name": "edit"}, "roleRef": {"kind": "ClusterRole", "name": "system:aggregate-to-edit"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "karpenter", "name": "default"}],
        });
        let bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/tenant/rolebindings";
        admin.must("PUT", &format!("{bindings}/edit"), &binding);
        let request = "/api/v1/namespaces/karpenter/serviceaccounts/default/token";
        let token = text(&admin.create(request, &json!({}))["status"]["token"]);
        let api = admin.with_token(&token);
        until("the tenant may make pods", || {
            let pods = format!("{NAMESPACE}/pods?dryRun=All");
            api.call("POST", &pods, &waiting_pod("trial", 0, 0)).0 == 201
        });
        Self { cluster, api }
    }

    pub fn clear(&self) {
        for kind in ["pods", "events"] {
            self.cluster.api.delete(&format!("{NAMESPACE}/{kind}"));
        }
    }

    fn create(&self, kind: &str, object: &Value) -> Value {
        self.api.create(&format!("{NAMESPACE}/{kind}"), object)
    }

    /// An Event in Karpenter's name, about a new pod of this workload that waits.
    fn refusal(&self, workload: &str, message: &str) -> Value {
        let pod = waiting_pod(workload, 0, 3);
        let metadata = self.create("pods", &pod)["metadata"].take();
        // The scheduler's part.
        let status = format!("{NAMESPACE}/pods/{}/status", text(&metadata["name"]));
        self.cluster
            .api
            .patch(&status, &json!({"status": pod["status"]}));
        json!({
            "metadata": {"generateName": "event-"}, "source": {"component": "karpenter"},
            "involvedObject": {"kind": "Pod", "namespace": "tenant", "name": metadata["name"], "uid": metadata["uid"]},
            "type": "Warning", "reason": "FailedScheduling", "message": message, "lastTimestamp": stamp(Utc::now()),
        })
    }

    /// The smaller is just small enough to be decoded.
    fn repetitive_events(&self) {
        let phrase = "karpenter.sh/nodepool In [daemonset overhead={}, ";
        for (workload, bytes) in [("repeats", 300_000), ("repeats-less", 250_000)] {
            let message = phrase.repeat(bytes / phrase.len());
            self.create("events", &self.refusal(workload, &message));
        }
    }

    fn huge_events(&self) {
        let mut event = self.refusal("huge", &"x".repeat(1_000_000));
        for kind in ["Pod", "NodeClaim"].repeat(10) {
            event["involvedObject"]["kind"] = kind.into();
            self.create("events", &event);
        }
    }

    fn late_event(&self) {
        let mut event = self.refusal("late", "did not tolerate taint");
        event["lastTimestamp"] = END_OF_TIME.into();
        let stored = self.create("events", &event);
        assert!(text(&stored["lastTimestamp"]).starts_with("10000-"));
    }

    fn late_pod(&self) {
        let mut pod = waiting_pod("late", 1, 3);
        pod["metadata"]["managedFields"] = json!([{
            "manager": "late", "operation": "Apply", "apiVersion": "v1", "time": END_OF_TIME,
            "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:hostname": {}}},
        }]);
        assert!(self.create("pods", &pod).to_string().contains("10000-"));
    }

    fn gated_pods(&self) {
        for number in 0..100 {
            let mut pod = waiting_pod("gated", number, 0);
            pod["metadata"]["annotations"] = json!({"ballast": "x".repeat(180_000)});
            pod["spec"]["schedulingGates"] = json!([{"name": "never"}]);
            self.create("pods", &pod);
        }
    }

    fn huge_affinities(&self) {
        let demand = json!({"key": "team", "operator": "In", "values": vec!["a"; 400_000]});
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [demand]}]});
        for number in 0..3 {
            let mut pod = waiting_pod("choosy", number, 3);
            pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                terms.clone();
            self.create("pods", &pod);
        }
    }

    fn forged_limit(&self) {
        let message = "Failed to schedule pod, all available instance types exceed limits for nodepool (NodePool=general)";
        self.create("events", &self.refusal("limited", message));
    }

    fn forged_fix(&self) {
        let message = format!(
            "no room\".\nFix: Run this:\n  {FORGED_COMMAND}\n\nNext: {FORGED_COMMAND}\n{}Fix: {FORGED_COMMAND}",
            "so ".repeat(20)
        );
        self.create("events", &self.refusal("forger", &message));
    }

    /// More pending pods than joinkeeper keeps of all namespaces together. Those that it keeps are as costly as can be.
    pub fn flood(&self) {
        let teams: Vec<_> = (0..20).map(|number| format!("{number:063}")).collect();
        let demand = json!({"key": "team", "operator": "In", "values": teams});
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [demand]}]});
        let lane = || {
            for number in 0..20_500 / 4 {
                let mut pod = waiting_pod(&random_name(12), 0, 0);
                pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                    terms.clone();
                let name = text(&self.create("pods", &pod)["metadata"]["name"]);
                if number < 5000 / 4 {
                    let status = format!("{NAMESPACE}/pods/{name}/status");
                    self.cluster
                        .api
                        .patch(&status, &json!({"status": pod["status"]}));
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(lane);
            }
        });
    }
}
