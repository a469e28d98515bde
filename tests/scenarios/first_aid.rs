//! The README's first aid, run as it stands there, on a Karpenter that Helm installed with a literal token.

mod terminal;

use std::fs;
use std::path::{Path, PathBuf};

use chrono::{TimeDelta, Utc};
use harness::aks::{SECRETS, next_second, random_token, stamp, token_secret};
use harness::api::{decode, encode};
use harness::cluster::Cluster;
use harness::karpenter::{Karpenter, SECRET, VARIABLE};
use harness::process::{output, scratch};
use harness::world::World;
use harness::{tools, until};
use serde_json::{Value, json};

use self::terminal::{Block, Shell, check, paste, repair, shell};
use crate::world;

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kube-system/deployments/karpenter";

fn helm_4() -> PathBuf {
    tools::folder().join("helm")
}

/// A release of a chart that, like Karpenter's, takes the controller's variables as one list, and keeps its pods on
/// different nodes.
struct Stock<'a> {
    cluster: &'a Cluster,
    helm: PathBuf,
    chart: PathBuf,
    /// The token in the release's values.
    token: String,
}

impl<'a> Stock<'a> {
    fn install(cluster: &'a Cluster, helm: PathBuf) -> Self {
        let chart = scratch();
        let mut karpenter = Karpenter::wired();
        karpenter.0["metadata"]["labels"]["helm.sh/chart"] = "karpenter-1.14.0".into();
        karpenter.pod()["containers"][0]["env"] = "ENV".into();
        karpenter.0["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
        let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": karpenter.0["spec"]["selector"]});
        karpenter.pod()["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
        let template = karpenter.0.to_string();
        let template = template.replace(r#""ENV""#, "{{ toJson .Values.controller.env }}");
        let about = json!({"apiVersion": "v2", "name": "karpenter", "version": "1.14.0"});
        fs::create_dir(chart.join("templates")).unwrap();
        fs::write(chart.join("templates/deployment.yaml"), template).unwrap();
        fs::write(chart.join("Chart.yaml"), about.to_string()).unwrap();

        let stock = Self {
            cluster,
            helm,
            chart,
            token: cluster.add_token(),
        };
        stock.apply(Karpenter::literal(&stock.token));
        stock
    }

    /// Installs Karpenter, and then replaces its token as AKS would. Gives the cluster's new token too.
    fn with_dead_token(cluster: &'a Cluster, helm: PathBuf) -> (Self, String) {
        let stock = Self::install(cluster, helm);
        let current = cluster.replace_token(&stock.token);
        (stock, current)
    }

    /// Installs or upgrades the release, with the token's variable as `karpenter` has it.
    fn apply(&self, mut karpenter: Karpenter) {
        let variable = karpenter.pod()["containers"][0]["env"][0].take();
        let env = json!([{"name": "CLUSTER_NAME", "value": "my-cluster"}, variable]);
        let values = json!({"controller": {"env": env}}).to_string();
        fs::write(self.chart.join("values.yaml"), values).unwrap();
        let (helm, chart) = (self.helm.display(), self.chart.display());
        let script = format!(
            "'{helm}' upgrade --install karpenter '{chart}' -n kube-system -f '{chart}/values.yaml'"
        );
        shell(self.cluster, &script).exits(0);
        self.await_rollout();
    }

    fn await_rollout(&self) {
        let status = "-n kube-system rollout status deployment karpenter --timeout=2m";
        output(self.cluster.tool("kubectl").args(status.split(' ')));
    }

    /// Someone's earlier repair, with a token that has since been replaced too.
    fn set_env(&self) {
        let token = self.cluster.add_token();
        let set = format!("-n kube-system set env deployment/karpenter {VARIABLE}={token}");
        output(self.cluster.tool("kubectl").args(set.split(' ')));
        self.await_rollout();
        self.cluster.delete_token(&token);
    }

    fn scale(&self, replicas: usize) {
        let spec = json!({"spec": {"replicas": replicas}});
        self.cluster.api.patch(DEPLOYMENT, &spec);
        until("the pods are made", || {
            self.deployment()["status"]["replicas"] == replicas
        });
    }

    fn deployment(&self) -> Value {
        self.cluster.api.get(DEPLOYMENT).unwrap()
    }

    /// Checks that Karpenter reads the default Secret, also after a `helm upgrade` with values that say so,
    /// and that the Secret has its token nowhere but in its data. Gives that token.
    #[track_caller]
    fn assert_wired_for_good(&self) -> String {
        let env = || self.deployment()["spec"]["template"]["spec"]["containers"][0]["env"].take();
        let expected = json!([
            {"name": "CLUSTER_NAME", "value": "my-cluster"},
            Karpenter::wired().pod()["containers"][0]["env"][0],
        ]);
        let by_name = |mut env: Value| {
            let variables = env.as_array_mut().unwrap();
            variables.sort_by_key(|variable| variable["name"].to_string());
            env
        };
        assert_eq!(by_name(env()), expected);
        self.apply(Karpenter::wired());
        assert_eq!(by_name(env()), expected);

        let secret = self.cluster.api.get(&format!("{SECRETS}/{SECRET}"));
        let secret = secret.unwrap();
        let token = decode(&secret["data"]["token"]).unwrap();
        let metadata = secret["metadata"].to_string();
        assert!(!metadata.contains(&token[7..]) && !metadata.contains(&encode(&token)));
        token
    }
}

#[track_caller]
fn await_held(world: &World, token: &str) {
    until("only pods with that token run", || {
        let running = world.kubelet().running();
        !running.is_empty() && running.iter().all(|life| life.token == token)
    });
}

fn repairs_and_lets_helm_upgrade(helm: &Path) {
    for after_set_env in [false, true] {
        let world = world();
        let (stock, current) = Stock::with_dead_token(&world, helm.to_owned());
        if after_set_env {
            stock.set_env();
        }
        repair(&world).exits(0);
        await_held(&world, &current);
        assert_eq!(stock.assert_wired_for_good(), current);
        assert!(world.joins(&world.held()));
    }
}

/// What the last line of `status` says to do.
fn next(cluster: &Cluster) -> String {
    let mut step = String::new();
    until("Karpenter has started", || {
        let screen = shell(cluster, "joinkeeper status").stdout;
        screen
            .lines()
            .last()
            .unwrap()
            .trim_start_matches("Next: ")
            .clone_into(&mut step);
        !screen.starts_with("New nodes cannot join yet")
    });
    step
}

/// Runs each `Next:` as it is printed, until that is to install the operator.
fn follow_next(cluster: &Cluster) {
    let mut commands = Vec::new();
    while let step = next(cluster)
        && !step.starts_with("install the operator")
    {
        shell(cluster, &step).exits(0);
        // Waiting for the old pod changes nothing.
        if !step.contains(" wait ") {
            commands.push(step);
        }
        assert!(commands.len() <= 3, "{commands:#?}");
    }
    assert!(
        commands[0] == "joinkeeper sync" && commands[1].contains(" patch deployment "),
        "{commands:#?}"
    );
}

#[test]
fn next_alone_ends_the_outage_and_lets_helm_make_the_lasting_change() {
    for (helm, after_set_env) in [(tools::helm_3(), false), (helm_4(), true)] {
        let world = world();
        let (stock, _) = Stock::with_dead_token(&world, helm);
        if after_set_env {
            stock.set_env();
        }
        follow_next(&world);
        await_held(&world, &world.published().unwrap());
        assert!(world.joins(&world.held()));

        let _operator = world.run(&[]);
        until("the operator is seen", || next(&world) == "Nothing to do.");
        stock.assert_wired_for_good();
        assert_eq!(next(&world), "Nothing to do.");
    }
}

#[test]
fn with_no_operator_and_a_token_that_works_the_next_step_is_never_one_that_makes_a_token() {
    let world = world();
    let stock = Stock::install(&world, helm_4());
    assert!(next(&world).starts_with("install the operator"));

    let current = world.replace_token(&stock.token);
    repair(&world).exits(0);
    await_held(&world, &current);
    assert!(next(&world).starts_with("install the operator"));
    shell(&world, "joinkeeper status")
        .exits(0)
        .says("New nodes can join");
    world.status().is(0, &["NoOperator"]);
}

#[test]
fn it_repairs_a_release_of_helm_3_also_after_set_env() {
    repairs_and_lets_helm_upgrade(&tools::helm_3());
}

#[test]
fn it_repairs_a_release_of_helm_4_also_after_set_env() {
    repairs_and_lets_helm_upgrade(&helm_4());
}

#[test]
fn it_works_in_interactive_bash_and_zsh_whatever_the_aliases() {
    let world = world();
    let mut token = Stock::install(&world, helm_4()).token;
    for shell in [Shell::Bash, Shell::Zsh] {
        token = world.replace_token(&token);
        let before = versions(&world);
        paste(&world, shell, Block::Check).exits(1).says("DEAD");
        assert_eq!(versions(&world), before);

        for _ in 0..2 {
            paste(&world, shell, Block::Repair)
                .exits(0)
                .says("Suspend Flux or Argo CD")
                .says("is ready");
            let running = world.kubelet().running();
            assert_eq!(running.len(), 1);
            assert_eq!(running[0].token, token);
        }
        paste(&world, shell, Block::Check).exits(0).says("OK");
    }
    assert!(world.joins(&world.held()));
}

/// These change with any write to Karpenter's settings or to its Secret.
fn versions(world: &World) -> [Value; 2] {
    let metadata = |path: &str| world.api.get(path).unwrap_or_default()["metadata"].take();
    [
        metadata(DEPLOYMENT)["generation"].take(),
        metadata(&world.secret_path())["resourceVersion"].take(),
    ]
}

#[test]
fn the_check_judges_what_the_running_pod_holds_and_the_repair_finishes_a_half_done_one() {
    let world = world();
    check(&world).exits(1).says("UNKNOWN: no Karpenter pod");

    // The Deployment has the new token, but its pod has no room beside the old one.
    world.kubelet().set(|state| state.one_pod_a_node = true);
    let dead = world.add_token();
    world.start_karpenter(Karpenter::literal(&dead));
    check(&world).exits(0).says("OK");
    let current = world.replace_token(&dead);
    world.deploy(Karpenter::literal(&current));
    check(&world).exits(1).says("DEAD");
    repair(&world).exits(0);
    assert_eq!(world.held(), current);

    // The Secret has the new token, but nothing has restarted.
    world.overwrite(&world.replace_token(&current));
    check(&world).exits(1).says("UNKNOWN: the Secret may have");

    // On a missing key kubectl prints the whole Secret, which must not reach the screen.
    let moved = json!({"data": {"token": null, "other": encode(&current)}});
    world.api.patch(&world.secret_path(), &moved);
    check(&world).exits(1).says("UNKNOWN");
}

#[test]
fn the_repair_ends_only_when_a_new_pod_is_ready() {
    let world = world();
    let (_stock, current) = Stock::with_dead_token(&world, helm_4());
    world.kubelet().set(|state| state.unready = true);
    std::thread::scope(|scope| {
        let repairing = scope.spawn(|| repair(&world));
        await_held(&world, &current);
        // The check makes more requests than the repair has left.
        check(&world).exits(0);
        let ended_early = repairing.is_finished();
        world.kubelet().set(|state| state.unready = false);
        repairing.join().unwrap().exits(0);
        assert!(!ended_early);
    });
}

#[test]
fn neither_block_blames_a_token_that_the_provision_mode_does_not_use() {
    let world = world();
    let karpenter = || Karpenter::literal(&random_token());
    world.start_karpenter(karpenter().env("PROVISION_MODE", "aksmachineapi"));
    world.add_token();
    let before = versions(&world);
    check(&world).exits(0).says("uses no token");
    repair(&world).exits(0).says("uses no token");
    assert_eq!(versions(&world), before);

    let token = random_token();
    let mut by_flag = Karpenter::literal(&token);
    by_flag.pod()["containers"][0]["args"] = json!(["--provision-mode=aksmachineapi"]);
    world.deploy(by_flag);
    await_held(&world, &token);
    check(&world).exits(1).says("cannot follow");
    repair(&world).exits(0).says("uses no token");
}

#[test]
fn the_repair_refuses_a_flag_that_would_override_its_token() {
    let world = world();
    let mut karpenter = Karpenter::literal(&world.add_token());
    let flag = format!("--kubelet-bootstrap-token={}", random_token());
    karpenter.pod()["containers"][0]["args"] = json!([flag]);
    world.start_karpenter(karpenter);
    check(&world).exits(1).says("cannot follow");
    repair(&world).exits(1).says("Remove Karpenter's flag");
    assert_eq!(world.published(), None);
}

#[test]
fn the_repair_picks_the_token_that_source_aks_picks() {
    let world = world();
    let (stock, plain) = Stock::with_dead_token(&world, helm_4());
    let expiring = |minutes| json!({"expiration": stamp(Utc::now() + TimeDelta::minutes(minutes))});
    let mut best_first = vec![plain];
    for fields in [
        json!({"auth-extra-groups": "system:bootstrappers:others"}),
        expiring(30),
    ] {
        next_second();
        best_first.push(world.add_token_with(&fields));
    }
    world.add_token_with(&expiring(-1));
    for missing in ["usage-bootstrap-authentication", "token-secret"] {
        world.add_token_with(&json!({missing: null}));
    }
    let empty = json!({"metadata": {"name": "empty"}, "type": "bootstrap.kubernetes.io/token"});
    world.api.create(SECRETS, &empty);
    let mut minted = token_secret(&format!("zz{}", &random_token()[2..]), &json!({}));
    minted["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "joinkeeper"});
    minted["metadata"]["annotations"] = json!({"joinkeeper/target": "another/install"});
    world.api.create(SECRETS, &minted);

    for best in &best_first {
        world.as_admin(&["sync", "--source", "aks"]);
        assert_eq!(world.published().as_ref(), Some(best));
        world.overwrite(&stock.token);
        repair(&world).exits(0);
        assert_eq!(&world.held(), best);
        world.delete_token(best);
    }
    let before = versions(&world);
    repair(&world).exits(1).says("no valid token");
    assert_eq!(versions(&world), before);
}

/// With the two replicas of Karpenter's chart on one node, a rollout never ends by itself.
mod real_kubelet {
    use harness::node::with_real_node;

    use super::{Stock, check, follow_next, helm_4, repair};
    use crate::real_node::holds_other_than;

    #[test]
    fn after_first_aid_a_kubelet_joins() {
        with_real_node(|node| {
            let (stock, current) = Stock::with_dead_token(&node.cluster, helm_4());
            stock.scale(2);
            assert!(!node.kubelet_joins(&stock.token));
            repair(&node.cluster).exits(0);
            check(&node.cluster).exits(0);
            assert!(node.kubelet_joins(&holds_other_than(node, &stock.token)));
            stock.scale(1);
            assert_eq!(stock.assert_wired_for_good(), current);
        });
    }

    #[test]
    fn after_following_next_a_kubelet_joins() {
        with_real_node(|node| {
            let (stock, _) = Stock::with_dead_token(&node.cluster, helm_4());
            stock.scale(2);
            follow_next(&node.cluster);
            assert!(node.kubelet_joins(&holds_other_than(node, &stock.token)));
        });
    }
}
