//! One cluster that plays many, one after the other. Starting a cluster takes seconds, and clearing it does not.

pub mod objects;
mod snapshot;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use harness::aks::{NODES, next_second};
use harness::api::text;
use harness::joinkeeper::{Operator, Status};
use harness::karpenter::{CLAIM_EVENTS, CLAIMS, CLASSES, Karpenter, POOLS};
use harness::process::Outcome;
use harness::proxy::Fault;
use harness::world::World;
use harness::{eventually, until};
use serde_json::{Value, json};

use crate::monitoring::assert_alerts_for;
use objects::{EVENTS, PODS, ago, class, count_ages_from_now};

/// The most lines that `why` may print.
pub const SCREEN: usize = 25;

pub struct Stage {
    pub world: World,
    /// Whether Karpenter is in sight, and so has a keeper.
    is_self_hosted: bool,
    log: Arc<Mutex<Vec<String>>>,
    /// They are reported together at the end, so that one run shows them all.
    mismatches: RefCell<Vec<String>>,
}

/// What a cluster must be judged to be. It is stated in the test, so that no update of a snapshot can change it.
#[derive(Clone, Copy)]
pub struct Expected {
    verdict: &'static str,
    /// In alphabetical order.
    reasons: &'static [&'static str],
    waiting: Option<Wait>,
}

#[derive(Clone, Copy)]
struct Wait {
    deployment: &'static str,
    step: &'static str,
    is_held_up: bool,
}

pub fn yes(reasons: &'static [&'static str]) -> Expected {
    Expected {
        verdict: "yes",
        reasons,
        waiting: None,
    }
}

pub fn no(reasons: &'static [&'static str]) -> Expected {
    Expected {
        verdict: "no",
        ..yes(reasons)
    }
}

pub fn unknown(reasons: &'static [&'static str]) -> Expected {
    Expected {
        verdict: "unknown",
        ..yes(reasons)
    }
}

impl Expected {
    /// This Deployment's pods get no node, because of this step.
    pub fn held_up(self, deployment: &'static str, step: &'static str) -> Self {
        let waiting = Some(Wait {
            deployment,
            step,
            is_held_up: true,
        });
        Self { waiting, ..self }
    }

    /// A node is on its way for this Deployment's pods, and has got to this step.
    pub fn coming(self, deployment: &'static str, step: &'static str) -> Self {
        let waiting = Some(Wait {
            deployment,
            step,
            is_held_up: false,
        });
        Self { waiting, ..self }
    }
}

impl Deref for Stage {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Stage {
    /// Karpenter runs with a token that works. There is one `AKSNodeClass`, and no pool.
    pub fn self_hosted() -> Self {
        let it = Self::new(true);
        let _operator = it.run(&[]);
        until("a token is published", || {
            it.note("record")["seal"].is_object()
        });
        it.start_karpenter(
            Karpenter::wired()
                .version("1.14.0")
                .env("LOCATION", "eastus"),
        );
        it.settled();
        it.await_passes();
        // A claim counts for the token only if it is younger.
        next_second();
        count_ages_from_now();
        it
    }

    /// The same with no Karpenter in sight, as where AKS runs it.
    pub fn managed() -> Self {
        let it = Self::new(false);
        it.add_token();
        it
    }

    fn new(is_self_hosted: bool) -> Self {
        let it = Self {
            world: crate::world(),
            is_self_hosted,
            log: Arc::default(),
            mismatches: RefCell::default(),
        };
        // No kubelet serves the log. Whoever is not the admin gets the API server's own answer.
        let (log, admin) = (it.log.clone(), format!("Bearer {}", it.admin_token));
        it.proxy.inject(move |request| {
            if request.path.contains("/log?") && request.headers["authorization"] == admin {
                Fault::Reply(200, log.lock().unwrap().join("\n"))
            } else {
                Fault::None
            }
        });
        it.api.call(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"name": "shop"}}),
        );
        until("the namespace takes pods", || {
            it.api
                .get("/api/v1/namespaces/shop/serviceaccounts/default")
                .is_some()
        });
        it.clear();
        it
    }

    /// Removes all that Karpenter and the tenant have made, and puts the usual class back.
    pub fn clear(&self) {
        self.remove_objects();
        count_ages_from_now();
        self.add(class("default"));
    }

    fn remove_objects(&self) {
        let nodes = format!("{NODES}?labelSelector=topology.kubernetes.io/region");
        for collection in [PODS, EVENTS, CLAIM_EVENTS, CLAIMS, POOLS, CLASSES, &nodes] {
            self.api.delete(collection);
        }
        self.log.lock().unwrap().clear();
    }

    /// Adds an error of two minutes ago to Karpenter's log.
    pub fn logs(&self, controller: &str, (kind, name): (&str, &str), error: &str) {
        let line = json!({
            "level": "ERROR", "time": ago(2), "logger": "controller", "message": "Reconciler error",
            "controller": controller, kind: {"name": name}, "error": error,
        });
        self.log.lock().unwrap().push(line.to_string());
    }

    /// Judges the cluster by `status`, `why` and a new operator, compares all that with its snapshot, and clears it.
    #[track_caller]
    pub fn is(&self, name: &str, expected: Expected) {
        println!("judging {name}");
        let code = i32::from(expected.verdict == "no");
        let status = Status::from(self.as_admin(&["status", "-o", "json"]));
        let screen = self.as_admin(&["status"]);
        let rows = status.json["waiting"].as_array().unwrap();
        self.expect(
            name,
            "verdict",
            &status.json["verdict"],
            &json!(expected.verdict),
        );
        self.expect(
            name,
            "reasons",
            &json!(status.reasons()),
            &json!(expected.reasons),
        );
        self.expect(
            name,
            "exit codes",
            &json!([status.code, screen.code]),
            &json!([code, code]),
        );
        let mut transcript = shown("status", &screen);
        if let Some(wait) = expected.waiting {
            let row = rows.iter().find(|row| row["workload"] == wait.deployment);
            self.expect(
                name,
                "step",
                &json!(row.map(|row| &row["step"])),
                &json!(wait.step),
            );
            let words = format!("why deploy/{} -n shop", wait.deployment);
            transcript += &self.answer(name, &words, wait.is_held_up.into());
        } else {
            self.expect(name, "waiting pods", &json!(rows), &json!([]));
        }
        transcript += &self.by_the_operator(name, expected);
        self.compare(name, &transcript);
        self.clear();
    }

    /// What a command that is run by the admin prints. It must exit so, and fit a screen.
    pub fn answer(&self, name: &str, words: &str, code: i32) -> String {
        let outcome = self.as_admin(&words.split(' ').collect::<Vec<_>>());
        self.expect(name, words, &json!(outcome.code), &json!(code));
        let excess = outcome.stdout.lines().count().saturating_sub(SCREEN);
        self.expect(name, "lines beyond a screen", &json!(excess), &json!(0));
        shown(words, &outcome)
    }

    /// The series on which the alerts rest. The operator is new, so it remembers nothing of the cluster before.
    fn by_the_operator(&self, name: &str, expected: Expected) -> String {
        let operator = if self.is_self_hosted {
            self.run(&[])
        } else {
            self.start(&mut self.command_as(
                &json!({"token": self.account_token(&self.account(&[]), &Value::Null)}),
                &["run", "--only", "diagnosis"],
            ))
        };
        let metrics = eventually("the operator has judged it", || {
            (operator.get("/readyz").0 == 200).then(|| operator.get("/metrics").1)
        });
        // That one is the keeper's, and there is none where Karpenter is not.
        let reasons: Vec<_> = expected
            .reasons
            .iter()
            .filter(|it| **it != "KarpenterNotFound")
            .collect();
        self.expect(
            name,
            "operator's reasons",
            &json!(operator.findings()),
            &json!(reasons),
        );
        let is_set = |line: &&str| line.starts_with("joinkeeper_finding{") && line.ends_with(" 1");
        let has_error = metrics
            .lines()
            .filter(is_set)
            .any(|line| line.contains(r#"severity="error""#));
        self.expect(
            name,
            "operator's error",
            &json!(has_error),
            &json!(expected.verdict == "no"),
        );
        check_alerts(&operator);
        let is_shown = |line: &&str| {
            is_set(line)
                || line.starts_with("joinkeeper_nodepool_usable{")
                || line.starts_with("joinkeeper_pods_waiting{")
        };
        let series: Vec<_> = metrics.lines().filter(is_shown).collect();
        format!("# The operator's metrics\n{}\n", series.join("\n"))
    }

    fn expect(&self, name: &str, what: &str, found: &Value, wanted: &Value) {
        if found != wanted {
            let mismatch = format!("{name}: {what}: expected {wanted}, found {found}");
            self.mismatches.borrow_mut().push(mismatch);
        }
    }

    /// Compares the text with `tests/snapshots/<name>.txt`.
    pub fn compare(&self, name: &str, transcript: &str) {
        let mismatch = snapshot::compare(name, transcript).err();
        self.mismatches.borrow_mut().extend(mismatch);
    }

    /// The messages of the Events `WaitingForNode`, each with its pod.
    pub fn told_to_pods(&self) -> Vec<(String, String)> {
        let events = self
            .api
            .list(&format!("{EVENTS}?fieldSelector=reason%3DWaitingForNode"));
        let told = |event: &Value| {
            (
                text(&event["involvedObject"]["name"]),
                text(&event["message"]),
            )
        };
        events.iter().map(told).collect()
    }
}

/// Runs the real rules once for each set of findings.
fn check_alerts(operator: &Operator) {
    static CHECKED: Mutex<BTreeSet<Vec<String>>> = Mutex::new(BTreeSet::new());
    let findings = operator.findings();
    let is_new = CHECKED.lock().unwrap().insert(findings.clone());
    if is_new {
        let reasons: Vec<_> = findings.iter().map(String::as_str).collect();
        assert_alerts_for(operator, &reasons);
    }
}

/// A command and its output, as a terminal shows them.
pub fn shown(words: &str, outcome: &Outcome) -> String {
    format!(
        "$ joinkeeper {words}\n{}{}\n",
        outcome.stdout, outcome.stderr
    )
}

impl Drop for Stage {
    fn drop(&mut self) {
        let mismatches = self.mismatches.take().join("\n");
        if std::thread::panicking() {
            eprintln!("{mismatches}");
            return;
        }
        self.remove_objects();
        assert!(mismatches.is_empty(), "{mismatches}");
    }
}
