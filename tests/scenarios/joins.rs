//! Why nodes do not join. `Status::is` asserts every reason, so also those that must not appear.

use harness::aks::{CSRS, next_second};
use harness::cluster::{AUTO_APPROVE, BINDINGS, Options};
use harness::joinkeeper::Status;
use harness::karpenter::{CLAIMS, Claim, Karpenter, POOLS};
use harness::process::output;
use harness::world::World;
use harness::{tools, until};
use serde_json::json;

use crate::azure::with_azure;
use crate::{BINARY, world};

/// A wired Karpenter that holds a working token, with no operator running.
fn healthy(world: &World, karpenter: Karpenter) -> String {
    world.add_token();
    world.cli(&["sync", "--source", "aks"]).exits(0);
    world.start_karpenter(karpenter);
    world.settled()
}

#[test]
fn a_replaced_token_dooms_just_the_claims_that_have_no_node() {
    let world = world();
    let aks = healthy(&world, Karpenter::wired());
    for claim in [
        Claim::new("booting").launched(0),
        Claim::new("stuck").launched(9),
        Claim::new("joined").registered(),
        Claim::new("unnoticed").launched(9),
    ] {
        world.claim(claim);
    }
    assert!(world.join_as(&aks, "aks-unnoticed"));
    world.replace_token(&aks);
    world.status().is(1, &["ClaimsDoomed", "TokenRejected"]);

    next_second();
    world.cli(&["sync", "--source", "aks"]).exits(0);
    world.settled_after(&aks);
    world.claim(Claim::new("after-the-repair").launched(0));
    let command = world
        .status()
        .is(0, &["ClaimsDoomed"])
        .command("ClaimsDoomed");
    output(
        std::process::Command::new("/bin/sh")
            .args(["-c", &command])
            .env("PATH", tools::folder())
            .env("HOME", &world.folder)
            .env("KUBECONFIG", world.kubeconfig()),
    );
    let left: Vec<_> = world
        .api
        .list(CLAIMS)
        .iter()
        .map(|claim| claim["metadata"]["name"].clone())
        .collect();
    assert_eq!(left, ["after-the-repair", "joined", "unnoticed"]);
    world.status().is(0, &[]);
}

#[test]
fn under_managed_auto_provisioning_only_aks_can_repair_the_token() {
    let (mut world, azure) = with_azure();
    world.add_token();
    azure.state().cluster["nodeProvisioningProfile"] = json!({"mode": "Auto"});
    world
        .status()
        .is(0, &["ManagedNap"])
        .says("ManagedNap", "Its token cannot be seen");
    world.claim(Claim::new("stuck").launched(9));
    azure.state().cluster["nodeProvisioningProfile"] = json!({"mode": "Manual"});
    world.status().is(1, &["JoinsStuck", "KarpenterNotFound"]);
    world.variables.clear();
    // Without Azure, only an account that can rule out a Karpenter elsewhere has the evidence.
    world.status().is(1, &["JoinsStuck", "KarpenterNotFound"]);
    let status = Status::from(world.as_admin(&["status", "-o", "json"]))
        .is(1, &["JoinsStuck", "ManagedNap"])
        .says("JoinsStuck", "cannot see which token")
        .says("JoinsStuck", "support request");
    assert!(
        status.json["next"]
            .as_str()
            .unwrap()
            .starts_with("az vm run-command")
    );
}

#[test]
fn an_unsupported_network_is_seen_in_arm_karpenter_s_settings_or_a_daemon_set() {
    let (mut world, azure) = with_azure();
    healthy(&world, Karpenter::wired().env("NETWORK_POLICY", "cilium"));
    world.status().is(0, &[]);
    azure.state().cluster["networkProfile"] = json!({"networkPlugin": "kubenet", "networkPolicy": "Calico", "ipFamilies": ["IPv4", "IPv6"]});
    world
        .status()
        .is(0, &["UnsupportedNetwork"])
        .says("UnsupportedNetwork", "Calico and kubenet and IPv6");

    world.variables.clear();
    let template = json!({"metadata": {"labels": {"app": "calico"}}, "spec": {"containers": [{"name": "node", "image": "calico"}]}});
    let calico = json!({"metadata": {"name": "calico-node"}, "spec": {"selector": {"matchLabels": {"app": "calico"}}, "template": template}});
    world
        .api
        .create("/apis/apps/v1/namespaces/karpenter/daemonsets", &calico);
    world
        .status()
        .is(0, &["UnsupportedNetwork"])
        .says("UnsupportedNetwork", "calico-node");
    world.start_karpenter(Karpenter::wired().env("NETWORK_POLICY", "calico"));
    world
        .status()
        .is(0, &["UnsupportedNetwork"])
        .says("UnsupportedNetwork", "NETWORK_POLICY");
}

#[test]
fn a_backend_pool_of_type_node_ip_is_named_beside_azure_s_error() {
    let (mut world, azure) = with_azure();
    healthy(&world, Karpenter::wired());
    azure.state().cluster["networkProfile"]["loadBalancerProfile"]["backendPoolType"] =
        "nodeIP".into();
    let error = |code: &str| {
        format!(
            "creating instance, PUT {}\nRESPONSE 400\nERROR CODE: {code}\n",
            "/long/path".repeat(60)
        )
    };
    world.status().is(0, &["IpBasedBackendPool"]);
    world.claim(Claim::new("first").launch_failed(&error("AuthorizationFailed")));
    world.status().is(1, &["LaunchFailed"]);

    world.claim(Claim::new("first").launch_failed(&error(
        "CannotMixIPBasedAddressesAndIPConfigurationsOnLoadBalancerBackendAddressPool",
    )));
    let status = world
        .status()
        .is(1, &["IpBasedBackendPool", "LaunchFailed"]);
    assert!(
        status.json["next"]
            .as_str()
            .unwrap()
            .ends_with("--resource-group 'test' --name 'test' --load-balancer-backend-pool-type nodeIPConfiguration"),
        "the cause comes before the symptom"
    );
    world.variables.clear();
    world
        .status()
        .is(1, &["IpBasedBackendPool", "LaunchFailed"]);
}

#[test]
fn after_a_start_the_endpoint_is_compared_with_arm_or_cluster_info() {
    let (mut world, azure) = with_azure();
    let aks = healthy(
        &world,
        Karpenter::wired().env(
            "CLUSTER_ENDPOINT",
            "https://Old.privatelink.germanywestcentral.test:443",
        ),
    );
    world
        .status()
        .is(0, &["EndpointMismatch"])
        .says("EndpointMismatch", "https://test.hcp.example.test:443");
    azure.state().cluster["privateFQDN"] = "old.privatelink.germanywestcentral.test".into();
    world.status().is(0, &[]);

    world.variables.clear();
    world.status().is(0, &[]);
    for (server, reasons) in [
        ("https://192.0.2.1", &[][..]),
        ("https://old.privatelink.germanywestcentral.test", &[]),
        ("https://new.hcp.example.test:443", &["EndpointMismatch"]),
    ] {
        let kubeconfig = format!(
            "clusters:\n- name: \"\"\n  cluster:\n    server: {server}\ncontexts: null\nusers: null\n"
        );
        world
            .api
            .delete("/api/v1/namespaces/kube-public/configmaps/cluster-info");
        world.api.create(
            "/api/v1/namespaces/kube-public/configmaps",
            &json!({"metadata": {"name": "cluster-info"}, "data": {"kubeconfig": kubeconfig}}),
        );
        world.status().is(0, reasons);
    }
    world.replace_token(&aks);
    world.status().is(1, &["EndpointMismatch", "TokenRejected"]);
}

#[test]
fn real_csrs_show_how_far_each_vm_got() {
    let world = world();
    let token = healthy(&world, Karpenter::wired());
    world.claim(
        Claim::new("joined")
            .pool("other")
            .registered()
            .image("202606.01.0"),
    );
    assert!(world.join_as(&token, "aks-joined"));
    world.claim(Claim::new("silent").launched(9));
    world.claim(Claim::new("issued").launched(9));
    world.certificate(&world.request_certificate(&token, "aks-issued").unwrap().0);
    let status = world
        .status()
        .is(1, &["JoinsStuck"])
        .says("JoinsStuck", "It is not the token");
    let status = status
        .says(
            "JoinsStuck",
            "(silent), the VM has asked for no certificate",
        )
        .says("JoinsStuck", "(issued), the VM got its certificate");
    status.says(
        "JoinsStuck",
        "versions/202607.08.0, against 2204gen2containerd/versions/202606.01.0",
    );
    world.cli(&["status"]).says("A node last joined with it");

    world.api.delete(&format!("{BINDINGS}/{AUTO_APPROVE}"));
    until("approval is off", || world.status().reasons().len() == 2);
    world.claim(Claim::new("pending").launched(9));
    world.claim(Claim::new("denied").launched(9));
    world.request_certificate(&token, "aks-pending").unwrap();
    let (denied, _) = world.request_certificate(&token, "aks-denied").unwrap();
    world.api.patch(
        &format!("{CSRS}/{denied}/approval"),
        &json!({"status": {"conditions": [{"type": "Denied", "status": "True"}]}}),
    );
    let status = world
        .status()
        .is(1, &["CsrNotApproved", "JoinsStuck"])
        .says(
            "JoinsStuck",
            "(pending), the VM's request for a certificate (CSR) is pending",
        );
    status.says(
        "JoinsStuck",
        "(denied), the VM's request for a certificate (CSR) was denied",
    );
}

#[test]
fn joins_stuck_outlives_the_claim_and_clears_on_a_real_join() {
    let world = world();
    let (operator, token) = world.protected(&["--recheck-interval", "2s", "--join-timeout", "61s"]);
    world.claim(Claim::new("first").launched(1));
    operator.await_findings(&["JoinsStuck"]);
    world.delete_claim("first");
    next_second();
    world.claim(Claim::new("second").launched(0));
    let mut other_pool = Claim::new("other").registered();
    other_pool.0["metadata"]["labels"]["karpenter.sh/nodepool"] = "other".into();
    world.claim(other_pool);
    world.await_passes();
    assert_eq!(operator.findings(), ["JoinsStuck"]);
    assert!(
        !operator
            .lines()
            .iter()
            .any(|line| line["reason"] == "JoinsStuck" && line["message"] == "cleared")
    );

    assert!(world.join_as(&token, "aks-second"));
    world.claim(Claim::new("second").registered());
    operator.await_findings(&[]);
    assert_eq!(
        (world.mints(), world.restarts()),
        (1, 0),
        "a fault that is not the token's changes nothing"
    );
}

#[test]
fn between_two_claims_status_uses_what_the_node_pool_remembers() {
    let world = world();
    healthy(&world, Karpenter::wired());
    let condition = |status: &str, reason: &str| {
        let since = harness::aks::stamp(chrono::Utc::now());
        json!({"conditions": [{"type": "NodeRegistrationHealthy", "status": status, "reason": reason, "lastTransitionTime": since}]})
    };

    for (status, reason, code, reasons) in [
        ("False", "RegistrationFailed", 1, &["JoinsStuck"][..]),
        ("False", "LaunchFailed", 1, &["LaunchFailed"]),
        ("Unknown", "", 0, &[]),
    ] {
        world.api.patch(
            &format!("{POOLS}/default"),
            &json!({"status": condition(status, reason)}),
        );
        world.status().is(code, reasons);
    }
}

#[test]
fn a_calm_cluster_is_calm() {
    let world = world();
    healthy(&world, Karpenter::wired());
    let short_of_capacity = |name: &str, minutes| {
        let error = "ERROR CODE: ZonalAllocationFailed";
        Claim::new(name).condition("Launched", "Unknown", "LaunchFailed", error, minutes)
    };
    let (mut foreign, mut leaving) = (
        Claim::new("foreign").launched(9),
        Claim::new("leaving").launched(9),
    );
    foreign.0["spec"]["nodeClassRef"]["kind"] = "EC2NodeClass".into();
    leaving.0["metadata"]["finalizers"] = json!(["karpenter.sh/termination"]);
    for claim in [
        Claim::new("new"),
        Claim::new("booting").launched(3),
        short_of_capacity("short", 0),
        foreign,
        leaving,
    ] {
        world.claim(claim);
    }
    world.delete_claim("leaving");
    world.status().is(0, &[]);
    world.api.patch(
        &format!("{CLAIMS}/leaving"),
        &json!({"metadata": {"finalizers": null}}),
    );

    // The VM that boots has had its time to end the shortage.
    (0..7).for_each(|number| world.claim(short_of_capacity(&format!("short-{number}"), 6)));
    world
        .status()
        .is(1, &["LaunchFailed"])
        .says("LaunchFailed", "8 NodeClaims")
        .says("LaunchFailed", "and 5 more");
}

#[test]
fn text_from_a_claim_is_cut_and_stripped() {
    let world = world();
    let token = healthy(&world, Karpenter::wired());
    world.claim(
        Claim::new("noisy")
            .launch_failed(&format!("\u{1b}[2J\r\u{202e}{token} {}", "é".repeat(9000))),
    );
    let screen = world
        .cli(&["status"])
        .exits(1)
        .says("[2J [redacted] éé")
        .stdout;
    assert!(screen.matches('é').count() < 800 && !screen.contains(['\u{1b}', '\r', '\u{202e}']));
}

#[test]
fn crds_that_come_later_are_found_also_in_v1beta1() {
    let world = World::apart(BINARY, &Options::default());
    let (operator, old) = world.protected(&["--recheck-interval", "1s"]);
    world.cli(&["rotate"]).exits(0);
    world.settled_after(&old);
    world.status().is(0, &["NodePoolDegraded"]);

    world.install_crds("v1beta1");
    let mut claim = Claim::new("stuck").launched(9);
    claim.0["apiVersion"] = "karpenter.sh/v1beta1".into();
    claim.0["spec"]["nodeClassRef"] = json!({"name": "default"});
    world.claim(claim);
    operator.await_findings(&["JoinsStuck"]);
    world.status().is(1, &["JoinsStuck"]);
}

#[test]
fn a_cluster_without_rbac_is_told_so() {
    let without = World::apart(
        BINARY,
        &Options {
            rbac_off: true,
            ..Options::default()
        },
    );
    Status::from(without.as_admin(&["status", "-o", "json"]))
        .is(1, &["KarpenterNotFound", "NoUsableToken", "RbacDisabled"]);
    without
        .as_admin(&["status"])
        .says("Next: run Karpenter on a cluster that has RBAC");

    let (mut world, azure) = with_azure();
    world.api.delete(POOLS);
    azure.state().cluster["enableRBAC"] = false.into();
    world
        .status()
        .is(1, &["KarpenterNotFound", "NoUsableToken", "RbacDisabled"]);
    world.variables.clear();
    Status::from(world.as_admin(&["status", "-o", "json"]))
        .is(1, &["KarpenterNotFound", "NoUsableToken"]);
}
