//! Each kind of cluster, from Karpenter's objects to the verdict, the step, the alerts and the whole text.
//!
//! The texts are in `tests/snapshots`, under the names given here.

mod pods;

use harness::aks::next_second;
use harness::karpenter::CLASSES;
use serde_json::json;

use crate::stage::objects::{
    DAY, EVENTS, HOUR, azure_error, claim, class, dead_node, joined, node, pod, pool, vm,
};
use crate::stage::{Stage, no, unknown, yes};

const AT_LIMIT: &str = "all available instance types exceed limits for nodepool (NodePool=general)";
const NO_TEAM: &str = r#"incompatible requirements, label "team" does not have known values"#;
const SHORTAGE: &str =
    "insufficient capacity, all requested instance types were unavailable during launch";

#[test]
fn a_pool_makes_a_claim_or_says_why_not() {
    let it = Stage::self_hosted();
    it.add_working(pool("general"));
    assert!(it.as_admin(&["status"]).stdout.lines().count() <= 12);
    it.is("healthy", yes(&[]));

    it.is("no-pool-and-no-pod", unknown(&["NodePoolDegraded"]));

    it.add(pod("web", 0, 9));
    it.is(
        "no-pool",
        no(&["NodePoolBlocked"]).held_up("web", "nodepool"),
    );

    it.add_working(pool("general"));
    it.add(pool("ml").for_team("ml").without_its_class());
    it.add(pool("parked").without_its_class().limited(0, 0));
    it.is("broken-pool-that-nothing-needs", yes(&["NodePoolDegraded"]));

    // Karpenter's refusal speaks only of the pool that is ready.
    it.add_working(pool("general"));
    it.add(pool("ml").for_team("ml").without_its_class());
    it.add_refused(pod("train", 0, 9).selecting("team", "ml"), NO_TEAM);
    it.is(
        "class-is-missing",
        no(&["NodePoolBlocked"]).held_up("train", "nodepool"),
    );

    it.replace_class(
        class("default")
            .condition(
                "SubnetsReady=False",
                "SubnetNotFound",
                "resource not found: subnets/nodes",
                9,
            )
            .condition(
                "Ready=False",
                "UnhealthyDependents",
                "SubnetsReady=False",
                9,
            ),
    );
    it.add(pool("general").with_class_unready("UnhealthyDependents", "SubnetsReady=False"));
    it.is("subnet-is-missing", no(&["NodePoolBlocked"]));

    it.replace_class(
        class("default")
            .condition(
                "ImagesReady=Unknown",
                "AwaitingReconciliation",
                "object is awaiting reconciliation",
                9,
            )
            .condition(
                "Ready=Unknown",
                "ReconcilingDependents",
                "ImagesReady=Unknown",
                9,
            ),
    );
    it.add(
        pool("general")
            .with_class_unready("NodeClassReadinessUnknown", "Node Class Readiness Unknown"),
    );
    it.add(pod("web", 0, 9));
    let error = azure_error(
        "AuthorizationFailed",
        "The client may not read the gallery's versions.",
    );
    it.logs(
        "nodeclass.status",
        ("AKSNodeClass", "default"),
        &format!("getting images, {error}"),
    );
    it.is(
        "images-cannot-be-listed",
        no(&["NodePoolBlocked"]).held_up("web", "nodepool"),
    );

    it.add(
        pool("general")
            .condition(
                "ValidationSucceeded=False",
                "NodePoolValidationFailed",
                "label kubernetes.io/hostname is restricted",
                9,
            )
            .condition(
                "Ready=False",
                "UnhealthyDependents",
                "ValidationSucceeded=False",
                9,
            ),
    );
    it.is("pool-is-invalid", no(&["NodePoolBlocked"]));
}

#[test]
fn a_pool_that_is_ready_may_have_no_size_or_no_room() {
    let it = Stage::self_hosted();
    let size =
        json!({"key": "karpenter.azure.com/sku-name", "operator": "In", "values": ["Standard_Z9"]});
    it.add(pool("general").with("spec template spec requirements", [size]));
    it.finds_no_size_for("general", 3);
    it.add_refused(
        pod("web", 0, 9),
        "nodepool requirements filtered out all available instance types",
    );
    it.is(
        "size-is-misspelt-in-the-pool",
        no(&["NodePoolBlocked"]).held_up("web", "nodepool"),
    );

    it.add_working(pool("general"));
    it.add(pool("fixed").with("spec replicas", 3));
    it.is("static-pool-makes-no-claim", no(&["NodePoolBlocked"]));

    let flux = json!({"kustomize.toolkit.fluxcd.io/name": "pools", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    it.add_working(pool("general").limited(2, 2).with("metadata labels", flux));
    it.add_refused(pod("web", 0, 9), AT_LIMIT);
    it.is(
        "pool-is-at-its-limit",
        no(&["NodePoolAtLimit"]).held_up("web", "nodepool"),
    );

    it.add_working(pool("general").limited(6, 6));
    for name in ["general-a", "general-b"] {
        it.add(joined(name, DAY));
        it.add(dead_node(name));
    }
    it.add_refused(pod("web", 0, 9), AT_LIMIT);
    it.is(
        "dead-nodes-fill-the-limit",
        no(&["NodePoolAtLimit"]).held_up("web", "nodepool"),
    );
}

#[test]
fn azure_makes_the_vm_or_is_quoted() {
    let it = Stage::self_hosted();
    it.add_working(pool("general"));
    it.edit(
        &format!("{CLASSES}/default"),
        &json!({"tags": {"owner": "shop"}}),
        "kustomize-controller",
        14,
    );
    it.add(claim("general-a", 3).refused_by_policy(3));
    it.add_nominated(pod("web", 0, 9), "general-a", 3);
    it.is(
        "class-was-edited",
        no(&["LaunchFailed"]).held_up("web", "launch"),
    );

    it.add_working(pool("general"));
    it.add(pool("odd").tainted("odd"));
    it.add(claim("odd-a", 3).refused_by_policy(3));
    it.add(pod("web", 0, 2));
    it.is(
        "one-claim-holds-up-all",
        no(&["LaunchFailed"]).held_up("web", "launch"),
    );

    it.add_working(pool("general"));
    it.add(claim("general-a", 9));
    it.is("claim-is-never-launched", no(&["LaunchFailed"]));

    let quota = "creating instance failed, insufficient capacity, regional on-demand vCPU quota limit for subscription has been reached";
    it.add_working(pool("general"));
    it.lost_claim("general-a", "InsufficientCapacityError", quota, 4);
    it.lost_claim("general-b", "InsufficientCapacityError", quota, 2);
    it.add_nominated(pod("web", 0, 9), "general-b", 2);
    it.is(
        "region-has-no-quota",
        no(&["LaunchFailed"]).held_up("web", "launch"),
    );

    it.add(pool("general"));
    it.lost_claim("general-a", "InsufficientCapacityError", SHORTAGE, 8);
    it.finds_no_size_for("general", 3);
    it.add_refused(
        pod("web", 0, 9),
        "nodepool requirements filtered out all available instance types",
    );
    let error = azure_error(
        "OperationNotAllowed",
        "It would exceed the approved LowPriorityCores quota.",
    );
    it.logs("nodeclaim.lifecycle", ("NodeClaim", "general-a"), &error);
    it.is(
        "family-has-no-quota",
        no(&["NodePoolBlocked"]).held_up("web", "nodepool"),
    );

    it.add_working(pool("general"));
    it.add(pool("spot"));
    it.lost_claim("spot-a", "InsufficientCapacityError", SHORTAGE, 3);
    it.finds_no_size_for("spot", 2);
    it.add(vm("general-a", 2));
    it.add_nominated(pod("web", 0, 3), "spot-a", 3);
    it.is(
        "another-pool-takes-over",
        yes(&["NodePoolDegraded"]).coming("web", "join"),
    );

    let script = azure_error(
        "VMExtensionProvisioningError",
        "Enable failed: command terminated with exit status=50",
    );
    it.add(pool("general"));
    it.lost_claim("general-a", "AsyncProvisioningError", &script, 7);
    it.lost_claim("general-b", "AsyncProvisioningError", &script, 3);
    it.add(vm("general-c", 2));
    it.add_nominated(pod("web", 0, 9), "general-c", 2);
    it.is(
        "start-up-script-fails",
        no(&["LaunchFailed"]).held_up("web", "launch"),
    );

    it.add_working(pool("general"));
    it.lost_claim("general-a", "AsyncProvisioningError", &script, 20);
    it.is(
        "only-pool-last-failed-to-launch",
        unknown(&["NodePoolDegraded"]),
    );

    it.add(pool("general").condition(
        "NodeRegistrationHealthy=False",
        "RegistrationFailed",
        "Failed to register node",
        3 * HOUR,
    ));
    it.is(
        "only-pool-last-failed-to-join",
        unknown(&["NodePoolDegraded"]),
    );

    it.add_working(pool("general"));
    it.lost_claim("general-a", "AsyncProvisioningError", &script, 20);
    it.add_node("general-b", 9);
    it.is("a-join-ends-a-failure", yes(&[]));
}

#[test]
fn the_vm_joins_and_its_node_is_usable_or_it_is_followed_as_far_as_it_got() {
    let it = Stage::self_hosted();
    it.add_working(pool("general"));
    it.add(vm("general-a", 9).image("202609.01.0"));
    it.add_nominated(pod("web", 0, 9), "general-a", 9);
    it.is(
        "new-image-does-not-join",
        no(&["JoinsStuck"]).held_up("web", "join"),
    );

    let subnet = "/subscriptions/0/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/main/subnets/locked";
    it.add_working(pool("general"));
    it.add(pool("gpu").tainted("gpu").for_team("pay"));
    it.add(class("secure").with("spec vnetSubnetID", subnet));
    it.add(pool("pay").for_team("pay").of_class("secure"));
    for (number, name) in ["pay-a", "pay-b"].into_iter().enumerate() {
        it.add(vm(name, 9));
        it.add_nominated(pod("ledger", number, 9).selecting("team", "pay"), name, 9);
    }
    it.is(
        "one-subnet-is-cut-off",
        no(&["JoinsStuck"]).held_up("ledger", "join"),
    );

    it.add_working(pool("general"));
    it.add_node("general-a", 7);
    it.add_node("general-b", 7);
    it.add(vm("general-c", 9));
    it.add_nominated(pod("web", 0, 9), "general-c", 9);
    it.is(
        "pod-is-nominated-to-one-bad-vm",
        yes(&["NodePoolDegraded", "PodsUnschedulable"]).held_up("web", "join"),
    );

    // Karpenter tells only some pods of a batch, and its full pool has nothing to do with the rest.
    it.add_working(pool("general").limited(6, 6));
    it.add(vm("general-a", 3));
    it.add(vm("general-b", 3));
    it.add_nominated(pod("web", 0, 3), "general-a", 3);
    for number in 1..4 {
        it.add(pod("web", number, 3));
        it.add(pod("untold", number, 3));
    }
    it.is("large-batch-boots", yes(&[]).coming("untold", "join"));

    it.add(pool("gpu"));
    it.add(vm("gpu-a", 11).with_gpu());
    it.add_nominated(pod("train", 0, 11), "gpu-a", 11);
    it.is("gpu-node-boots", yes(&[]).coming("train", "join"));

    let no_gpu = r#"Resource "nvidia.com/gpu" was requested but not registered"#;
    it.add(pool("gpu"));
    it.add(vm("gpu-a", 36).with_gpu().registered(30).condition(
        "Initialized=Unknown",
        "ResourceNotRegistered",
        no_gpu,
        30,
    ));
    it.add(node("gpu-a", 30));
    it.add_nominated(pod("train", 0, 36), "gpu-a", 3);
    it.is(
        "gpu-is-never-registered",
        no(&["NodesNotReady"]).held_up("train", "node"),
    );

    let no_network = "container runtime network not ready: cni plugin not initialized";
    it.add(pool("general"));
    it.add(vm("general-a", 13).registered(11).condition(
        "Initialized=Unknown",
        "NodeNotReady",
        "Node status is NotReady",
        11,
    ));
    it.add(node("general-a", 11).condition("Ready=False", "KubeletNotReady", no_network, 11));
    it.is("node-has-no-network", no(&["NodesNotReady"]));

    it.add_working(pool("general"));
    it.add(joined("general-a", DAY));
    it.add(dead_node("general-a"));
    it.is("node-is-dead", yes(&["NodePoolDegraded"]));

    it.add_working(pool("general"));
    it.add(dead_node("general-a"));
    it.is("node-is-dead-and-has-no-claim", yes(&["NodePoolDegraded"]));

    it.add(pool("general"));
    for name in ["general-a", "general-b"] {
        it.add(joined(name, 4).condition("Drifted=True", "K8sVersionDrift", "K8sVersionDrift", 4));
        it.add(node(name, 4));
    }
    it.is("new-nodes-drift-at-once", yes(&["NodePoolDegraded"]));
}

#[test]
fn a_dead_token_explains_only_the_vms_that_may_have_it() {
    let it = Stage::self_hosted();
    it.add_working(pool("general"));
    it.add(vm("general-a", 2));
    it.add_nominated(pod("web", 0, 2), "general-a", 2);
    let dead = it.held();
    it.delete_token(&dead);
    let name = "token-is-dead";
    it.compare(name, &it.answer(name, "why deploy/web -n shop", 1));

    next_second();
    let operator = it.run(&[]);
    it.settled_after(&dead);
    it.await_passes();
    drop(operator);
    // Whether it had time to tell the pod is a matter of chance.
    it.api
        .delete(&format!("{EVENTS}?fieldSelector=source%3Djoinkeeper"));
    it.is(
        "pod-is-nominated-to-a-vm-with-a-dead-token",
        yes(&["ClaimsDoomed"]).held_up("web", "join"),
    );

    next_second();
    it.add_working(pool("general"));
    it.add(vm("general-b", 9));
    it.is("vms-still-fail-after-a-repair", no(&["JoinsStuck"]));
}

#[test]
fn where_karpenter_is_out_of_sight_its_objects_are_the_evidence() {
    let it = Stage::managed();
    it.add_working(pool("general"));
    it.is("managed-with-a-recent-join", yes(&[]));

    it.add(pool("general"));
    it.add_node("general-a", 2 * DAY);
    it.is("managed-with-no-recent-join", unknown(&["ManagedNap"]));

    it.add(pool("general"));
    it.add(vm("general-a", 9));
    it.add_nominated(pod("web", 0, 9), "general-a", 9);
    it.is(
        "managed-and-vms-do-not-join",
        no(&["JoinsStuck", "ManagedNap"]).held_up("web", "join"),
    );

    it.add(pool("general").with("status", json!({})));
    it.add(pod("web", 0, 2));
    it.is(
        "managed-and-never-started",
        no(&["KarpenterDown", "ManagedNap"]).held_up("web", "karpenter"),
    );

    it.add(pod("web", 0, 30));
    it.is(
        "no-pool-and-no-karpenter",
        no(&["KarpenterNotFound", "NodePoolBlocked"]).held_up("web", "nodepool"),
    );
}
