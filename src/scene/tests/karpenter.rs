use super::*;
use crate::model::time::{MINUTE, SECOND};
use crate::model::{Pod, Wiring};
use crate::scene::trouble;
use crate::scene::{START, Scene, pod, value};

const KEPT_APART: &str = "1 node(s) didn't match pod anti-affinity rules";

/// Leaves no pod ready, and puts first a peer that the scheduler has refused for this reason.
fn add_pending_peer(scene: &mut Scene, why: &str) {
    for pod in scene.pods() {
        pod.ready = false;
        pod.node = Some("system".into());
    }
    let peer = Pod {
        ready: false,
        started: None,
        node: None,
        trouble: trouble("Unschedulable", why),
        ..pod("peer", scene.now)
    };
    scene.pods().insert(0, peer);
}

#[test]
#[rustfmt::skip]
fn of_a_pod_that_is_not_scheduled() {
    check(healthy, &[
        ("alone",
            |s| { s.pods().clear(); add_pending_peer(s, "1 node(s) were unschedulable") },
            No, &["KarpenterDown"], "Pod peer cannot be scheduled"),
        ("while its peer starts",
            |s| add_pending_peer(s, "1 Insufficient memory"),
            No, &[], NOTHING),
        ("while its peer crashes",
            |s| { s.pods()[0].trouble = trouble("CrashLoopBackOff", ""); add_pending_peer(s, KEPT_APART) },
            No, &["KarpenterDown"], "keeps crashing"),
        ("while its peer never becomes ready",
            |s| { s.pods()[0].name = "slow".into(); add_pending_peer(s, KEPT_APART); s.now += MINUTE * 2 },
            No, &["KarpenterDown"], "Pod slow has not been ready"),
        ("just after its peer has gone",
            |s| { s.pods().clear(); add_pending_peer(s, KEPT_APART) },
            No, &[], NOTHING),
        ("two minutes after its peer has gone",
            |s| { s.pods().clear(); add_pending_peer(s, KEPT_APART); s.now += MINUTE * 2 },
            No, &["KarpenterDown"], KEPT_APART),
    ]);
}

#[test]
#[rustfmt::skip]
fn of_karpenter_and_its_secret() {
    check(healthy, &[
        ("no Karpenter",
            remove_karpenter,
            Unknown, &["KarpenterNotFound"], "matches app=karpenter"),
        ("no pod, just now",
            |s| s.pods().clear(),
            No, &[], NOTHING),
        ("no pod for two minutes",
            |s| { s.pods().clear(); s.findings(); s.now += MINUTE * 2 },
            No, &["KarpenterDown"], "has no pod"),
        ("unready for under two minutes",
            |s| { s.pods()[0].ready = false; s.now += MINUTE * 2 - SECOND },
            No, &[], NOTHING),
        ("unready for two minutes",
            |s| { s.pods()[0].ready = false; s.now += MINUTE * 2 },
            No, &["KarpenterDown"], "has not been ready since"),
        ("scaled to zero",
            |s| { s.pods().clear(); s.snapshot.deployments.as_mut().unwrap()[0].replicas = 0 },
            No, &["KarpenterDown"], "--replicas=1"),
        ("token typed into a flag",
            |s| type_in(s, "zzaaaa", true),
            Yes, &["NotWired"], "Remove the flag"),
        ("token typed into a variable",
            |s| type_in(s, "zzaaaa", false),
            Yes, &["NotWired"], "patch deployment"),
        ("token typed in, with no Secret",
            |s| { type_in(s, "zzaaaa", false); s.snapshot.target = Ok(None) },
            Yes, &["NotWired"], "First put a working token"),
        ("AKS's token typed in",
            |s| { type_in(s, "aaaaaa", false); s.add("aaaaaa"); },
            Yes, &["NotWired"], "If it is AKS's"),
        ("a dead token typed into a pod that is being replaced",
            |s| s.pods()[0].spec.wiring = Wiring::Literal { value: value("aaaaaa"), in_flag: false },
            No, &["TokenRejected"], "wait --for=delete pod"),
        ("and its ReplicaSet keeps it", |s| { s.pods()[0].spec.wiring = Wiring::Literal { value: value("aaaaaa"), in_flag: false }; s.pods()[0].replica_set = Some("old".into()) }, No, &["TokenRejected"], "scale replicaset 'old' --replicas=0"),
        ("token read from elsewhere",
            |s| set_specs(s, |it| it.wiring = Wiring::Elsewhere("there".into())),
            Unknown, &["NotWired"], "from there"),
        ("Secret paused",
            |s| s.target().paused = true,
            Yes, &["Paused"], "-n kube-system annotate secret target joinkeeper/paused-"),
        ("Secret immutable",
            |s| s.target().immutable = true,
            Yes, &["SecretContested"], "immutable"),
        ("Secret owned by a controller",
            |s| s.target().controller = Some("Vault v".into()),
            Yes, &["SecretContested"], "owned by Vault v"),
        ("Secret overwritten twice",
            |s| s.target().state.history.overwrites = vec![START - MINUTE, START],
            Yes, &[], NOTHING),
        ("Secret overwritten three times",
            |s| s.target().state.history.overwrites = vec![START - MINUTE, START - SECOND, START],
            Yes, &["SecretContested"], "3 times"),
    ]);
}
