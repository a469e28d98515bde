//! What an alert tells whoever is on call.

use std::collections::BTreeSet;

use harness::api::text;
use harness::process::{Outcome, output};
use harness::until;
use regex_lite::Regex;
use serde_json::{Value, json};

use super::{finding, series, test_rules};
use crate::chart::rendered;
use crate::world;

const CLUSTER: &str = r#"{{ or $labels.cluster $externalLabels.cluster "This cluster" }}"#;
const PROCESS: &str = "{{ $labels.process }}";

fn rules(values: &str) -> Value {
    let values = format!("monitoring.prometheusOperator=true,{values}");
    rendered("PrometheusRule", &values)["spec"].take()
}

fn alerts(rules: &Value) -> impl Iterator<Item = &Value> {
    let all = rules["groups"][0]["rules"].as_array().unwrap();
    all.iter().filter(|rule| rule["alert"].is_string())
}

/// What the alert of this name should say, with these words for the parts that Prometheus fills in.
fn annotations(rules: &Value, name: &str, cluster: &str, findings: &str) -> Value {
    let alert = alerts(rules).find(|rule| rule["alert"] == name).unwrap();
    let mut annotations = alert["annotations"].clone();
    let summary = text(&annotations["summary"]);
    let summary = summary
        .split_once("}}")
        .unwrap()
        .1
        .replace(PROCESS, "keeper");
    annotations["summary"] = format!("{cluster}{summary}").into();
    annotations["findings"] = findings.into();
    annotations
}

#[track_caller]
fn run(rules: &Value, test: &Value) {
    let tests = json!({"rule_files": ["rules.yaml"], "tests": [test]});
    test_rules(&rules.to_string(), &tests.to_string());
}

#[test]
fn every_alert_names_its_cluster_and_lists_that_cluster_s_findings() {
    let (rules, name) = (rules("replicas=1"), "JoinkeeperTokenDrift");
    let texts: Vec<_> = alerts(&rules).map(|rule| &rule["annotations"]).collect();
    for annotations in &texts {
        assert!(text(&annotations["summary"]).starts_with(CLUSTER));
        assert_eq!(annotations["findings"], texts[0]["findings"]);
    }

    let alert = |cluster, findings| {
        json!({
            "exp_labels": {"cluster": cluster, "job": "joinkeeper", "severity": "warning"},
            "exp_annotations": annotations(&rules, name, cluster, findings),
        })
    };
    let test = json!({
        "interval": "1m",
        "input_series": [
            series("joinkeeper_token_drift", "a", "1x80"),
            series("joinkeeper_token_drift", "b", "1x80"),
            finding("RestartBlocked", "warning", "a", "0x60 1x20"),
            finding("KarpenterStale", "warning", "a", "1x80"),
            finding("NotWired", "warning", "a", "0x80"),
            finding("NotWired", "warning", "b", "1x80"),
        ],
        "alert_rule_test": [{
            "alertname": name, "eval_time": "71m",
            "exp_alerts": [alert("a", "KarpenterStale, RestartBlocked"), alert("b", "NotWired")],
        }],
    });
    run(&rules, &test);
}

#[test]
fn a_cluster_without_a_label_is_named_by_prometheus_or_else_by_the_chart() {
    let (rules, name) = (rules("monitoring.clusterName=chart"), "JoinkeeperDown");
    for (external, cluster) in [(json!({"cluster": "prod"}), "prod"), (json!({}), "chart")] {
        let alert = json!({
            "exp_labels": {"job": "joinkeeper", "process": "keeper", "severity": "warning"},
            "exp_annotations": annotations(&rules, name, cluster, ""),
        });
        let check = json!({"alertname": name, "eval_time": "11m", "exp_alerts": [alert]});
        let test =
            json!({"interval": "1m", "external_labels": external, "alert_rule_test": [check]});
        run(&rules, &test);
    }
}

#[test]
fn every_alert_s_commands_work_with_the_role_view() {
    let world = world();
    let (_operator, token) = world.protected(&[]);
    world.budget(0);
    world.delete_token(&token);
    until("both reports are written, and one has the finding", || {
        let report = |process| {
            let path = format!("/api/v1/namespaces/kube-system/configmaps/joinkeeper-{process}");
            world.api.get(&path)
        };
        let has_finding =
            |report: Value| text(&report["data"]["findings"]).contains("TokenRejected");
        report("keeper").is_some_and(has_finding) && report("diagnosis").is_some()
    });
    // `view` is filled from this role, by a controller that the harness does not run.
    let bind =
        "create clusterrolebinding on-call --clusterrole=system:aggregate-to-view --user=on-call";
    output(world.tool("kubectl").args(bind.split(' ')));
    let on_call = |command: &str| {
        let command = command.replace('\'', "");
        let words = command.split(' ').skip(1);
        Outcome::of(world.tool("kubectl").arg("--as=on-call").args(words), "")
    };
    until("the role is granted", || {
        on_call("kubectl auth can-i get pods --subresource=log").code == 0
    });
    on_call("kubectl -n kube-system get secrets").exits(1);

    let (rules, quoted) = (rules("replicas=1"), Regex::new("`(kubectl .*?)`").unwrap());
    let mut commands = BTreeSet::new();
    for alert in alerts(&rules) {
        let description = text(&alert["annotations"]["description"]).replace(PROCESS, "keeper");
        assert!(quoted.is_match(&description), "{description}");
        commands.extend(
            quoted
                .captures_iter(&description)
                .map(|found| found[1].to_owned()),
        );
    }
    assert!(
        commands
            .iter()
            .any(|command| command.contains("joinkeeper-keeper"))
    );
    for command in commands {
        let outcome = on_call(&command).exits(0);
        if command.contains("joinkeeper-keeper") {
            outcome.says(&token[..6]).says("Fix:");
        }
    }
}

#[test]
fn an_alert_links_to_its_section_of_the_runbook_only_once_that_has_an_address() {
    for unset in ["replicas=1", "monitoring.runbookUrl=docs/runbook.md"] {
        assert!(!rules(unset).to_string().contains("runbook_url"));
    }
    for alert in alerts(&rules("monitoring.runbookUrl=https://example.com/runbook")) {
        let section = text(&alert["alert"]).to_lowercase();
        assert_eq!(
            alert["annotations"]["runbook_url"],
            format!("https://example.com/runbook#{section}")
        );
    }
}

#[test]
fn each_alert_prints_the_report_of_the_process_that_found_it() {
    for alert in alerts(&rules("karpenter.namespace=karpenter")) {
        let process = match text(&alert["alert"]).trim_start_matches("Joinkeeper") {
            // A silent process's report is old.
            "Down" => continue,
            "CannotSee" => PROCESS,
            "KarpenterDown" | "JoinsFailing" | "PodsWaiting" => "diagnosis",
            _ => "keeper",
        };
        let description = text(&alert["annotations"]["description"]);
        let command = format!("`kubectl -n karpenter get configmap joinkeeper-{process} -o ");
        assert!(description.contains(&command), "{description}");
    }
}

#[test]
fn the_commands_follow_the_install() {
    // A dry run writes no report.
    let rules = rules("mode=sidecar,karpenter.namespace=karpenter,dryRun=true");
    assert!(!rules.to_string().contains("configmap"));
    let page = text(&alerts(&rules).next().unwrap()["annotations"]["description"]);
    for log in [
        "kubectl -n karpenter logs -l 'app.kubernetes.io/name=karpenter' -c joinkeeper",
        "kubectl -n default logs -l 'app.kubernetes.io/name=joinkeeper-diagnosis' -c joinkeeper",
    ] {
        assert!(page.contains(log), "{page}");
    }
}
