use std::sync::Arc;

use super::open_joins;
use crate::keep::postmortem::recent_joins;
use crate::keep::revoked::certificates;
use crate::model::Why::{self, NoClaim, RunningNode};
use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Span, Time};
use crate::model::{
    Departures, FailureKind, Inquiry, JoinRequest, JoinStage, MOST_UNEXPECTED, NO_NODE, Owner,
    StoredState, Write,
};
use crate::scene::{Change, START, Scene, claim, failure};

/// When the first request of a test is made.
const ASKED: Time = Time::from_timestamp(START.timestamp() + 3600, 0).unwrap();

/// An operator that has watched since the start.
fn watching() -> Scene {
    let mut scene = Scene::holding("zzaaaa");
    departures(&mut scene).watch_began(START);
    scene.background.requests = Ok(Arc::default());
    scene.now = ASKED;
    scene
}

fn departures(scene: &mut Scene) -> &mut Departures {
    Arc::make_mut(&mut scene.background.departures)
}

fn ask<'a>(scene: &'a mut Scene, token: &str, node: &str) -> &'a mut JoinRequest {
    let request = JoinRequest {
        node: node.into(),
        token_id: token.into(),
        created: scene.now,
        stage: JoinStage::Issued,
    };
    let requests = Arc::make_mut(scene.background.requests.as_mut().unwrap());
    let entry = requests.entry(format!("{} {}", scene.now, requests.len()));
    Arc::make_mut(entry.or_insert(request.into()))
}

fn launched(scene: &mut Scene) {
    scene.set_claims([claim("vm", START).launched_at(START)]);
}

fn registered(scene: &mut Scene, at: Time) {
    scene.set_claims([claim("vm", at - MINUTE).registered_at(at)]);
}

fn gone(scene: &mut Scene, at: Time) {
    departures(scene).add(["aks-vm".to_owned()], at);
}

/// A pass, the inquiry that it asks for, and the next pass. Every Node has been ready since `ready`, if that is given.
fn inquire(scene: &mut Scene, ready: Option<Time>) -> Vec<Why> {
    scene.now += SECOND * 20;
    scene.findings();
    let doubts = scene.diagnosed().audit.doubts(&scene.facts());
    let ready_since = doubts
        .iter()
        .filter_map(|doubt| Some((doubt.request.node.clone(), ready?)))
        .collect();
    scene.lookups.inquiry = Inquiry {
        at: scene.now,
        doubts,
        ready_since,
    };
    scene.findings();
    assert_eq!(
        scene.diagnosed().audit.doubts(&scene.facts()),
        [],
        "no request is looked into twice"
    );
    open_joins(&scene.facts())
        .iter()
        .map(|join| join.why)
        .collect()
}

/// Carries out the planned writes, and counts them. Nothing but the annotations may be written.
fn store(scene: &mut Scene) -> usize {
    let writes = scene.planned();
    for write in &writes {
        let Write::UpdateState(state) = write else {
            panic!("{write:?}")
        };
        scene.target().state = StoredState::read(&state.annotations());
    }
    writes.len()
}

fn restart(scene: &mut Scene) {
    let fresh = watching();
    (scene.memory, scene.background) = (fresh.memory, fresh.background);
}

#[test]
#[rustfmt::skip]
fn a_request_is_unexpected_only_if_that_is_certain() {
    // Each begins with a request for aks-vm. The span says how long after it the Node became ready, if it is.
    let cases: &[(&str, Change, Option<Span>, &[Why])] = &[
        ("no claim", |_| (), None, &[NoClaim]),
        ("no claim, and a Node", |_| (), Some(SECOND), &[NoClaim]),
        ("no claim, twice", |s| { ask(s, "zzaaaa", "aks-vm"); }, None, &[NoClaim]),
        ("a claim that went long before", |s| gone(s, ASKED - MINUTE * 6), None, &[NoClaim]),
        ("made while joinkeeper was down, and its Node runs", |s| departures(s).watch_began(ASKED + SECOND), Some(SECOND), &[NoClaim]),
        ("a subject that names no node", |s| { launched(s); ask(s, "zzaaaa", NO_NODE); }, None, &[NoClaim]),
        ("never approved", |s| { launched(s); ask(s, "zzaaaa", "x").stage = JoinStage::CsrDenied }, None, &[NoClaim]),
        ("a token that is revoked by now", |s| { launched(s); s.origin("zzaaaa").revokes = vec!["zzgone".into()]; ask(s, "zzgone", "x"); }, None, &[NoClaim]),
        ("a node of Karpenter's that runs well", |s| registered(s, START), Some(-HOUR), &[RunningNode]),
        ("a node that runs well, and Karpenter has not noticed", launched, Some(-MINUTE), &[RunningNode]),
        ("a node of AKS's that runs well", |_| (), Some(-DAY), &[RunningNode]),

        ("a claim that waits for its VM", launched, None, &[]),
        ("a claim that has registered since", |s| registered(s, ASKED + SECOND), Some(SECOND), &[]),
        ("a claim that is deleted just after its VM asked", |s| gone(s, ASKED + SECOND), None, &[]),
        ("a claim that is deleted just before", |s| gone(s, ASKED - MINUTE), None, &[]),
        ("a kubelet that retries", |s| { launched(s); s.now += SECOND; ask(s, "zzaaaa", "aks-vm"); }, Some(SECOND), &[]),
        ("a reimaged VM whose Node is down", |s| registered(s, START), None, &[]),
        ("a reimaged VM whose Node is back", |s| registered(s, START), Some(SECOND * 5), &[]),
        ("AKS's pool with AKS's token", |s| { launched(s); s.add("aaaaaa"); ask(s, "aaaaaa", "aks-system-0"); }, None, &[]),
        ("another install's token", |s| { launched(s); s.add("zzelse").owner = Owner::OtherInstall("a/b".into()); ask(s, "zzelse", "x"); }, None, &[]),
        ("a token of which nothing is known", |s| { launched(s); ask(s, "zzelse", "x"); }, None, &[]),
        ("claims that cannot be read", |s| s.background.claims = Err(failure(FailureKind::Forbidden)), Some(SECOND), &[]),
        ("made while joinkeeper was down, and its claim is gone", |s| departures(s).watch_began(ASKED), None, &[]),
        ("a watch of claims that has broken", |s| departures(s).watch_ended(), None, &[]),
        ("a claim that went too long ago to be remembered", |s| { gone(s, ASKED); departures(s).add([], ASKED + HOUR) }, None, &[]),
        ("more claims gone than are remembered", |s| { gone(s, ASKED); departures(s).add((0..5000).map(|n| n.to_string()), ASKED) }, None, &[]),
    ];
    for (name, change, ready, expected) in cases {
        let mut scene = watching();
        ask(&mut scene, "zzaaaa", "aks-vm");
        change(&mut scene);
        assert_eq!(inquire(&mut scene, ready.map(|span| ASKED + span)), *expected, "{name}");
        assert_eq!(scene.reasons().contains(&"UnexpectedJoin"), !expected.is_empty(), "{name}");
        assert_eq!(scene.writes(), "", "{name}: it only reports");
    }
}

#[test]
fn an_ordinary_join_costs_no_read_and_no_write() {
    let mut scene = watching();
    ask(&mut scene, "zzaaaa", "aks-vm");
    registered(&mut scene, ASKED + SECOND);
    assert_eq!(
        (
            scene.reasons(),
            scene.diagnosed().audit.doubts(&scene.facts()),
            store(&mut scene)
        ),
        (vec![], vec![], 0)
    );
}

#[test]
fn the_evidence_outlives_the_request_the_process_and_the_annotation_for_a_week() {
    let mut scene = watching();
    ask(&mut scene, "zzaaaa", "thief");
    inquire(&mut scene, None);
    assert_eq!([store(&mut scene), store(&mut scene)], [1, 0]);
    restart(&mut scene);
    let message = &scene.findings()[0].message;
    assert!(
        message.contains(
            "At 2027-01-15T09:00:00Z, token zzaaaa got a certificate for thief, which no NodeClaim"
        ),
        "{message}"
    );

    scene.target().state.unexpected.joins.clear();
    assert_eq!(store(&mut scene), 1);
    scene.now = ASKED + DAY * 7 - SECOND;
    assert_eq!(scene.reasons(), ["UnexpectedJoin"]);
    scene.now += SECOND;
    assert_eq!((scene.reasons(), store(&mut scene)), (vec![], 0));
}

#[test]
fn a_review_clears_what_came_before_it_and_nothing_later() {
    let mut scene = watching();
    ask(&mut scene, "zzaaaa", "thief");
    inquire(&mut scene, None);
    store(&mut scene);
    for (name, reviewed, expected) in [
        ("too early", ASKED - SECOND, vec!["UnexpectedJoin"]),
        ("a time to come", ASKED + DAY, vec!["UnexpectedJoin"]),
        ("in time", ASKED, vec![]),
    ] {
        scene.target().reviewed = Some(reviewed);
        assert_eq!(
            (scene.reasons(), store(&mut scene)),
            (expected, 0),
            "{name}"
        );
    }
    ask(&mut scene, "zzaaaa", "thief");
    assert_eq!(inquire(&mut scene, None), [NoClaim]);
}

#[test]
fn a_flood_neither_pushes_out_the_first_evidence_nor_causes_a_flood_of_writes() {
    let mut scene = watching();
    let mut writes = 0;
    for number in 0..100 {
        ask(&mut scene, "zzaaaa", &format!("thief-{number}"));
        inquire(&mut scene, None);
        writes += store(&mut scene);
    }
    let kept = &scene.target().state.unexpected.joins;
    assert_eq!(
        (writes, kept.len(), kept[0].node.as_str()),
        (MOST_UNEXPECTED, MOST_UNEXPECTED, "thief-0")
    );
    assert!(scene.findings()[0].message.contains("at least 20 joins"));
    assert_eq!(recent_joins(&scene.diagnosed()).len(), 70);

    scene.target().reviewed = Some(scene.now - SECOND);
    ask(&mut scene, "zzaaaa", "another");
    assert_eq!(
        (inquire(&mut scene, None), store(&mut scene)),
        (vec![NoClaim], 1)
    );
    assert_eq!(scene.target().state.unexpected.joins.len(), MOST_UNEXPECTED);
}

#[test]
fn a_thief_who_asks_again_is_news_only_on_a_later_day() {
    let mut scene = watching();
    for (pause, kept) in [(Span::zero(), 1), (HOUR, 1), (DAY, 2)] {
        scene.now += pause;
        ask(&mut scene, "zzaaaa", "thief");
        inquire(&mut scene, None);
        store(&mut scene);
        assert_eq!(scene.target().state.unexpected.joins.len(), kept);
    }
}

#[test]
fn a_certificate_that_is_issued_late_is_noted() {
    let mut scene = watching();
    ask(&mut scene, "zzaaaa", "thief").stage = JoinStage::CsrPending;
    inquire(&mut scene, None);
    assert!(
        store(&mut scene) == 1
            && scene.findings()[0]
                .message
                .contains("asked for a certificate")
    );
    let requests = Arc::make_mut(scene.background.requests.as_mut().unwrap());
    for request in requests.values_mut() {
        Arc::make_mut(request).stage = JoinStage::Issued;
    }
    assert!(store(&mut scene) == 1 && scene.findings()[0].message.contains("got a certificate"));
}

#[test]
fn the_next_command_revokes_the_token_and_never_marks_the_joins_as_reviewed() {
    let mut scene = watching();
    scene.origin("zzolda").retired = true;
    ask(&mut scene, "zzolda", "thief");
    inquire(&mut scene, None);
    assert_eq!(
        scene.findings()[0].command.as_deref(),
        Some("joinkeeper rotate --revoke")
    );
    scene.delete("zzolda");
    let finding = scene.findings().remove(0);
    let review = "\n  kubectl -n kube-system annotate secret target --overwrite joinkeeper/reviewed=2027-01-15T09:00:00Z";
    assert!(finding.command.is_none() && finding.advice().ends_with(review));
}

#[test]
fn a_revocation_lists_the_certificates_with_the_unexpected_ones_first() {
    let mut scene = watching();
    ask(&mut scene, "zzaaaa", "thief");
    inquire(&mut scene, None);
    launched(&mut scene);
    ask(&mut scene, "zzaaaa", "aks-vm");
    ask(&mut scene, "zzaaaa", "aks-gone");
    ask(&mut scene, "zzaaaa", "aks-pending").stage = JoinStage::CsrPending;
    ask(&mut scene, "aaaaaa", "aks-system-0");
    let list = |scene: &Scene| certificates(&scene.diagnosed(), &["zzaaaa".to_owned()].into());
    let text = list(&scene);
    assert_eq!(
        text.lines()
            .filter(|line| line.starts_with("  "))
            .collect::<Vec<_>>(),
        [
            "  2027-01-15T09:00:00Z  zzaaaa  thief  UNEXPECTED: no NodeClaim explains it",
            "  2027-01-15T09:00:20Z  zzaaaa  aks-gone  (has no NodeClaim now)",
            "  2027-01-15T09:00:20Z  zzaaaa  aks-vm",
        ]
    );
    assert!(text.contains("outlives its token") && text.contains("az aks rotate-certs"));
    scene.background.requests = Err(failure(FailureKind::Forbidden));
    assert!(list(&scene).contains("thief") && list(&scene).contains("not allowed to"));
}

#[test]
#[rustfmt::skip]
fn the_last_join_is_that_of_a_claim_with_the_held_token() {
    let cases: &[(&str, Change, Option<Time>)] = &[
        ("none", |_| (), None),
        ("a registered claim", |s| { ask(s, "zzaaaa", "aks-vm"); registered(s, ASKED) }, Some(ASKED)),
        ("one that is gone by now", |s| { ask(s, "zzaaaa", "aks-vm"); registered(s, ASKED); s.findings(); s.set_claims([]) }, Some(ASKED)),
        ("a certificate and no Node", |s| { ask(s, "zzaaaa", "aks-vm"); launched(s) }, None),
        ("a thief", |s| { ask(s, "zzaaaa", "thief"); }, None),
        ("a thief in a node's name", |s| { ask(s, "zzaaaa", "aks-vm"); registered(s, START) }, None),
        ("another token", |s| { s.add("aaaaaa"); ask(s, "aaaaaa", "aks-vm"); registered(s, ASKED) }, None),
        ("a request that is collected", |s| {  registered(s, ASKED); s.now += HOUR }, Some(ASKED)),
        ("a claim from before the token was held", |s| {  registered(s, START) }, None),
    ];
    for (name, change, expected) in cases {
        let mut scene = watching();
        change(&mut scene);
        scene.findings();
        assert_eq!(scene.diagnosed().audit.last_join(&scene.facts()), *expected, "{name}");
    }
}
