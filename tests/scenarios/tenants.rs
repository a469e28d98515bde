//! Whatever a tenant writes, the keeper is not touched, the diagnosis is right about the rest, and plain `run` repairs.

use std::time::{Duration, Instant};

use harness::joinkeeper::{Operator, Status};
use harness::karpenter::{Claim, POOLS};
use harness::pools::{WORKLOADS, waiting_pod};
use harness::tenant::{FORGED_COMMAND, MISCHIEF, Mischief, Tenant};
use harness::until;
use harness::world::World;
use serde_json::json;

use crate::split::assert_keeps_to_karpenter_s_namespace;
use crate::world;

const QUOTA: &str = "insufficient capacity, subscription level on-demand vCPU quota for Standard_D2s_v3 has been reached";
/// Half the time between rechecks, so only a watch can have caused the repair.
const AT_ONCE: Duration = Duration::from_secs(30);

/// The most that a tenant can cause is a warning about its own pods.
fn without_the_tenant_s(mut reasons: Vec<String>) -> Vec<String> {
    reasons.retain(|reason| reason != "PodsUnschedulable");
    reasons
}

#[track_caller]
fn await_findings(operator: &Operator, reasons: &[&str], after: &str) {
    until(
        &format!("the findings are {reasons:?} after {after}"),
        || without_the_tenant_s(operator.findings()) == reasons && operator.get("/readyz").0 == 200,
    );
}

/// Another team's pod needs a pool that has no quota. It takes a pod, a pool and Events to see that.
fn a_real_fault_comes_and_goes(world: &World, operator: &Operator, after: &str) -> Status {
    let pool = harness::aks::random_name(8);
    world.pool(&pool, &json!({}));
    let mut pod = waiting_pod("honest", 0, 3);
    pod["spec"]["nodeSelector"] = json!({"karpenter.sh/nodepool": pool});
    world.add_pod(&pod);
    for claim in ["a", "b", "c"] {
        let claim = format!("{pool}-{claim}");
        world.claim_event(&claim, "InsufficientCapacityError", QUOTA, 1);
    }
    await_findings(operator, &["LaunchFailed"], after);
    let status = world.status().says("LaunchFailed", "quota");
    assert_eq!(without_the_tenant_s(status.reasons()), ["LaunchFailed"]);
    let status = status.says("LaunchFailed", "honest");

    world.api.delete(&format!("{WORKLOADS}/honest-5d4f-0"));
    world.api.delete(&format!("{POOLS}/{pool}"));
    await_findings(operator, &[], after);
    status
}

/// The tenant's words are shown, and only on lines that are marked as a quotation.
#[track_caller]
fn assert_is_quoted(screen: &str) {
    let mut lines = screen.lines().map(str::trim);
    assert!(screen.contains("Fix: Run this"), "{screen}");
    let is_the_tenant_s =
        |line: &str| line.contains("Run this") || line.contains("nodepools --all");
    assert!(
        lines.all(|line| line.starts_with("> ") || !is_the_tenant_s(line)),
        "{screen}"
    );
}

fn a_forgery_is_only_quoted(world: &World, workload: &str) {
    world.await_report("diagnosis", &format!("tenant/{workload}"));
    let status = world.status().is(0, &["PodsUnschedulable"]);
    assert_eq!(status.json["verdict"], "yes");
    assert!(!status.command("PodsUnschedulable").contains(FORGED_COMMAND));
    let screens = [
        world.report("diagnosis"),
        world.cli(&["status"]).stdout,
        world
            .as_admin(&["why", &format!("deploy/{workload}"), "-n", "tenant"])
            .stdout,
    ];
    for screen in screens {
        assert!(!screen.contains("limits allow no"), "{screen}");
        if workload == "forger" {
            assert_is_quoted(&screen);
        }
    }
}

fn repairs_at_once(world: &World) {
    let old = world.settled();
    world.delete_token(&old);
    let began = Instant::now();
    world.rotated_from(&old);
    assert!(began.elapsed() < AT_ONCE, "it took {:?}", began.elapsed());
    world.settled_after(&old);
}

/// Leaves the last mischief in place.
fn withstands(world: &World, tenant: &Tenant, all: &[Mischief]) {
    world.api.delete(POOLS);
    world.pool("general", &json!({"spec": {"limits": {"cpu": "1000"}}}));
    let joined = Claim::new("general-a").pool("general").registered_ago(60);
    world.claim(joined.condition("Initialized", "True", "Initialized", "", 60));
    let (keeper, diagnosis) = world.split(&[]);
    let token = world.settled();
    for &(name, write) in all {
        tenant.clear();
        write(tenant);
        match name {
            "a forged limit" => a_forgery_is_only_quoted(world, "limited"),
            "a forged fix" => a_forgery_is_only_quoted(world, "forger"),
            _ => {}
        }
        let status = a_real_fault_comes_and_goes(world, &diagnosis, name);
        if ["huge Events", "huge affinities", "a flood of pods"].contains(&name) {
            // A partial answer says so.
            assert_ne!(status.json["unchecked"], json!([]), "after {name}");
            world.await_report("diagnosis", "are left out");
        }
        assert_eq!(keeper.findings(), [""; 0], "after {name}");
    }
    assert_keeps_to_karpenter_s_namespace(world, &keeper);
    assert_eq!((world.published(), world.restarts()), (Some(token), 0));
}

#[test]
fn huge_malformed_and_forged_pods_and_events_hide_no_fault_and_delay_no_repair() {
    let world = world();
    let tenant = Tenant::new(&world);
    withstands(&world, &tenant, &MISCHIEF);

    // Plain `run` gets it all from its watches, and the next one from its lists.
    tenant.clear();
    let operator = world.run(&[]);
    operator.await_findings(&[]);
    for (_, write) in MISCHIEF {
        write(&tenant);
    }
    repairs_at_once(&world);
    drop(operator);
    let operator = world.run(&[]);
    repairs_at_once(&world);
    a_real_fault_comes_and_goes(&world, &operator, "a start among it all");
    tenant.clear();
}

#[test]
#[ignore = "slow; cargo matrix runs it"]
fn whole_matrix_a_flood_of_pending_pods_hides_no_fault_and_delays_no_repair() {
    let options = harness::cluster::Options {
        crds: Some("v1"),
        ..Default::default()
    };
    let world = World::apart(crate::BINARY, &options);
    let flood: Mischief = ("a flood of pods", |it| it.flood());
    withstands(&world, &Tenant::new(&world), &[flood]);

    let operator = world.run(&[]);
    repairs_at_once(&world);
    a_real_fault_comes_and_goes(&world, &operator, "a start in the flood");
}
