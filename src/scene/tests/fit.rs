//! Which pools are ruled out for a pod. The only pool is full, so a pod that it might serve makes an error.

use super::*;
use crate::model::{Limit, NodeRequirement, Taint, Toleration};

/// Such as `team In a b`.
fn requirement(words: &str) -> NodeRequirement {
    let mut words = words.split(' ').map(str::to_owned);
    NodeRequirement {
        key: words.next().unwrap(),
        operator: words.next().unwrap(),
        values: words.collect(),
    }
}

fn full_pool() -> Scene {
    let mut scene = healthy();
    scene.node("aks-vm");
    scene.pool("default").limits = vec![Limit {
        resource: "cpu".into(),
        used: "2".into(),
        allowed: "2".into(),
        amounts: Some((2.0, 2.0)),
    }];
    scene
}

fn is_ruled_out(scene: &mut Scene) -> bool {
    match scene.reasons()[..] {
        ["PodsUnschedulable"] => true,
        ["NodePoolAtLimit"] => false,
        ref other => panic!("{other:?}"),
    }
}

#[test]
fn only_a_label_that_the_pool_cannot_give_rules_it_out() {
    // The pool's requirement, the pod's terms, and whether that rules it out.
    let cases: [(&str, &[&str], bool); 16] = [
        ("team In a b", &["team In b c"], false),
        ("team In a b", &["team In c"], true),
        ("team In a", &["team In c", "team In a"], false),
        ("team In a", &["team NotIn a"], true),
        ("team In a", &["team DoesNotExist"], true),
        ("team NotIn a", &["team Exists"], false),
        ("team NotIn a", &["team DoesNotExist"], false),
        ("team Exists", &["team In c"], false),
        ("team In a", &["other NotIn a"], false),
        ("team In a", &["other Exists"], true),
        (
            "team In a",
            &["topology.kubernetes.io/zone In east-1"],
            false,
        ),
        (
            "team In a",
            &["kubernetes.azure.com/agentpool In user"],
            true,
        ),
        ("team In a", &["kubernetes.io/os In windows"], true),
        (
            "kubernetes.io/arch In amd64",
            &["beta.kubernetes.io/arch In arm64"],
            true,
        ),
        ("cores Lt 6", &["cores Gt 4"], false),
        ("cores Lt 5", &["cores Gt 4"], true),
    ];
    for (offered, terms, expected) in cases {
        let mut scene = full_pool();
        scene.pool("default").requirements = vec![requirement(offered)];
        let demands = scene.wait("web").demands.as_mut().unwrap();
        demands.placement.affinity = terms.iter().map(|term| vec![requirement(term)]).collect();
        assert_eq!(is_ruled_out(&mut scene), expected, "{offered}, {terms:?}");
    }
}

#[test]
fn a_taint_rules_a_pool_out_until_it_is_tolerated() {
    let mut scene = full_pool();
    scene.pool("default").taints = vec![Taint {
        key: "gpu".into(),
        value: String::new(),
        effect: "NoSchedule".into(),
    }];
    scene.wait("web");
    assert!(is_ruled_out(&mut scene));
    scene
        .wait("web")
        .demands
        .as_mut()
        .unwrap()
        .placement
        .tolerations = vec![Toleration::default()];
    assert!(!is_ruled_out(&mut scene));
}
