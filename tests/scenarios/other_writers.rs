//! People, scripts and controllers that also write the target Secret.

use harness::aks::{SECRETS, random_token};
use harness::http::Request;
use harness::karpenter::{Claim, Karpenter, SECRET};
use harness::until;
use serde_json::json;

use crate::world;

#[test]
fn a_value_that_is_empty_a_placeholder_or_has_a_newline_is_replaced() {
    for value in ["", "CHANGE-ME", "{}\n"] {
        let world = world();
        let aks = world.add_token();
        world.overwrite(&value.replace("{}", &aks));
        world.start_karpenter(Karpenter::wired());
        world.cli(&["status"]).exits(1).says(if value.is_empty() {
            "missing or empty"
        } else {
            "a malformed token"
        });
        world.cli(&["sync", "--source", "aks"]).exits(0);
        assert_eq!((world.settled(), world.restarts()), (aks, 1));
    }
}

#[test]
fn an_immutable_secret_or_another_controller_s_is_left_alone() {
    let owner = json!([{"apiVersion": "external-secrets.io/v1", "kind": "ExternalSecret", "name": "vault", "uid": "1", "controller": true}]);
    for (immutable, owners, words) in [
        (true, json!([]), "is immutable"),
        (false, owner, "owned by ExternalSecret vault"),
    ] {
        let world = world();
        let dead = random_token();
        world.api.create(SECRETS, &json!({"metadata": {"name": SECRET, "ownerReferences": owners}, "immutable": immutable, "stringData": {"token": dead}}));
        world
            .cli(&["sync"])
            .exits(1)
            .says("SecretContested")
            .says(words);
        assert_eq!((world.writes(), world.published()), (0, Some(dead)));

        world.api.delete(&world.secret_path());
        world.cli(&["sync"]).exits(0);
    }
}

#[test]
fn pause_stops_every_write_but_the_report() {
    let world = world();
    let (operator, old) = world.protected(&[]);
    operator.await_findings(&[]);
    // Each log line with a reason has an Event. Which there are depends on how soon Karpenter was installed.
    until("the Events are out", || {
        let has_event =
            |line: &&serde_json::Value| line["reason"].is_string() && line["message"] != "cleared";
        world.events("").len() == operator.lines().iter().filter(has_event).count()
    });
    world.annotate("joinkeeper/paused", Some("true"));
    operator.await_findings(&["Paused"]);
    // The report is how a pause is told, so it alone goes on.
    let is_forbidden = |request: &Request| request.is_write() && !request.is_report();
    let writes = world.proxy.count(is_forbidden);
    world.delete_token(&old);
    operator.await_findings(&["NoUsableToken", "Paused", "TokenRejected"]);
    world.cli(&["rotate"]).exits(1).says("Paused");
    assert!(
        world.status().json["next"]
            .as_str()
            .unwrap()
            .ends_with("joinkeeper/paused-")
    );
    world.await_passes();
    assert_eq!(world.proxy.count(is_forbidden), writes);

    world.annotate("joinkeeper/paused", None);
    world.settled_after(&old);
}

#[test]
fn a_deleted_or_replaced_secret_is_repaired_with_the_same_token_and_no_restart() {
    let world = world();
    let (_operator, token) = world.protected(&[]);
    world.api.delete(&world.secret_path());
    assert_eq!(world.settled(), token);
    // `kubectl replace` keeps the value and drops the annotations.
    world.api.must(
        "PUT",
        &world.secret_path(),
        &json!({"metadata": {"name": SECRET}, "stringData": {"token": token}}),
    );
    world.settled();
    world.await_passes();
    assert_eq!(
        (world.settled(), world.mints(), world.restarts()),
        (token, 1, 0)
    );
    assert_eq!(world.note("settings")["source"], "auto");
}

#[test]
fn a_script_that_fights_back_with_a_working_value_wins_and_is_named() {
    let world = world();
    let aks = world.add_token();
    let (operator, own) = world.protected(&[]);
    let mut overwrites = 0;
    until("joinkeeper gives way", || {
        if world.published().as_ref() != Some(&aks) {
            world.overwrite(&aks);
            overwrites += 1;
        }
        world.note("record")["token"]["id"] == aks[..6]
    });
    operator.await_findings(&["SecretContested"]);
    world.status().says("SecretContested", "copy-script");
    world.await_passes();
    assert_eq!(
        (overwrites, world.mints(), world.published()),
        (3, 1, Some(aks.clone()))
    );
    assert_eq!((world.restarts(), world.held()), (0, own.clone()));
    assert_eq!(world.drained_after(&own), aks);

    world.delete_token(&aks);
    assert!(
        world.joins(&world.settled_after(&aks)),
        "a dead value is repaired all the same"
    );
}

#[test]
fn a_rotation_that_the_operator_undoes_is_not_made_again() {
    let world = world();
    let aks = world.add_token();
    let _running = world.protected(&["--source", "aks"]);
    // A launch holds up the restart, so `rotate` is still there when the operator answers.
    world.claim(Claim::new("launching"));
    world
        .as_admin(&["rotate", "--source", "own"])
        .exits(1)
        .says("has recorded --source aks")
        .says("no new token");
    assert_eq!((world.published(), world.mints()), (Some(aks), 1));
}
