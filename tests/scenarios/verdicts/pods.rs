//! The clusters in which it matters what one pod waits for.

use harness::karpenter::POOLS;
use serde_json::json;

use super::{AT_LIMIT, SHORTAGE};
use crate::stage::objects::{HOUR, joined, no_size, node, pod, pool, vm};
use crate::stage::{Stage, no, unknown, yes};

#[test]
fn a_pod_s_own_fault_is_not_the_cluster_s() {
    let it = Stage::self_hosted();
    let refused = yes(&["PodsUnschedulable"]).held_up("web", "nodepool");
    it.add_working(pool("general"));
    let mut reasons = vec![no_size("no instance type has enough resources", "", 64)];
    for name in ["arm", "batch", "db", "gpu", "ingress"] {
        it.add(pool(name).tainted(name));
        reasons.insert(
            0,
            format!("did not tolerate taint (taint=dedicated={name}:NoSchedule)"),
        );
    }
    for number in 0..3 {
        it.add_refused(pod("web", number, 9).asking_for("64"), &reasons.join("; "));
    }
    it.is("pod-is-too-big", refused);

    let (label, size) = ("karpenter.azure.com/sku-name", "Standard_D4s_v33");
    it.add_working(pool("general"));
    let why = no_size(
        "no instance type met all requirements",
        &format!("{label} In [{size}], "),
        1,
    );
    it.add_refused(pod("web", 0, 9).selecting(label, size), &why);
    it.is("size-is-misspelt-in-the-pod", refused);

    // Karpenter checks limits first, so it names a full pool in any pod's refusal.
    it.add_working(pool("general").limited(2, 2));
    it.add_refused(
        pod("web", 0, 9).selecting("kubernetes.azure.com/agentpool", "system"),
        AT_LIMIT,
    );
    it.is("pod-waits-for-an-aks-pool", refused);

    it.add_working(pool("general").limited(2, 2));
    it.add_refused(
        pod("web", 0, 9).selecting("kubernetes.io/os", "windows"),
        AT_LIMIT,
    );
    it.is("pod-waits-for-windows", refused);

    it.add_working(pool("general"));
    it.add(pool("ml").without_its_class());
    let why = r#"getting persistent volume claim, PersistentVolumeClaim "data" not found (PersistentVolumeClaim=data)"#;
    it.add_refused(pod("web", 0, 9).mounting("data"), why);
    it.is(
        "pod-waits-for-its-volume",
        yes(&["NodePoolDegraded", "PodsUnschedulable"]).held_up("web", "nodepool"),
    );

    it.add(pool("general").tainted("gpu"));
    it.add_refused(
        pod("web", 0, 9),
        "did not tolerate taint (taint=dedicated=gpu:NoSchedule)",
    );
    it.is(
        "only-pool-refuses-all-and-has-made-no-node",
        unknown(&["PodsUnschedulable"]).held_up("web", "nodepool"),
    );

    it.add_working(pool("general"));
    let scaled = pod("web", 0, 3).selecting("kubernetes.azure.com/agentpool", "user");
    let scaled = it.add(scaled);
    it.event(
        &scaled,
        "karpenter FailedScheduling",
        "Failed to schedule pod, incompatible requirements",
        3,
    );
    it.event(
        &scaled,
        "cluster-autoscaler TriggeredScaleUp",
        "pod triggered scale-up: [{aks-user-vmss 1->2 (max: 5)}]",
        2,
    );
    it.is(
        "cluster-autoscaler-adds-the-node",
        yes(&[]).coming("web", "launch"),
    );

    let shuns = json!({"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"});
    let preference = json!({"weight": 100, "preference": {"matchExpressions": [shuns]}});
    it.add_working(pool("general"));
    it.add(pod("web", 0, 9).with(
        "spec affinity nodeAffinity preferredDuringSchedulingIgnoredDuringExecution",
        [preference],
    ));
    it.is(
        "pod-is-skipped-for-a-preference",
        yes(&["PodsUnschedulable"]).held_up("web", "karpenter"),
    );

    it.add_working(pool("general"));
    it.add(pod("web", 0, 30));
    it.is(
        "pod-gets-no-answer",
        unknown(&["PodsUnschedulable"]).held_up("web", "karpenter"),
    );

    it.add_working(pool("general"));
    it.add_nominated(pod("web", 0, 30), "general-old", 30);
    it.is(
        "pod-is-nominated-in-vain",
        yes(&["PodsUnschedulable"]).held_up("web", "node"),
    );

    it.add_working(pool("general"));
    it.add(pod("daemon", 0, HOUR).owned_by("DaemonSet", "daemon"));
    it.add(pod("gated", 0, HOUR).condition("PodScheduled=False", "SchedulingGated", "", HOUR));
    it.add(pod("preempting", 0, HOUR).with("status nominatedNodeName", "aks-general-old"));
    it.is("pods-that-are-not-karpenter-s", yes(&[]));
}

#[test]
fn a_pod_is_followed_to_what_bears_on_it_and_no_further() {
    let it = Stage::self_hosted();
    let too_big = no_size("no instance type has enough resources", "", 64);

    let toleration = json!({"key": "dedicated", "operator": "Exists"});
    it.add_working(pool("general"));
    it.add_working(pool("gpu").tainted("gpu").limited(2, 2));
    it.add_refused(
        pod("train", 0, 9).with("spec tolerations", [toleration]),
        &format!("{}; {too_big}", AT_LIMIT.replace("general", "gpu")),
    );
    it.is(
        "pod-s-own-pool-is-full-beside-one-that-works",
        no(&["NodePoolAtLimit"]).held_up("train", "nodepool"),
    );

    it.add_working(pool("general"));
    it.lost_claim("general-a", "InsufficientCapacityError", SHORTAGE, 20);
    it.add_refused(pod("web", 0, 4).asking_for("64"), &too_big);
    it.is(
        "shortage-came-before-the-pod",
        unknown(&["NodePoolDegraded", "PodsUnschedulable"]).held_up("web", "nodepool"),
    );

    it.add_working(pool("general"));
    it.add(vm("general-a", 1));
    it.add_refused(pod("web", 0, 9).asking_for("64"), &too_big);
    it.add_nominated(pod("web", 1, 1), "general-a", 1);
    it.is(
        "sibling-that-differs-gets-a-node",
        yes(&["PodsUnschedulable"]).held_up("web", "nodepool"),
    );

    it.add_working(pool("general"));
    it.add(vm("general-c", 2));
    let waiting = it.add_nominated(pod("web", 0, 35), "general-c", 2);
    for (claim, age) in [("general-a", 34), ("general-b", 18)] {
        let message = format!("Pod should schedule on: nodeclaim/{claim}");
        it.event(&waiting, "karpenter Nominated", &message, age);
    }
    it.is(
        "claims-keep-being-replaced",
        yes(&["PodsUnschedulable"]).held_up("web", "join"),
    );

    it.add_working(pool("general"));
    let taint = json!({"key": "dedicated", "value": "ml", "effect": "NoSchedule"});
    let template = json!({"template": {"spec": {"taints": [taint]}}});
    it.edit(&format!("{POOLS}/general"), &template, "argocd", 14);
    it.add_refused(
        pod("web", 0, 9),
        "did not tolerate taint (taint=dedicated=ml:NoSchedule)",
    );
    it.is(
        "pool-was-given-a-taint",
        yes(&["PodsUnschedulable"]).held_up("web", "nodepool"),
    );

    // Other pods get their nodes, and Karpenter has never had a word for this one.
    it.add_working(pool("general"));
    it.add_node("general-a", 20);
    it.add(vm("general-b", 2));
    it.add(pod("web", 0, 50));
    it.is(
        "pod-is-passed-over",
        unknown(&["PodsUnschedulable"]).held_up("web", "karpenter"),
    );

    // Its refusal is from before the edit, and Karpenter tells only some pods of a batch.
    it.add_working(pool("general").limited(4, 2));
    it.add_refused(pod("web", 0, 9), AT_LIMIT);
    it.edit(
        &format!("{POOLS}/general"),
        &json!({"limits": {"cpu": "4"}}),
        "kubectl-edit",
        1,
    );
    it.add(vm("general-a", 1));
    it.is("limit-was-raised", yes(&[]).coming("web", "join"));

    let size = |name: &str| json!({"karpenter.sh/nodepool": "general", "node.kubernetes.io/instance-type": name});
    it.add(pool("general"));
    it.add(joined("general-old", 2 * HOUR).with("metadata labels", size("Standard_D2s_v3")));
    it.add(node("general-old", 2 * HOUR).with("status nodeInfo kubeletVersion", "v1.28.9"));
    it.add(vm("general-a", 9).with("metadata labels", size("Standard_D2ps_v6")));
    it.add_nominated(pod("web", 0, 9), "general-a", 9);
    it.is(
        "new-size-does-not-join",
        no(&["JoinsStuck"]).held_up("web", "join"),
    );

    for name in ["a", "b", "c", "d", "e", "f"] {
        it.add_working(pool(name));
    }
    assert!(it.as_admin(&["status"]).stdout.lines().count() <= 12);
    it.is("healthy-with-many-pools", yes(&[]));
}
