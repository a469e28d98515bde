//! What the operator makes of claims as time passes, and as their evidence goes.

use std::sync::Arc;

use super::*;
use crate::model::time::{HOUR, MINUTE, SECOND, Time};
use crate::model::{Claim, Event, FailureKind, JoinRequest, JoinStage};
use crate::scene::{START, claim, failure, pod, remark};

fn launched(name: &str, at: Time) -> Claim {
    claim(name, at).launched_at(at)
}

fn joined(name: &str, at: Time) -> Claim {
    claim(name, at).registered_at(at)
}

/// Karpenter has deleted the claim, and left an Event.
fn fail(scene: &mut Scene, name: &str, code: &str) {
    let event = Event {
        about: name.into(),
        last: scene.now,
        launch_error: Some(Box::new(remark(code))),
        ..Event::default()
    };
    Arc::make_mut(&mut scene.objects.cluster_events.items).insert(name.into(), event.into());
}

fn judged(scene: &mut Scene) -> (Answer, String) {
    let (answer, findings) = scene.judged();
    (
        answer,
        itertools::join(findings.iter().map(|it| it.reason), " "),
    )
}

#[track_caller]
fn expect(scene: &mut Scene, answer: Answer, reasons: &str) {
    assert_eq!(judged(scene), (answer, reasons.to_owned()));
}

#[track_caller]
fn expect_nothing(scene: &mut Scene) {
    expect(scene, Yes, "");
}

#[test]
fn a_failure_is_an_error_while_it_is_there_or_tried_again_and_is_forgotten_in_half_an_hour() {
    let denied = claim("vm", START).refused("Denied");
    for (failed, reason) in [
        (denied, "LaunchFailed"),
        (launched("vm", START), "JoinsStuck"),
    ] {
        let mut scene = healthy();
        scene.now += MINUTE * 5;
        scene.set_claims([failed]);
        expect(&mut scene, No, reason);
        scene.set_claims([]);
        scene.now += MINUTE * 5;
        expect(&mut scene, Unknown, "NodePoolDegraded");
        scene.set_claims([claim("again", scene.now)]);
        expect(&mut scene, No, reason);
        scene.set_claims([]);
        scene.now += MINUTE * 25;
        expect_nothing(&mut scene);
    }
}

#[test]
fn a_gpu_has_three_times_as_long_to_join() {
    let mut scene = healthy();
    let mut gpu = launched("vm", START);
    gpu.has_gpu = true;
    scene.set_claims([gpu]);
    scene.now += MINUTE * 15 - SECOND;
    expect_nothing(&mut scene);
    scene.now += SECOND;
    expect(&mut scene, No, "JoinsStuck");
}

#[test]
fn one_bad_vm_of_a_batch_is_a_warning_and_most_of_a_batch_an_error() {
    let mut scene = healthy();
    scene.now += MINUTE * 6;
    let late = START + SECOND;
    scene.set_claims([joined("a", START), joined("b", START), launched("c", late)]);
    expect(&mut scene, Yes, "NodePoolDegraded");
    scene.set_claims([joined("a", START), launched("b", late), launched("c", late)]);
    expect(&mut scene, No, "JoinsStuck");
}

#[test]
fn a_failure_stays_outranked_when_the_claim_that_joined_after_it_is_gone() {
    let mut scene = healthy();
    fail(&mut scene, "default-a", "Denied");
    expect(&mut scene, No, "LaunchFailed");
    scene.now += MINUTE;
    scene.set_claims([joined("later", scene.now)]);
    expect_nothing(&mut scene);
    scene.set_claims([]);
    expect_nothing(&mut scene);
}

#[test]
fn a_shortage_is_a_fault_once_karpenter_has_had_time_to_fall_back() {
    let mut scene = healthy();
    fail(&mut scene, "default-a", "SKUNotAvailable");
    expect_nothing(&mut scene);
    scene.now += MINUTE;
    expect(&mut scene, No, "LaunchFailed");
    scene.set_claims([launched("fallback", scene.now)]);
    expect_nothing(&mut scene);
}

#[test]
fn claims_that_cannot_be_read_neither_clear_nor_become_overdue() {
    for (age, answer, reasons) in [
        (MINUTE, Unknown, "ApiUnavailable"),
        (MINUTE * 5, No, "JoinsStuck ApiUnavailable"),
    ] {
        let mut scene = healthy();
        scene.set_claims([launched("vm", START - age)]);
        scene.findings();
        scene.background.claims = Err(failure(FailureKind::Unavailable));
        scene.now += HOUR;
        expect(&mut scene, answer, reasons);
    }
}

#[test]
fn only_claims_made_while_the_dead_token_was_held_are_doomed() {
    let mut scene = healthy();
    scene.add("aaaaaa");
    scene.delete("zzaaaa");
    scene.set_claims([launched("before", START - SECOND)]);
    expect(&mut scene, No, "TokenRejected");
    scene.set_claims([launched("during", START)]);
    expect(&mut scene, No, "TokenRejected ClaimsDoomed");
    // A VM with a certificate needs no token.
    let request = JoinRequest {
        node: "aks-during".into(),
        token_id: String::new(),
        created: START,
        stage: JoinStage::Issued,
    };
    scene.objects.requests.items = Arc::new([(String::new(), request.into())].into());
    expect(&mut scene, No, "TokenRejected");
}

/// The repair is noticed late, and dated by the new pod, a minute after the start.
fn repaired() -> Scene {
    let mut scene = Scene::rotated("aaaaaa", "zzbbbb");
    scene.delete("aaaaaa");
    scene.target().state.history = scene.plan().history;
    *scene.pods() = vec![pod("fresh", START + MINUTE)];
    scene.now += MINUTE * 3;
    scene.target().state.history = scene.plan().history;
    scene
}

#[test]
fn a_repaired_token_explains_only_the_vms_that_were_made_before_the_repair() {
    let mut scene = repaired();
    scene.now += MINUTE * 5;
    scene.set_claims([launched("before", START + MINUTE - SECOND)]);
    expect(&mut scene, Yes, "ClaimsDoomed");
    scene.set_claims([launched("after", START + MINUTE)]);
    expect(&mut scene, No, "JoinsStuck");
}

#[test]
fn a_repaired_token_explains_the_pool_s_condition_only_until_a_later_vm_has_failed() {
    let mut scene = repaired();
    scene.pool("default").first_failure = Some(remark("RegistrationFailed"));
    scene.now += HOUR;
    scene.set_claims([launched("new", scene.now)]);
    scene.wait("web").since = scene.now;
    expect_nothing(&mut scene);
    scene.wait("web").since = START;
    expect(&mut scene, No, "JoinsStuck");
}

#[test]
fn the_expiry_of_a_retired_token_explains_no_failed_join() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    *scene.pods() = vec![pod("fresh", START)];
    scene.delete("zzaaaa");
    scene.pool("default").first_failure = Some(remark("RegistrationFailed"));
    expect_nothing(&mut scene);
    scene.now += HOUR;
    expect(&mut scene, Unknown, "NodePoolDegraded");
}

#[test]
fn a_fallback_with_a_gpu_is_given_a_gpu_s_time() {
    let mut scene = healthy();
    fail(&mut scene, "default-a", "AllocationFailed");
    Arc::make_mut(
        Arc::make_mut(&mut scene.objects.cluster_events.items)
            .get_mut("default-a")
            .unwrap(),
    )
    .reason = "AsyncProvisioningError".into();
    let mut fallback = launched("fallback", START + SECOND * 20);
    fallback.has_gpu = true;
    scene.set_claims([fallback]);
    scene.now += MINUTE * 12;
    expect_nothing(&mut scene);
}

#[test]
fn silence_counts_unless_events_of_the_pod_s_own_namespace_are_left_out() {
    for (namespace, answer, reasons) in [
        (Some("other"), Unknown, "PodsUnschedulable"),
        (Some("shop"), Yes, ""),
        (None, Yes, ""),
    ] {
        let mut scene = healthy();
        scene.wait("web");
        let gap = (
            namespace.map(str::to_owned),
            failure(FailureKind::Unavailable),
        );
        scene.objects.pod_events.left_out = [gap].into();
        expect(&mut scene, answer, reasons);
    }
}

#[test]
fn a_pod_that_was_told_nothing_waits_for_the_failing_pool_s_vm_although_another_pool_works() {
    let mut scene = healthy();
    scene.pool("spare");
    scene.wait("web");
    scene.set_claims([launched("vm", START - MINUTE * 9)]);
    let (answer, findings) = scene.judged();
    assert_eq!((answer, findings.len()), (No, 1));
    assert!(
        findings[0]
            .message
            .contains("Waiting for it: 1 pod of shop/web")
    );
}

#[test]
fn a_node_that_takes_no_pods_does_not_clear_while_claims_cannot_be_read() {
    let mut scene = healthy();
    let mut unusable = joined("vm", START - MINUTE * 5);
    unusable.remark = Some(Box::new(remark("NodeNotReady")));
    scene.set_claims([unusable]);
    expect(&mut scene, No, "NodesNotReady");
    scene.background.claims = Err(failure(FailureKind::Unavailable));
    scene.now += HOUR;
    expect(&mut scene, No, "NodesNotReady ApiUnavailable");
}
