//! Flags and variables that are wrong, empty or in the way.

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;

use harness::joinkeeper::Status;
use harness::karpenter::{CLAIM_EVENTS, Karpenter};
use harness::process::{Outcome, scratch};
use harness::proxy::Fault;
use serde_json::json;

use crate::{BINARY, world};

/// joinkeeper on a machine with no cluster.
pub fn alone(arguments: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut command = Command::new(BINARY);
    Outcome::of(
        command
            .env_clear()
            .env("HOME", scratch())
            .envs(variables.iter().copied())
            .args(arguments.split(' ')),
        "",
    )
}

#[test]
fn a_bad_setting_is_refused_by_name_with_what_is_expected() {
    for (arguments, expected) in [
        ("run --token-ttl 30", "such as 90s, 1h30m or 30d"),
        ("run --token-ttl 1M", "minutes or months"),
        ("run --overlap 18446744073709551615s1000ms", "to 3650d"),
        ("run --log-level loud", "error, warn, info"),
        ("run --token-ttl 99999999999999d", "5s to 3650d"),
        ("run --recheck-interval 0s", "100ms to 1d"),
        ("run --overlap 15d", "less than half of --token-ttl"),
        ("status --selector a=b=c", "a label selector"),
        ("status --selector ", "a label selector"),
        ("sync --namespace Kube_System", "lower-case"),
        ("sync --secret-name ../x", "lower-case"),
        (
            "sync --secret-name bootstrap-token-abcdef",
            "belong to the cluster's tokens",
        ),
        ("sync --secret-key a/b", "such as token"),
        (
            "run --token-group system:masters",
            "system:bootstrappers:karpenter",
        ),
        ("run --source mine", "auto, own, aks"),
        ("run --rotate-on upgrade", "node-image-upgrade"),
        ("run --max-restarts-per-hour 0", "1..=240"),
        ("run --listen 9810", "0.0.0.0:9810"),
        (
            "run --azure-cluster-id my-cluster",
            "/providers/Microsoft.ContainerService/managedClusters/my-cluster",
        ),
        ("run --azure-endpoint http://example.test", "an https URL"),
    ] {
        alone(arguments, &[])
            .exits(2)
            .says(arguments.split(' ').nth(1).unwrap())
            .says(expected);
    }
    alone("rotate --source aks", &[])
        .exits(2)
        .says("cannot rotate");
    alone("run", &[("JOINKEEPER_OVERLAP", "soon")])
        .exits(2)
        .says("--overlap");
    let identity = format!(
        "status --azure-credential workload-identity --azure-cluster-id {}",
        harness::azure::CLUSTER_ID
    );
    alone(&identity, &[("AZURE_TENANT_ID", "t")])
        .exits(2)
        .says("needs AZURE_CLIENT_ID, AZURE_FEDERATED_TOKEN_FILE");
}

#[test]
fn a_token_given_as_an_argument_is_not_echoed() {
    for before in [
        "",
        "rotate ",
        "sync --source=",
        "sync --secret-name ",
        "sync --secret-key ",
        "status --selector ",
        "status --kubeconfig ",
    ] {
        let outcome = alone(&format!("{before}abcdef.0123456789abcdef"), &[])
            .exits(2)
            .says("[redacted]");
        assert!(!outcome.stderr.contains("0123456789"), "{outcome:?}");
    }
}

#[test]
fn output_that_cannot_be_written_is_a_failure_but_a_closed_pipe_is_not() {
    let world = world();
    world.add_token();
    for arguments in [
        "sync",
        "status",
        "status --all-contexts",
        "completions bash",
        "--help",
    ] {
        let arguments: Vec<_> = arguments.split(' ').collect();
        let mut command = world.command_as(&json!({"token": world.admin_token}), &arguments);
        let full = File::options().write(true).open("/dev/full").unwrap();
        let output = command.stdout(full).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(3), "{arguments:?}: {said}");
        assert!(said.contains("cannot write the output"), "{said}");

        let (_, closed) = std::io::pipe().unwrap();
        let output = command.stdout(closed).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {output:?}");
    }
}

#[test]
fn no_kubeconfig_says_how_to_get_one() {
    for command in ["run", "sync", "rotate", "status"] {
        alone(command, &[])
            .exits(3)
            .says("no kubeconfig")
            .says("az aks get-credentials");
    }
    Status::from(alone("status -o json", &[])).is(3, &["ApiUnavailable"]);
    alone("status --kubeconfig /no/such/file", &[])
        .exits(2)
        .says("/no/such/file");
}

#[test]
fn every_flag_is_a_variable_and_an_empty_one_is_unset() {
    let world = world();
    let aks = world.add_token();
    let mut command = world.command(&["sync"]);
    for flag in crate::docs::flags() {
        command.env(
            format!("JOINKEEPER_{}", flag[2..].to_uppercase().replace('-', "_")),
            "",
        );
    }
    world
        .finish(command.env("JOINKEEPER_DRY_RUN", "true"))
        .exits(0)
        .says("Dry run");
    world
        .finish(
            command
                .env("JOINKEEPER_DRY_RUN", "false")
                .env("JOINKEEPER_SOURCE", "aks"),
        )
        .exits(0);
    assert_eq!(world.published(), Some(aks));
}

#[test]
fn a_port_in_use_ends_run_before_any_write() {
    let world = world();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world
        .cli(&["run", "--listen", &taken.local_addr().unwrap().to_string()])
        .exits(2)
        .says("choose another address with --listen");
    assert_eq!(world.writes(), 0);
}

#[test]
fn a_namespace_that_does_not_exist_is_named_before_a_token_is_minted() {
    let world = world();
    for command in ["sync", "rotate"] {
        world
            .as_admin(&[command, "-n", "karpneter"])
            .exits(3)
            .says("namespace karpneter does not exist");
    }
    assert_eq!(world.writes(), 0);
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    for command in [
        "--help",
        "run --help",
        "sync --help",
        "status --help",
        "rotate --help",
    ] {
        alone(command, &[]).exits(0).says("Examples:");
    }
    let bare = Outcome::of(Command::new(BINARY).env_clear(), "")
        .exits(2)
        .says("Examples:");
    assert!(!bare.stderr.starts_with("error"), "{}", bare.stderr);
    for shell in ["bash", "zsh", "fish"] {
        alone(&format!("completions {shell}"), &[])
            .exits(0)
            .says("max-restart-delay");
    }
}

#[test]
fn values_are_taken_as_people_type_them_in_flags_and_variables() {
    for (flag, value) in [
        ("token-ttl", "30D"),
        ("source", "AKS"),
        ("restart", "Never"),
        ("output", "JSON"),
        ("log-level", "warning"),
        ("log-level", "WARN"),
        ("log-format", "Text"),
        ("dry-run", "True"),
        ("strict", "yes"),
        ("rotate-on", "node_image_upgrade,ClusterStart"),
        ("azure-credential", "Workload_Identity"),
        ("listen", "LOCALHOST:9810"),
    ] {
        let variable = format!("JOINKEEPER_{}", flag.to_uppercase().replace('-', "_"));
        for outcome in [
            alone(&format!("status --{flag}={value}"), &[]),
            alone("status", &[(&variable, value)]),
        ] {
            outcome.exits(3).says("no kubeconfig");
        }
    }
    Status::from(alone("status -o JSON", &[])).is(3, &["ApiUnavailable"]);
    for switch in ["--dry-run=client", "--dry-run="] {
        alone(&format!("sync {switch}"), &[])
            .exits(2)
            .says("--dry-run")
            .says("not a boolean");
    }
}

#[test]
fn a_switch_means_the_same_before_and_after_the_command_and_wins_over_its_variable() {
    let world = world();
    let aks = world.add_token();
    let with_variable = |arguments: &str, value| {
        let arguments: Vec<_> = arguments.split(' ').collect();
        let mut command = world.command_as(&json!({"token": world.admin_token}), &arguments);
        world
            .finish(command.env("JOINKEEPER_DRY_RUN", value))
            .exits(0)
    };
    for arguments in [
        "--dry-run sync",
        "--dry-run=TRUE sync",
        "sync --dry-run=true",
    ] {
        for variable in ["", "false"] {
            with_variable(arguments, variable).says("Dry run");
        }
    }
    assert_eq!(world.writes(), 0);
    with_variable("--source AKS --dry-run=false sync", "true");
    assert_eq!(world.published(), Some(aks));
}

#[test]
fn help_shows_a_commands_own_flags_and_the_others_are_still_accepted() {
    for (command, own, other) in [
        ("status", "--strict", "--token-ttl=7d"),
        ("sync", "--dry-run", "--listen=:1"),
        ("rotate", "--revoke", "--rotate-on=none"),
        ("run", "--listen", "--timeout=1m"),
    ] {
        let help = alone(&format!("{command} --help"), &[])
            .says(own)
            .says("--context");
        assert!(
            !help.stdout.contains(other.split('=').next().unwrap()),
            "{help:?}"
        );
        for arguments in [format!("{command} {other}"), format!("{other} {command}")] {
            alone(&arguments, &[]).exits(3).says("no kubeconfig");
        }
    }
    // A flag that help leaves out still has its effect.
    alone("--token-ttl 1h status --overlap 1h", &[])
        .exits(2)
        .says("less than half");
}

#[test]
fn as_a_kubectl_plugin_it_suggests_commands_that_begin_with_kubectl() {
    let (world, folder) = (world(), scratch());
    world.deploy(Karpenter::wired());
    std::os::unix::fs::symlink(BINARY, folder.join("kubectl-joinkeeper")).unwrap();
    let kubeconfig = world.api.kubeconfig(&json!({"token": world.admin_token}));
    let kubectl = |arguments: &str| {
        let mut command = harness::tools::command("kubectl");
        command
            .env_clear()
            .env("HOME", &folder)
            .env("PATH", &folder)
            .env("KUBECONFIG", world.file(&kubeconfig.to_string()));
        Outcome::of(command.args(arguments.split(' ')), "")
    };
    kubectl("joinkeeper --help")
        .says("Usage: kubectl joinkeeper [")
        .says("kubectl joinkeeper sync --dry-run");
    kubectl("joinkeeper status --help")
        .says("Usage: kubectl joinkeeper status")
        .says("Examples: kubectl joinkeeper status");
    kubectl("joinkeeper status")
        .exits(1)
        .says("kubectl joinkeeper sync");
    kubectl("joinkeeper sync").exits(0);
    assert!(world.published().is_some());
}

#[test]
fn one_throttled_read_or_an_event_from_the_year_9999_does_not_end_status() {
    let world = world();
    world.add_token();
    world.cli(&["sync", "--source", "aks"]).exits(0);
    world.start_karpenter(Karpenter::wired());
    world.claim_event("default-abcde", "InsufficientCapacityError", "none left", 0);
    let never = json!({"lastTimestamp": "9999-12-31T23:59:59Z"});
    let event = harness::api::text(&world.api.list(CLAIM_EVENTS)[0]["metadata"]["name"]);
    world.api.patch(&format!("{CLAIM_EVENTS}/{event}"), &never);
    let mut throttled = BTreeSet::new();
    world.proxy.inject(move |request| {
        if throttled.insert(request.method.clone()) {
            Fault::Fail(429)
        } else {
            Fault::None
        }
    });
    world.status().is(0, &[]);
}
