//! The alerts and the dashboard, with Debian's Prometheus.

mod texts;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::api::{fetch, text};
use harness::joinkeeper::Operator;
use harness::karpenter::Claim;
use harness::process::{Outcome, Process, free_port, output, scratch};
use harness::{eventually, project, skip, tools, until};
use regex_lite::Regex;
use serde_json::{Value, json};

use crate::chart::{helm, rendered};
use crate::{NEW_IMAGE, OLD_IMAGE, world};

/// From Debian 13 on, promtool is a package of its own.
fn programs() -> Option<PathBuf> {
    tools::debian("prometheus", &["prometheus", "promtool?"])
        .map(|root| root.join("usr/bin"))
        .map_err(|why| skip(&why))
        .ok()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap()
}

/// Runs promtool's `tests`, which know the `rules` as `rules.yaml`.
#[track_caller]
fn test_rules(rules: &str, tests: &str) {
    let Some(programs) = programs() else { return };
    let folder = scratch();
    std::fs::write(folder.join("rules.yaml"), rules).unwrap();
    std::fs::write(folder.join("tests.yaml"), tests).unwrap();
    output(
        Command::new(programs.join("promtool"))
            .args(["test", "rules", "tests.yaml"])
            .current_dir(folder),
    );
}

fn series(metric: &str, cluster: &str, values: &str) -> Value {
    labelled(metric, "", cluster, values)
}

fn labelled(metric: &str, labels: &str, cluster: &str, values: &str) -> Value {
    json!({"series": format!(r#"{metric}{{job="joinkeeper", cluster="{cluster}", {labels}}}"#), "values": values})
}

fn finding(reason: &str, severity: &str, cluster: &str, values: &str) -> Value {
    labelled(
        "joinkeeper_finding",
        &format!(r#"reason="{reason}", severity="{severity}""#),
        cluster,
        values,
    )
}

/// If this operator's findings stay as they are for half an hour, exactly the alert for these reasons fires, and
/// once. With none, none does.
#[track_caller]
pub fn assert_alerts_for(operator: &harness::joinkeeper::Operator, reasons: &[&str]) {
    let metrics = operator.get("/metrics").1;
    let input: Vec<_> = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("joinkeeper_finding{")?.split_once("} "))
        .map(|(labels, value)| labelled("joinkeeper_finding", labels, "a", &format!("{value}x30")))
        .collect();
    assert!(!input.is_empty());
    let any_of = |names: &str| {
        reasons
            .iter()
            .any(|reason| names.split(' ').any(|name| name == *reason))
    };
    let is_down = any_of("KarpenterDown");
    let pages =
        !is_down && any_of("JoinsStuck KarpenterTooOld LaunchFailed NodePoolBlocked NodesNotReady");
    let warns = !is_down && !pages && any_of("NodePoolAtLimit PodsUnschedulable");
    let alerts = [
        ("JoinkeeperKarpenterDown", is_down),
        ("JoinkeeperJoinsFailing", pages),
        ("JoinkeeperPodsWaiting", warns),
    ];
    let checks = alerts.map(|(alert, fires)| {
        let firing = format!(r#"count(ALERTS{{alertname="{alert}", alertstate="firing"}})"#);
        let samples = if fires {
            json!([{"labels": "{}", "value": 1}])
        } else {
            json!([])
        };
        json!({"expr": firing, "eval_time": "30m", "exp_samples": samples})
    });
    let test = json!({"interval": "1m", "input_series": input, "promql_expr_test": checks});
    test_rules(
        &read("deploy/prometheus/rules.yaml"),
        &json!({"rule_files": ["rules.yaml"], "tests": [test]}).to_string(),
    );
}

const ROWS: &str = "Clusters";
const OVERALL: &str = "Can a node join right now?";

fn panels() -> Vec<Value> {
    let dashboard: Value = serde_json::from_str(&read("deploy/grafana/joinkeeper.json")).unwrap();
    dashboard["panels"].as_array().unwrap().clone()
}

fn panel(title: &str) -> Value {
    panels()
        .into_iter()
        .find(|panel| panel["title"] == title)
        .unwrap()
}

/// A target's query as Grafana would send it, with these `clusters` chosen.
fn expanded(target: &Value, clusters: &str) -> String {
    text(&target["expr"])
        .replace("$cluster", clusters)
        .replace("$__interval", "1m")
}

fn panel_query(title: &str, clusters: &str) -> String {
    expanded(&panel(title)["targets"][0], clusters)
}

/// The number that the dashboard shows as this word.
fn verdict(word: &str) -> u8 {
    let words = panel(OVERALL)["fieldConfig"]["defaults"]["mappings"][0]["options"].take();
    words
        .as_object()
        .unwrap()
        .iter()
        .find(|(_, shown)| shown["text"] == word)
        .unwrap()
        .0
        .parse()
        .unwrap()
}

struct Prometheus {
    process: Process,
    address: String,
}

impl Prometheus {
    /// Scrapes each operator as the cluster of that name, with the real rules, in which a minute lasts a second.
    fn start(programs: &Path, clusters: &[(&str, &Operator)]) -> Self {
        let (folder, address) = (scratch(), format!("127.0.0.1:{}", free_port()));
        let rules = read("deploy/prometheus/rules.yaml");
        let rules = Regex::new(r"(\d+)m\b")
            .unwrap()
            .replace_all(&rules, "${1}s");
        let targets: Vec<_> = clusters
            .iter()
            .map(|(name, operator)| json!({"targets": [operator.address()], "labels": {"cluster": name}}))
            .collect();
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "joinkeeper", "static_configs": targets}],
        });
        std::fs::write(folder.join("rules.yaml"), rules.as_bytes()).unwrap();
        std::fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new(programs.join("prometheus"));
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address",
            &address,
        ]);
        Self {
            process: Process::start(command.current_dir(&folder), &folder.join("prometheus.out")),
            address,
        }
    }

    fn query(&self, expression: &str) -> Vec<Value> {
        let encoded = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", expression)
            .finish();
        let url = format!("http://{}/api/v1/query?{encoded}", self.address);
        let reply: Value = eventually("Prometheus answers", || {
            self.process.assert_running();
            serde_json::from_str(&fetch(&url)?.1).ok()
        });
        assert_eq!(reply["status"], "success", "{expression}: {reply}");
        reply["data"]["result"].as_array().unwrap().clone()
    }

    /// The cluster, name and reason of each firing alert, in order.
    fn firing(&self) -> Vec<String> {
        let describe = |alert: &Value| {
            ["cluster", "alertname", "reason"]
                .map(|label| text(&alert["metric"][label]))
                .join(" ")
                .trim()
                .to_owned()
        };
        let mut alerts: Vec<_> = self
            .query(r#"ALERTS{alertstate="firing"}"#)
            .iter()
            .map(describe)
            .collect();
        alerts.sort();
        alerts
    }

    /// Whether this panel shows just these words, for these clusters.
    fn shows(&self, title: &str, expected: &[(&str, &str)]) -> bool {
        let row = |row: &Value| (text(&row["metric"]["cluster"]), text(&row["value"][1]));
        let rows: BTreeMap<_, _> = self
            .query(&panel_query(title, ".*"))
            .iter()
            .map(row)
            .collect();
        rows == expected
            .iter()
            .map(|&(cluster, word)| (cluster.to_owned(), verdict(word).to_string()))
            .collect()
    }
}

/// That file is the chart's `PrometheusRule`, as a test of `deploy/render` makes sure.
#[test]
fn each_alert_fires_when_it_should_and_only_then() {
    let rules = read("deploy/prometheus/rules.yaml");
    for name in ["rules", "pages", "processes", "days"] {
        test_rules(
            &rules,
            &read(&format!("deploy/prometheus/{name}.test.yaml")),
        );
    }
}

/// So the test above holds for them too.
#[test]
fn azure_s_rule_group_has_the_same_rules_in_the_same_order() {
    let template: Value =
        serde_json::from_str(&read("deploy/prometheus/azure-rule-group.json")).unwrap();
    let iso = Regex::new(r"^PT(\d+[HM])$").unwrap();
    let as_prometheus = |rule: &Value| {
        if rule["record"].is_string() {
            assert_eq!(rule["labels"]["cluster"], "[parameters('clusterName')]");
            return json!({"record": rule["record"], "expr": rule["expression"]});
        }
        assert!(text(&rule["annotations"]["summary"]).starts_with("{{ $labels.cluster }}: "));
        let wait = rule
            .get("for")
            .map(|wait| iso.captures(&text(wait)).expect("an ISO duration")[1].to_lowercase());
        assert_eq!(
            rule["severity"],
            if rule["labels"]["severity"] == "critical" {
                1
            } else {
                2
            }
        );
        json!({"alert": rule["alert"], "expr": rule["expression"], "for": wait, "labels": rule["labels"], "annotations": rule["annotations"]})
    };
    let rules: Vec<_> = template["resources"][0]["properties"]["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(as_prometheus)
        .collect();
    let groups = json!({"groups": [{"name": "joinkeeper", "rules": rules}]});
    // promtool parses the texts' templates as it loads the rules.
    let only_loads = json!({"rule_files": ["rules.yaml"], "tests": [{"interval": "1m"}]});
    test_rules(&groups.to_string(), &only_loads.to_string());

    let file = project("deploy/prometheus/rules.yaml");
    let tested = output(tools::command("yq").arg("--output-format=json").arg(file));
    let tested: Value = serde_json::from_str(&tested).unwrap();
    let tested = tested["groups"][0]["rules"].as_array().unwrap();
    assert_eq!(rules.len(), tested.len());
    for (azure_s, tested) in rules.iter().zip(tested) {
        for field in ["record", "alert", "expr", "for", "labels"] {
            assert_eq!(azure_s[field], tested[field], "{field} of {tested}");
        }
    }
}

#[test]
fn the_dashboard_has_a_row_for_each_cluster_and_says_yes_only_if_all_do() {
    let valid = |cluster, values| {
        labelled(
            "joinkeeper_token_valid",
            r#"holder="karpenter""#,
            cluster,
            values,
        )
    };
    let mut input = vec![
        valid("sound", "1x9"),
        valid("dead", "0x9"),
        finding("KarpenterDown", "error", "down", "1x9"),
        finding("KarpenterNotFound", "warning", "bare", "1x9"),
        finding("Forbidden", "error", "blind", "1x9"),
        valid("blind", "1x9"),
        valid("gone", "1 stale"),
        series(
            "joinkeeper_last_success_timestamp_seconds",
            "gone",
            "0 stale",
        ),
        series("up", "unborn", "0x9"),
        // Only the keeper exports the first of these reasons, and only the diagnosis the second.
        finding("OwnTokenUnavailable", "warning", "sound", "0x9"),
        finding("ManagedNap", "warning", "sound", "0x9"),
        finding("ManagedNap", "warning", "unkept", "0x9"),
        finding("OwnTokenUnavailable", "warning", "undiagnosed", "0x9"),
        valid("undiagnosed", "1x9"),
        labelled(
            "joinkeeper_finding",
            r#"reason="OwnTokenUnavailable", only="keeper""#,
            "alone",
            "0x9",
        ),
        valid("alone", "1x9"),
    ];
    let scraped = [
        "sound",
        "dead",
        "down",
        "bare",
        "blind",
        "unproven",
        "unkept",
        "undiagnosed",
        "alone",
    ];
    input.extend(scraped.map(|cluster| {
        series(
            "joinkeeper_last_success_timestamp_seconds",
            cluster,
            "0+60x9",
        )
    }));
    let verdicts = [
        ("sound", "Yes"),
        ("dead", "No"),
        ("down", "No"),
        ("bare", "Not known"),
        ("blind", "Not known"),
        ("unproven", "Not known"),
        ("gone", "Silent"),
        ("unborn", "Silent"),
        ("unkept", "Silent"),
        ("undiagnosed", "Silent"),
        ("alone", "Yes"),
    ];

    let rows =
        verdicts.map(|(cluster, word)| json!({"labels": format!("{{cluster={cluster:?}}}"), "value": verdict(word)}));
    let mut checks =
        vec![json!({"expr": panel_query(ROWS, ".*"), "eval_time": "9m", "exp_samples": rows})];
    let beside_a_sound_one = verdicts.map(|(cluster, word)| (format!("sound|{cluster}"), word));
    for (chosen, word) in beside_a_sound_one
        .into_iter()
        .chain([(".*".into(), "No"), ("none".into(), "Not known")])
    {
        let samples = json!([{"labels": "{}", "value": verdict(word)}]);
        checks.push(json!({"expr": panel_query(OVERALL, &chosen), "eval_time": "9m", "exp_samples": samples}));
    }
    test_rules(
        "",
        &json!({"tests": [{"interval": "1m", "input_series": input, "promql_expr_test": checks}]})
            .to_string(),
    );
}

#[test]
fn the_dashboard_has_a_row_for_each_node_pool_of_the_chosen_clusters() {
    let pool =
        |cluster, labels, values| labelled("joinkeeper_nodepool_usable", labels, cluster, values);
    let input = [
        pool("a", r#"nodepool="general""#, "1"),
        pool("a", r#"nodepool="gpu", pod="one""#, "0"),
        pool("a", r#"nodepool="gpu", pod="two""#, "1"),
        pool("b", r#"nodepool="general""#, "0"),
    ];
    let rows = json!([
        {"labels": r#"{cluster="a", nodepool="general"}"#, "value": 1},
        {"labels": r#"{cluster="a", nodepool="gpu"}"#, "value": 0},
    ]);
    let check =
        json!({"expr": panel_query("NodePools", "a"), "eval_time": "0m", "exp_samples": rows});
    test_rules(
        "",
        &json!({"tests": [{"interval": "1m", "input_series": input, "promql_expr_test": [check]}]})
            .to_string(),
    );
}

#[test]
fn the_dashboard_shows_each_rotation_once_even_if_it_came_before_the_first_scrape() {
    // A start, a gap in the scrapes, a second rotation, and a restart of the container that makes a third.
    let counter = labelled(
        "joinkeeper_rotations_total",
        r#"trigger="dead""#,
        "a",
        "_x5 1x4 _x10 1x4 2x4 1x4",
    );
    let total = format!(
        "sum(sum_over_time(({})[40m:1m]))",
        panel_query("Rotations and evictions", ".*")
    );
    let check =
        json!({"expr": total, "eval_time": "40m", "exp_samples": [{"labels": "{}", "value": 3}]});
    test_rules(
        "",
        &json!({"tests": [{"interval": "1m", "input_series": [counter], "promql_expr_test": [check]}]}).to_string(),
    );
}

#[test]
fn the_chart_hands_the_dashboard_to_grafana_s_sidecar() {
    assert_eq!(rendered("ConfigMap", "replicas=1"), Value::Null);
    let map = rendered(
        "ConfigMap",
        "monitoring.dashboard.enabled=true,monitoring.dashboard.namespace=grafana",
    );
    assert_eq!(map["metadata"]["namespace"], "grafana");
    assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    assert_eq!(
        map["data"]["joinkeeper.json"],
        read("deploy/grafana/joinkeeper.json")
    );
}

#[test]
fn the_monitors_and_the_rule_follow_the_chart_s_values() {
    let rendered = helm("template deploy/chart --set monitoring.prometheusOperator=true,monitoring.azureMonitor=true,maxRestartDelay=2h30m").exits(0);
    let rendered = rendered
        .says("apiVersion: azmonitoring.coreos.com/v1 kind: PodMonitor")
        .says("labelLimit: 63");
    rendered
        .says("apiVersion: monitoring.coreos.com/v1 kind: PodMonitor")
        .says("for: 160m");
}

#[test]
fn a_real_prometheus_fires_and_clears_the_token_alert_and_answers_every_dashboard_query() {
    let Some(programs) = programs() else { return };
    let world = world();
    world.add_pool_node("system", OLD_IMAGE);
    let (operator, first) = world.protected(&[]);
    until("the baseline is stored", || {
        world.note("baseline").is_object()
    });
    world.add_pool_node("system", NEW_IMAGE);
    world.rotated_from(&first);
    // The dashboard needs an eviction to show, and a rotation makes none.
    world.delete_token(&first);
    let token = world.settled_after(&first);
    let check = Outcome::of(
        Command::new(programs.join("promtool")).args(["check", "metrics"]),
        &operator.get("/metrics").1,
    )
    .exits(0);
    assert_eq!(check.stderr, "");

    world.claim(Claim::new("one").registered());
    assert!(world.join_as(&token, "aks-one"));

    // A cluster on its own needs no label.
    let prometheus = Prometheus::start(&programs, &[("", &operator)]);
    let rejected = || {
        prometheus
            .firing()
            .contains(&"JoinkeeperTokenRejected TokenRejected".to_owned())
    };
    until("the dashboard says that a node can join", || {
        prometheus.shows(OVERALL, &[("", "Yes")])
    });
    assert!(!rejected());
    let may_be_empty =
        |panel: &Value| panel["title"] == "Findings" || panel["title"] == "NodePools";
    for panel in panels().iter().filter(|panel| !may_be_empty(panel)) {
        for query in panel["targets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|target| expanded(target, ".*"))
        {
            until(&format!("{query} returns data"), || {
                !prometheus.query(&query).is_empty()
            });
        }
    }

    world.budget(0);
    world.delete_token(&token);
    until("the alert fires", rejected);
    assert!(prometheus.shows(OVERALL, &[("", "No")]));
    let findings = prometheus.query(&panel_query("Findings", ".*"));
    assert!(
        findings
            .iter()
            .any(|finding| finding["metric"]["reason"] == "TokenRejected")
    );
    world.budget(1);
    until("the alert clears", || {
        !rejected() && prometheus.shows(OVERALL, &[("", "Yes")])
    });
}

#[test]
fn of_three_clusters_the_alerts_and_the_dashboard_name_the_silent_one_and_the_one_without_karpenter()
 {
    let Some(programs) = programs() else { return };
    let worlds = [world(), world(), world()];
    let [sound, stopped, down] = worlds.each_ref().map(|world| world.protected(&[]).0);
    let prometheus = Prometheus::start(
        &programs,
        &[("sound", &sound), ("stopped", &stopped), ("down", &down)],
    );
    until("all is well", || {
        prometheus.shows(
            ROWS,
            &[("sound", "Yes"), ("stopped", "Yes"), ("down", "Yes")],
        ) && prometheus.firing().is_empty()
    });
    assert!(prometheus.shows(OVERALL, &[("", "Yes")]));

    stopped.terminate();
    until("the stopped one is named", || {
        prometheus.firing() == ["stopped JoinkeeperDown"]
    });
    assert!(prometheus.shows(OVERALL, &[("", "Silent")]));

    worlds[2].api.patch(
        "/apis/apps/v1/namespaces/kube-system/deployments/karpenter",
        &json!({"spec": {"replicas": 0}}),
    );
    until("both are named", || {
        prometheus.firing()
            == [
                "down JoinkeeperKarpenterDown KarpenterDown",
                "stopped JoinkeeperDown",
            ]
    });
    assert!(prometheus.shows(
        ROWS,
        &[("sound", "Yes"), ("stopped", "Silent"), ("down", "No")]
    ));
    assert!(prometheus.shows(OVERALL, &[("", "No")]));
}
