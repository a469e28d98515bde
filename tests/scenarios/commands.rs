//! `status`, `sync`, `rotate` and `--dry-run`.

use chrono::{TimeDelta, Utc};
use harness::http::Request;
use harness::joinkeeper::Status;
use harness::karpenter::{Claim, Karpenter};
use harness::until;
use serde_json::json;

use crate::world;

#[test]
fn status_leads_with_the_verdict_ends_with_the_next_step_and_writes_nothing() {
    let world = world();
    let aks = world.add_token();
    world.start_karpenter(Karpenter::literal(&aks));
    let new = world.replace_token(&aks);
    let screen = world
        .cli(&["status"])
        .exits(1)
        .says(&format!("{} AKS or a person never usable", &new[..6]))
        .says(&format!("token {} (dead)", &aks[..6]))
        .stdout;
    assert!(
        screen.starts_with("New nodes cannot join") && screen.ends_with("Next: joinkeeper sync\n"),
        "{screen}"
    );
    assert!(!screen.contains('\u{1b}'));
    assert_eq!(world.proxy.count(Request::is_write), 0);
}

#[test]
fn status_does_not_blame_a_karpenter_that_holds_a_working_token_for_a_dead_one_in_the_secret() {
    let world = world();
    world.start_karpenter(Karpenter::literal(&world.add_token()));
    world.overwrite(&harness::aks::random_token());
    let screen = world
        .cli(&["status", "--source", "aks"])
        .exits(1)
        .says("TokenRejected")
        .stdout;
    assert!(
        screen.starts_with("Karpenter holds a token that works, but"),
        "{screen}"
    );
    assert!(
        screen.ends_with("Next: joinkeeper sync --source aks\n"),
        "{screen}"
    );
}

#[test]
fn status_in_json_names_the_published_token() {
    let world = world();
    let (_operator, own) = world.protected(&[]);
    let status = world.status().is(0, &[]).json;
    assert_eq!(
        status["token"],
        json!({"id": own[..6], "source": "own", "expires": harness::aks::stamp(world.expiry(&own).unwrap())})
    );
    assert_eq!(status["pods"][0]["holds"], json!([own[..6]]));
}

#[test]
fn status_with_too_few_rights_shows_what_it_can() {
    let world = world();
    let aks = world.add_token();
    world.start_karpenter(Karpenter::literal(&aks));
    let forbidden = r#"secrets is forbidden: User "me" cannot do that"#;
    world.proxy.inject(move |request| {
        if request.path.contains("/secrets") {
            harness::proxy::Fault::Reply(403, harness::proxy::status(403, forbidden))
        } else {
            harness::proxy::Fault::None
        }
    });
    world
        .cli(&["status", "-o", "wide"])
        .exits(3)
        .says("Could not check")
        .says(&format!("token {} (not checked)", &aks[..6]));
    world.proxy.heal();

    let nobody = json!({"token": world.account_token("default", &json!(null))});
    let status =
        Status::from(world.finish(&mut world.command_as(&nobody, &["status", "-o", "json"])));
    status
        .is(3, &["Forbidden"])
        .says("Forbidden", "list secrets in kube-system")
        .says("Forbidden", "list nodeclaims.karpenter.sh");
    world
        .finish(&mut world.command_as(&nobody, &["sync"]))
        .exits(3)
        .says("not allowed to get secrets in kube-system");
}

#[test]
fn a_laptop_follows_the_settings_that_the_operator_recorded() {
    let world = world();
    world.add_token();
    let group = ["--token-group", "system:bootstrappers:pool"];
    let (operator, first) = world.protected(&[
        "--source",
        "own",
        "--token-ttl",
        "10h",
        "--overlap",
        "2h",
        group[0],
        group[1],
    ]);
    let writes = world.writes();
    world
        .as_admin(&["sync"])
        .exits(0)
        .says("and Karpenter has it");
    assert_eq!(world.writes(), writes);

    world
        .as_admin(&["rotate"])
        .exits(0)
        .says("and Karpenter has it");
    let second = world.held();
    until("the old token is retired", || world.is_retired(&first));
    let hours_left =
        |token| (world.expiry(token).unwrap() - Utc::now() + TimeDelta::minutes(30)).num_hours();
    assert_eq!((hours_left(&second), hours_left(&first)), (10, 2));
    assert!(world.token(&second).unwrap()["data"]["auth-extra-groups"].is_string());
    world.await_passes();
    assert_eq!(
        (
            world.mints(),
            world.restarts(),
            operator.rotations("manual")
        ),
        (2, 1, 1)
    );
    drop(operator);

    let operator = world.run(&["--source", "aks"]);
    let aks = world.settled_after(&second);
    world.as_admin(&["sync"]).exits(0);
    world
        .as_admin(&["rotate"])
        .exits(2)
        .says("the source is aks");
    assert_eq!((world.settled(), world.mints()), (aks, 2));
    operator.await_findings(&[]);
}

#[test]
fn revoke_deletes_every_other_own_token_and_does_not_wait_for_launches() {
    let world = world();
    let aks = world.add_token();
    world.cli(&["sync", "--source", "own"]).exits(0);
    world.start_karpenter(Karpenter::wired());
    world.cli(&["rotate"]).exits(0);
    world.claim(Claim::new("launching"));
    let rotate = world.begin_rotation();
    until("it says what it waits for", || {
        rotate.log().contains("waiting for 1 NodeClaim to register")
    });
    drop(rotate);
    assert_eq!(world.own_tokens().len(), 3);

    world.cli(&["rotate", "--revoke"]).exits(0);
    assert_eq!(world.own_tokens(), [world.held()]);
    assert!(world.token(&aks).is_some());
    assert_eq!(world.events("TokenRevoked").len(), 3);
}

#[test]
fn sync_does_not_wait_for_what_cannot_be_done_now() {
    let world = world();
    world
        .cli(&["sync", "--source", "aks"])
        .exits(1)
        .says("NoUsableToken");
    world
        .cli(&["sync"])
        .exits(0)
        .says("NoOperator")
        .says("(in 29d23h)");
    world
        .cli(&["sync", "--source", "aks"])
        .exits(0)
        .says("still joinkeeper's own token, because AKS has none");
    world.api.delete(harness::aks::SECRETS);
    let aks = world.add_token();
    world.overwrite(&aks);
    world.start_karpenter(Karpenter::wired());
    world.claim(Claim::new("launching"));
    let outcome = world
        .cli(&["sync", "--source", "own", "--timeout", "1h"])
        .exits(0)
        .says("KarpenterStale");
    assert!(!outcome.stdout.contains("Karpenter has it") && world.held() == aks);
}

#[test]
fn sync_waits_out_a_budget_that_refuses_because_the_pod_is_starting() {
    let world = world();
    world.overwrite(&world.add_token());
    world.kubelet().set(|kubelet| kubelet.unready = true);
    world.deploy(Karpenter::wired());
    until("the pod runs", || {
        world
            .api
            .list("/api/v1/pods")
            .iter()
            .any(|pod| pod["status"]["phase"] == "Running")
    });
    world.budget(1);
    // With no operator, `auto` would keep AKS's token, and the pod might need no restart.
    let sync = world.start(&mut world.command(&["sync", "--source", "own"]));
    until("it is refused", || {
        sync.log()
            .contains("waiting for the eviction to be allowed")
    });
    world.kubelet().set(|kubelet| kubelet.unready = false);
    until("it ends", || sync.exit_status().is_some());
    assert!(
        sync.log().contains("and Karpenter has it"),
        "{}",
        sync.log()
    );
}

#[test]
fn a_dry_run_says_what_it_would_do_and_writes_nothing() {
    let world = world();
    world.overwrite(&harness::aks::random_token());
    world.start_karpenter(Karpenter::wired());
    let pod = world.kubelet().running()[0].pod.clone();
    // As an admin, so that a write would go through.
    world
        .as_admin(&["sync", "--dry-run"])
        .exits(0)
        .says("mint token")
        .says(&format!("evict pod {pod}"));
    world
        .as_admin(&["rotate", "--revoke", "--dry-run"])
        .exits(0)
        .says("(manual)");
    let operator = world.run(&["--dry-run"]);
    until("it says what it would do", || {
        operator.log().contains("dry run: would mint")
    });
    world.await_passes();
    assert_eq!(
        (
            operator.get("/readyz").0,
            operator.log().matches("would mint").count()
        ),
        (200, 1)
    );
    assert_eq!(world.proxy.count(Request::is_write), 0);
}
