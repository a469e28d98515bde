//! The diagnosis where it sees only a part: without a token, and with fewer rights.

use harness::karpenter::{Claim, Karpenter, condition};
use harness::proxy::{Fault, status};
use serde_json::json;

use crate::watched::Watched;
use crate::world;

#[test]
fn a_provision_mode_without_a_token_gets_none_and_the_rest_is_judged() {
    let mode = json!({"metadata": {"name": "settings"}, "stringData": {"PROVISION_MODE": "aksmachineapi"}});
    let by_reference = json!([{"name": "PROVISION_MODE", "valueFrom": {"secretKeyRef": {"name": "settings", "key": "PROVISION_MODE"}}}]);
    let world = world();
    world.api.create(harness::aks::SECRETS, &mode);
    let mut operator = None;
    for (field, value) in [
        (
            "env",
            json!([{"name": "PROVISION_MODE", "value": "aksmachineapi"}]),
        ),
        ("args", json!(["--provision-mode=aksmachineapiheaderbatch"])),
        ("env", by_reference),
        ("envFrom", json!([{"secretRef": {"name": "settings"}}])),
    ] {
        let mut karpenter = Karpenter::literal("abcdef.0123456789abcdef");
        karpenter.pod()["containers"][0][field] = value;
        world.start_karpenter(karpenter);
        operator.get_or_insert_with(|| world.run(&["--recheck-interval", "1s"]));
        assert_eq!(world.status().is(0, &[]).json["verdict"], "yes", "{field}");
        world
            .cli(&["sync"])
            .exits(0)
            .says("uses no bootstrap token");
    }
    let operator = operator.unwrap();
    world.claim(Claim::new("stuck").launched(9));
    operator.await_findings(&["JoinsStuck"]);
    assert_eq!(
        (world.mints(), world.published(), operator.get("/readyz").0),
        (0, None, 200)
    );
    assert!(
        !operator
            .get("/metrics")
            .1
            .contains("joinkeeper_token_valid{")
    );
}

#[test]
fn with_fewer_rights_the_rest_is_judged_and_the_verdict_is_never_yes() {
    let it = Watched::new(world());
    let refuse = |what: &'static str| {
        it.world.proxy.inject(move |request| {
            if request.path.contains(what) {
                Fault::Reply(403, status(403, r#"User "a" cannot list this"#))
            } else {
                Fault::None
            }
        });
    };
    for (path, right) in [
        ("/events?", "list events"),
        ("/api/v1/pods?", "list pods"),
        ("/nodepools", "list nodepools"),
        ("/aksnodeclasses", "list aksnodeclasses"),
    ] {
        refuse(path);
        assert_eq!(it.world.status().is(0, &[]).json["verdict"], "unknown");
        it.world
            .cli(&["status"])
            .exits(0)
            .says("Not checked")
            .says(right);
    }
    // The chart grants the operator these reads, so for it a refusal is a fault.
    refuse("/events?");
    it.operator.await_findings(&["Forbidden"]);

    refuse("/secrets");
    it.world
        .status()
        .is(3, &["Forbidden"])
        .says("Forbidden", "the token is not checked");
    let invalid = condition("Ready", "False", "NodePoolValidationFailed", "", 5);
    it.world
        .pool("default", &json!({"status": {"conditions": [invalid]}}));
    it.world.status().is(1, &["Forbidden", "NodePoolBlocked"]);
}
