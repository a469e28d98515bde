//! Objects in the shapes that Karpenter for Azure 1.14, the scheduler and the kubelet give them. Ages are in minutes.

use std::cell::Cell;

use chrono::{DateTime, TimeDelta, Utc};
use harness::aks::{NODES, stamp};
use harness::api::text;
use harness::karpenter::{CLAIMS, CLASSES, POOLS, provider_id};
use serde_json::{Value, json};

use super::Stage;

pub const PODS: &str = "/api/v1/namespaces/shop/pods";
pub const EVENTS: &str = "/api/v1/namespaces/shop/events";
pub const HOUR: i64 = 60;
pub const DAY: i64 = 24 * HOUR;

const GALLERY: &str = "/CommunityGalleries/AKSUbuntu/images/2404gen2containerd/versions";
const NO_ROOM: &str = "0/2 nodes are available: 2 Insufficient cpu. no new claims to deallocate, preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling.";

thread_local! {
    /// One moment for a whole cluster, so that equal ages are equal times and what is listed keeps its order.
    static NOW: Cell<DateTime<Utc>> = Cell::new(Utc::now());
}

pub(super) fn count_ages_from_now() {
    NOW.set(Utc::now());
}

/// A little more than that, since joinkeeper goes by the API server's clock, which it knows only to a second.
pub fn ago(minutes: i64) -> String {
    stamp(NOW.get() - TimeDelta::minutes(minutes) - TimeDelta::seconds(3))
}

/// An error as Azure's SDK prints it.
pub fn azure_error(code: &str, sentence: &str) -> String {
    let url = format!(
        "https://arm.test{}",
        provider_id("aks-vm").trim_start_matches("azure://")
    );
    let dashes = "-".repeat(80);
    format!(
        "PUT {url}\n{dashes}\nRESPONSE 403: 403 Forbidden\nERROR CODE: {code}\n{dashes}\n\
         {{\n  \"error\": {{\n    \"code\": \"{code}\",\n    \"message\": \"{sentence}\"\n  }}\n}}\n{dashes}\n"
    )
}

/// Karpenter's refusal of a pod for which the pool `general` has no size.
pub fn no_size(lead: &str, requirement: &str, cpu: u32) -> String {
    format!(
        "{lead}, requirements=karpenter.azure.com/aksnodeclass In [default], {requirement}karpenter.sh/capacity-type In [on-demand], \
         karpenter.sh/initialized In [true], karpenter.sh/nodepool In [general], karpenter.sh/registered In [true], \
         resources={{\"cpu\":\"{cpu}\",\"pods\":\"1\"}}"
    )
}

#[derive(Clone)]
pub struct Object(pub Value);

impl Object {
    /// `path` is the names of nested fields, with spaces between them.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path
            .split(' ')
            .fold(&mut self.0, |inner, name| &mut inner[name]) = value.into();
        self
    }

    /// `state` is such as `Ready=False`.
    pub fn condition(mut self, state: &str, reason: &str, message: &str, age: i64) -> Self {
        let (kind, status) = state.split_once('=').unwrap();
        let mut all = self.0["status"]["conditions"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        all.retain(|it| it["type"] != kind);
        all.push(json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": ago(age)}));
        self.0["status"]["conditions"] = all.into();
        self
    }

    fn holds(self, kinds: &[&str], age: i64) -> Self {
        kinds.iter().fold(self, |it, kind| {
            it.condition(&format!("{kind}=True"), kind, "", age)
        })
    }

    fn name(&self) -> String {
        text(&self.0["metadata"]["name"])
    }

    // Pools.

    pub fn of_class(self, class: &str) -> Self {
        self.with("spec template spec nodeClassRef name", class)
    }

    pub fn for_team(self, team: &str) -> Self {
        self.with("spec template metadata labels team", team)
    }

    pub fn tainted(self, value: &str) -> Self {
        let taint = json!({"key": "dedicated", "value": value, "effect": "NoSchedule"});
        self.with("spec template spec taints", [taint])
    }

    pub fn limited(self, used: u32, allowed: u32) -> Self {
        self.with("spec limits cpu", allowed)
            .with("status resources cpu", used.to_string())
    }

    pub fn with_class_unready(self, reason: &str, message: &str) -> Self {
        self.condition("NodeClassReady=False", reason, message, 9)
            .condition(
                "Ready=False",
                "UnhealthyDependents",
                "NodeClassReady=False",
                9,
            )
    }

    pub fn without_its_class(self) -> Self {
        self.of_class("defualt")
            .with_class_unready("NodeClassNotFound", "NodeClass not found on cluster")
    }

    // Claims.

    pub fn launched(self, age: i64) -> Self {
        let vm = provider_id(&format!("aks-{}", self.name()));
        self.with("status providerID", vm)
            .with(
                "metadata labels node.kubernetes.io/instance-type",
                "Standard_D2s_v3",
            )
            .with("metadata labels topology.kubernetes.io/zone", "eastus-1")
            .image("202608.06.0")
            .holds(&["Launched"], age)
    }

    pub fn image(self, version: &str) -> Self {
        self.with("status imageID", format!("{GALLERY}/{version}"))
    }

    pub fn with_gpu(self) -> Self {
        self.with("metadata labels karpenter.azure.com/sku-gpu-count", "1")
            .with(
                "metadata labels node.kubernetes.io/instance-type",
                "Standard_NC6s_v3",
            )
    }

    pub fn registered(self, age: i64) -> Self {
        let node = format!("aks-{}", self.name());
        self.with("status nodeName", node)
            .holds(&["Registered"], age)
    }

    pub fn refused_by_policy(self, age: i64) -> Self {
        let error = azure_error(
            "RequestDisallowedByPolicy",
            "Resource was disallowed by policy 'Require the tag cost-centre'.",
        );
        self.condition("Launched=Unknown", "CreateInstanceFailed", &error, age)
    }

    // Pods.

    pub fn selecting(self, label: &str, value: &str) -> Self {
        self.with(&format!("spec nodeSelector {label}"), value)
    }

    pub fn asking_for(mut self, cpu: &str) -> Self {
        self.0["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu.into();
        self
    }

    pub fn mounting(self, claim: &str) -> Self {
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}});
        self.with("spec volumes", [volume])
    }

    pub fn owned_by(self, kind: &str, name: &str) -> Self {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "0"});
        self.with("metadata ownerReferences", [owner])
    }

    pub fn running_on(self, node: &str) -> Self {
        self.with("spec nodeName", node)
            .with("status phase", "Running")
            .holds(&["PodScheduled"], HOUR)
    }

    pub fn stuck_on(self, node: &str, reason: &str, message: &str) -> Self {
        let container = json!({
            "name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 0,
            "state": {"waiting": {"reason": reason, "message": message}},
        });
        self.with("spec nodeName", node)
            .with("status containerStatuses", [container])
            .holds(&["PodScheduled"], 9)
    }
}

fn object(version: &str, kind: &str, name: &str) -> Object {
    Object(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}))
}

fn class_reference() -> Value {
    json!({"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "default"})
}

pub fn class(name: &str) -> Object {
    object("karpenter.azure.com/v1beta1", "AKSNodeClass", name)
        .with(
            "spec",
            json!({"imageFamily": "Ubuntu", "osDiskSizeGB": 128}),
        )
        .with("status kubernetesVersion", "1.34.3")
        .holds(
            &[
                "KubernetesVersionReady",
                "ImagesReady",
                "SubnetsReady",
                "ValidationSucceeded",
                "Ready",
            ],
            3 * DAY,
        )
}

pub fn pool(name: &str) -> Object {
    let requirement =
        json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]});
    let template = json!({"expireAfter": "Never", "nodeClassRef": class_reference(), "requirements": [requirement]});
    object("karpenter.sh/v1", "NodePool", name)
        .with("spec template spec", template)
        .holds(&["ValidationSucceeded", "NodeClassReady", "Ready"], 3 * DAY)
}

/// Karpenter has yet to launch it. Its pool is the start of its name.
pub fn claim(name: &str, age: i64) -> Object {
    let awaiting = "object is awaiting reconciliation";
    object("karpenter.sh/v1", "NodeClaim", name)
        .with(
            "metadata labels karpenter.sh/nodepool",
            name.rsplit_once('-').unwrap().0,
        )
        .with("spec nodeClassRef", class_reference())
        .condition("Launched=Unknown", "AwaitingReconciliation", awaiting, age)
        .condition(
            "Registered=Unknown",
            "NodeNotFound",
            "Node not registered with cluster",
            age,
        )
        .condition(
            "Initialized=Unknown",
            "AwaitingReconciliation",
            awaiting,
            age,
        )
}

/// A claim whose VM Azure has accepted, and which has no Node.
pub fn vm(name: &str, age: i64) -> Object {
    claim(name, age).launched(age)
}

/// A claim whose Node has become usable.
pub fn joined(name: &str, age: i64) -> Object {
    vm(name, age + 2)
        .registered(age)
        .holds(&["Initialized", "Ready"], age)
}

/// The Node of the claim with this name.
pub fn node(claim: &str, age: i64) -> Object {
    let labels = json!({"karpenter.sh/nodepool": claim.rsplit_once('-').unwrap().0, "topology.kubernetes.io/region": "eastus"});
    object("v1", "Node", &format!("aks-{claim}"))
        .with("metadata labels", labels)
        .with("status nodeInfo kubeletVersion", "v1.34.3")
        .condition(
            "Ready=True",
            "KubeletReady",
            "kubelet is posting ready status",
            age,
        )
}

pub fn dead_node(claim: &str) -> Object {
    node(claim, DAY).condition(
        "Ready=Unknown",
        "NodeStatusUnknown",
        "Kubelet stopped posting node status.",
        3 * HOUR,
    )
}

/// A Deployment's pod, for which the scheduler has found no node. The harness's scheduler leaves it alone.
pub fn pod(deployment: &str, number: usize, age: i64) -> Object {
    let container = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "1"}}});
    object("v1", "Pod", &format!("{deployment}-5d4f-{number}"))
        .with(
            "metadata labels",
            json!({"app": deployment, "pod-template-hash": "5d4f"}),
        )
        .owned_by("ReplicaSet", &format!("{deployment}-5d4f"))
        .with(
            "spec",
            json!({"schedulerName": "none", "containers": [container]}),
        )
        .condition("PodScheduled=False", "Unschedulable", NO_ROOM, age)
}

impl Stage {
    /// Creates the object with its status, and gives what an Event needs to refer to it.
    pub fn add(&self, Object(object): Object) -> Value {
        let collection = match text(&object["kind"]).as_str() {
            "AKSNodeClass" => CLASSES,
            "NodePool" => POOLS,
            "NodeClaim" => CLAIMS,
            "Node" => NODES,
            _ => PODS,
        };
        let metadata = self.api.create(collection, &object)["metadata"].take();
        if collection == PODS {
            let path = format!("{PODS}/{}/status", text(&metadata["name"]));
            self.api.patch(&path, &json!({"status": object["status"]}));
        }
        json!({"kind": object["kind"], "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]})
    }

    pub fn replace_class(&self, class: Object) {
        self.api.delete(CLASSES);
        self.add(class);
    }

    /// A pool with one node, which joined two hours ago.
    pub fn add_working(&self, pool: Object) {
        self.add_node(&format!("{}-old", pool.name()), 2 * HOUR);
        self.add(pool.holds(&["NodeRegistrationHealthy"], 2 * HOUR));
    }

    pub fn add_node(&self, claim: &str, age: i64) {
        self.add(joined(claim, age));
        self.add(node(claim, age));
    }

    /// Changes the spec as this tool, that long ago.
    pub fn edit(&self, path: &str, spec: &Value, tool: &str, age: i64) {
        let mut edited = self.api.patch(
            &format!("{path}?fieldManager={tool}"),
            &json!({"spec": spec}),
        );
        let mut writers = edited["metadata"]["managedFields"].take();
        for writer in writers.as_array_mut().unwrap() {
            if writer["manager"] == tool {
                writer["time"] = ago(age).into();
            }
        }
        // The API server drops a write that changes nothing but those times.
        let metadata = json!({"managedFields": writers, "annotations": {"dated": ""}});
        let path = format!("{path}?fieldManager=dating");
        self.api.patch(&path, &json!({"metadata": metadata}));
    }

    /// `what` is the source and the reason, such as `karpenter Nominated`.
    pub fn event(&self, about: &Value, what: &str, message: &str, age: i64) {
        let (source, reason) = what.split_once(' ').unwrap();
        let is_normal = ["Nominated", "TriggeredScaleUp"].contains(&reason);
        let event = json!({
            "metadata": {"generateName": "event-"}, "involvedObject": about, "source": {"component": source},
            "type": if is_normal { "Normal" } else { "Warning" }, "reason": reason, "message": message,
            "firstTimestamp": ago(age), "lastTimestamp": ago(age),
        });
        let namespace = about["namespace"].as_str().unwrap_or("default");
        self.api
            .create(&format!("/api/v1/namespaces/{namespace}/events"), &event);
    }

    pub fn add_nominated(&self, pod: Object, claim: &str, age: i64) -> Value {
        let pod = self.add(pod);
        self.event(
            &pod,
            "karpenter Nominated",
            &format!("Pod should schedule on: nodeclaim/{claim}"),
            age,
        );
        pod
    }

    /// Karpenter repeats a refusal every five minutes.
    pub fn add_refused(&self, pod: Object, why: &str) {
        self.event(
            &self.add(pod),
            "karpenter FailedScheduling",
            &format!("Failed to schedule pod, {why}"),
            3,
        );
    }

    /// All that is left of a claim that Karpenter deleted as its launch failed.
    pub fn lost_claim(&self, name: &str, reason: &str, message: &str, age: i64) {
        self.event(
            &json!({"kind": "NodeClaim", "name": name}),
            &format!("karpenter {reason}"),
            message,
            age,
        );
    }

    pub fn finds_no_size_for(&self, pool: &str, age: i64) {
        let message = "NodePool requirements filtered out all compatible available instance types";
        self.event(
            &json!({"kind": "NodePool", "name": pool}),
            "karpenter NoCompatibleInstanceTypes",
            message,
            age,
        );
    }
}
