//! One test's cluster, with the proxy, the stand-in kubelet and the joinkeeper binary.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::aks::{SECRETS, random_name};
use crate::api::{decode, encode, text};
use crate::cluster::{Cluster, Options};
use crate::http::Request;
use crate::joinkeeper::{Operator, Status};
use crate::karpenter::{Karpenter, SECRET};
use crate::kubelet::Kubelet;
use crate::process::{Outcome, scratch};
use crate::proxy::Proxy;
use crate::{eventually, until};

/// Clusters that tests have left clean. Starting one takes seconds; resetting one does not.
static IDLE: Mutex<Vec<(Cluster, Kubelet)>> = Mutex::new(Vec::new());

pub struct World {
    parts: Option<(Cluster, Kubelet)>,
    reusable: bool,
    pub proxy: Proxy,
    pub folder: PathBuf,
    /// Karpenter's namespace.
    pub namespace: &'static str,
    /// Given to every joinkeeper command.
    pub variables: Vec<(&'static str, String)>,
    binary: PathBuf,
    /// Only a `run` that is no dry run writes reports.
    may_report: AtomicBool,
}

impl Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.parts.as_ref().unwrap().0
    }
}

impl World {
    pub fn new(binary: impl AsRef<Path>) -> Self {
        crate::turns::take_for_clusters();
        let idle = IDLE.lock().unwrap().pop();
        Self::on(
            binary.as_ref(),
            idle.unwrap_or_else(|| {
                start(&Options {
                    crds: Some("v1"),
                    ..Options::default()
                })
            }),
            true,
        )
    }

    /// A cluster that no other test uses, before or after.
    pub fn apart(binary: impl AsRef<Path>, options: &Options) -> Self {
        crate::turns::take_for_clusters();
        Self::on(binary.as_ref(), start(options), false)
    }

    fn on(binary: &Path, parts: (Cluster, Kubelet), reusable: bool) -> Self {
        let proxy = Proxy::start(&parts.0);
        Self {
            parts: Some(parts),
            reusable,
            proxy,
            folder: scratch(),
            namespace: "kube-system",
            variables: Vec::new(),
            binary: binary.to_owned(),
            may_report: AtomicBool::new(false),
        }
    }

    pub fn kubelet(&self) -> &Kubelet {
        &self.parts.as_ref().unwrap().1
    }

    pub fn file(&self, content: &str) -> PathBuf {
        let path = self.folder.join(random_name(8));
        fs::write(&path, content).unwrap();
        path
    }

    /// joinkeeper with a clean environment, through the proxy, as `user`.
    pub fn command_as(&self, user: &Value, arguments: &[&str]) -> Command {
        if arguments.contains(&"run") && !arguments.contains(&"--dry-run") {
            self.may_report.store(true, Ordering::Relaxed);
        }
        let mut command = Command::new(&self.binary);
        command.env_clear().env("HOME", &self.folder).env(
            "KUBECONFIG",
            self.file(&self.proxy.api.kubeconfig(user).to_string()),
        );
        command
            .envs(self.variables.clone())
            .args(arguments)
            .current_dir(&self.folder);
        command
    }

    /// joinkeeper with the rights and the policy that the chart gives for these flags.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_as(
            &json!({"token": self.account_token(&self.account(arguments), &Value::Null)}),
            arguments,
        )
    }

    pub fn start(&self, command: &mut Command) -> Operator {
        Operator::start(
            command,
            &self.folder.join(format!("{}.log", random_name(8))),
        )
    }

    pub fn run(&self, flags: &[&str]) -> Operator {
        self.start(&mut self.command(&[&["run"], flags].concat()))
    }

    /// Starts `joinkeeper rotate`, and waits until the new token is published.
    pub fn begin_rotation(&self) -> Operator {
        let (old, rotate) = (self.published(), self.start(&mut self.command(&["rotate"])));
        until("a new token is published", || self.published() != old);
        rotate
    }

    pub fn finish(&self, command: &mut Command) -> Outcome {
        let outcome = Outcome::of(command, "");
        fs::write(
            self.folder.join(format!("{}.log", random_name(8))),
            format!("{}{}", outcome.stderr, outcome.stdout),
        )
        .unwrap();
        outcome
    }

    pub fn cli(&self, arguments: &[&str]) -> Outcome {
        self.finish(&mut self.command(arguments))
    }

    pub fn as_admin(&self, arguments: &[&str]) -> Outcome {
        self.finish(&mut self.command_as(&json!({"token": self.admin_token}), arguments))
    }

    pub fn status(&self) -> Status {
        self.cli(&["status", "-o", "json"]).into()
    }

    pub fn secret_path(&self) -> String {
        format!("/api/v1/namespaces/{}/secrets/{SECRET}", self.namespace)
    }

    pub fn published(&self) -> Option<String> {
        decode(&self.api.get(&self.secret_path())?["data"]["token"])
    }

    /// Writes the value as a script would, leaving the annotations alone.
    pub fn overwrite(&self, value: &str) {
        let secret = json!({"metadata": {"name": SECRET}, "data": {"token": encode(value)}});
        if self
            .api
            .call(
                "PATCH",
                &format!("{}?fieldManager=copy-script", self.secret_path()),
                &secret,
            )
            .0
            == 404
        {
            self.api.create(
                &format!(
                    "/api/v1/namespaces/{}/secrets?fieldManager=copy-script",
                    self.namespace
                ),
                &secret,
            );
        }
    }

    pub fn annotate(&self, key: &str, value: Option<&str>) {
        self.api.patch(
            &self.secret_path(),
            &json!({"metadata": {"annotations": {key: value}}}),
        );
    }

    /// One of joinkeeper's annotations, parsed.
    pub fn note(&self, name: &str) -> Value {
        note(&self.api.get(&self.secret_path()).unwrap_or_default(), name)
    }

    /// The messages of joinkeeper's Events with this reason.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let events = self.api.list(&format!(
            "/api/v1/namespaces/{}/events?fieldSelector=source%3Djoinkeeper",
            self.namespace
        ));
        events
            .iter()
            .filter(|event| reason.is_empty() || event["reason"] == reason)
            .map(|event| text(&event["message"]))
            .collect()
    }

    /// Deploys Karpenter, and waits until its pods have started.
    pub fn start_karpenter(&self, karpenter: Karpenter) {
        let (replicas, before) = (
            karpenter.0["spec"]["replicas"].as_u64().unwrap() as usize,
            self.kubelet().lives().len(),
        );
        self.deploy(karpenter);
        until("Karpenter runs", || {
            self.kubelet().lives().len() >= before + replicas
                && self.kubelet().running().len() == replicas
                && self.rolled_out()
        });
    }

    fn rolled_out(&self) -> bool {
        let deployment = self
            .api
            .get(&format!(
                "/apis/apps/v1/namespaces/{}/deployments/karpenter",
                self.namespace
            ))
            .unwrap_or_default();
        let (wanted, status) = (&deployment["spec"]["replicas"], &deployment["status"]);
        let pods = self
            .api
            .get(&format!("/api/v1/namespaces/{}/pods", self.namespace))
            .unwrap_or_default();
        *wanted == pods["items"].as_array().map_or(0, Vec::len)
            && status["readyReplicas"] == *wanted
            && status["updatedReplicas"] == *wanted
    }

    /// The token that the first running Karpenter would put on a VM.
    pub fn held(&self) -> String {
        eventually("Karpenter runs", || {
            Some(self.kubelet().running().first()?.token.clone())
        })
    }

    /// The published token, if it exists, every pod holds it, and joinkeeper has no doubt of that.
    pub fn at_rest(&self) -> Option<String> {
        let (secret, running) = (self.api.get(&self.secret_path())?, self.kubelet().running());
        let token = decode(&secret["data"]["token"])
            .filter(|token| running.iter().all(|life| life.token == *token))?;
        let record = note(&secret, "record");
        let pods = self
            .api
            .get(&format!("/api/v1/namespaces/{}/pods", self.namespace))?;
        let listed = record["seal"]["pods"].as_array()?;
        let holders = note(&secret, "holders");
        let fresh = |pod: &Value| {
            let uid = &pod["metadata"]["uid"];
            let stored = &holders["pods"][text(uid)];
            let is_exact =
                stored["tokens"] == json!([record["token"]]) && stored["unidentified"].is_null();
            (is_exact || (stored.is_null() && !listed.contains(uid)))
                && running
                    .iter()
                    .any(|life| pod["metadata"]["name"] == life.pod && life.token == token)
        };
        let held =
            !running.is_empty() && pods["items"].as_array()?.iter().all(fresh) && self.rolled_out();
        (held && token.starts_with(&text(&record["token"]["id"])) && self.token(&token).is_some())
            .then_some(token)
    }

    /// Waits for a rotation, and replaces Karpenter's pods as an upgrade's drain would. Returns the token that they take.
    #[track_caller]
    pub fn drained_after(&self, old: &str) -> String {
        self.rotated_from(old);
        self.drain_karpenter();
        self.settled_after(old)
    }

    /// Deletes Karpenter's pods, so that others take their place.
    pub fn drain_karpenter(&self) {
        self.api
            .delete(&format!("/api/v1/namespaces/{}/pods", self.namespace));
    }

    /// Waits until the publication of another token is complete, and returns that.
    #[track_caller]
    pub fn rotated_from(&self, old: &str) -> String {
        eventually("a new token is published", || {
            let secret = self.api.get(&self.secret_path())?;
            let is_complete = note(&secret, "record")["seal"].is_object();
            decode(&secret["data"]["token"]).filter(|token| is_complete && token != old)
        })
    }

    #[track_caller]
    pub fn settled(&self) -> String {
        eventually("Karpenter holds the published token", || self.at_rest())
    }

    #[track_caller]
    pub fn settled_after(&self, old: &str) -> String {
        eventually("Karpenter holds a new token", || {
            self.at_rest().filter(|token| token != old)
        })
    }

    /// The usual start: joinkeeper runs with `flags`, and then a wired Karpenter is installed.
    pub fn protected(&self, flags: &[&str]) -> (Operator, String) {
        let operator = self.run(flags);
        until("a token is published", || {
            self.note("record")["seal"].is_object()
        });
        self.start_karpenter(Karpenter::wired().namespace(self.namespace));
        let token = self.settled();
        self.await_passes();
        (operator, token)
    }

    pub fn mints(&self) -> usize {
        self.proxy.applied(Request::is_mint).len()
    }

    /// Pods that were evicted or deleted. A second eviction of a pod that is stopping changes nothing.
    pub fn restarts(&self) -> usize {
        let stops = self
            .proxy
            .applied(|request| request.is_write() && request.path.contains("/pods/"));
        stops
            .iter()
            .map(|request| request.path.split(['/', '?']).nth(6))
            .collect::<BTreeSet<_>>()
            .len()
    }

    /// Attempts included.
    pub fn writes(&self) -> usize {
        self.proxy.count(Request::is_step)
    }

    /// Wakes the operator three times, and says whether it wrote nothing. Each look ends the pass before it.
    fn stays_still(&self) -> bool {
        let (writes, target) = (self.writes(), self.secret_path());
        let looks = || {
            self.proxy
                .count(|request| request.method == "GET" && request.path == target)
        };
        // A Secret of the tokens' type wakes the loop, and with this name is no token.
        let poke = json!({"metadata": {"name": "poke"}, "type": "bootstrap.kubernetes.io/token"});
        for _ in 0..3 {
            let before = looks();
            if self.api.call("POST", SECRETS, &poke).0 == 409 {
                self.api.delete(&format!("{SECRETS}/poke"));
            }
            until("joinkeeper looks again", || looks() > before);
        }
        self.writes() == writes
    }

    /// Waits until the operator has taken in what has happened, and has nothing more to write.
    #[track_caller]
    pub fn await_passes(&self) {
        until("joinkeeper stays still", || self.stays_still());
    }

    #[track_caller]
    pub fn assert_still(&self) {
        assert!(self.stays_still(), "joinkeeper did not stay still");
    }

    /// Everything that joinkeeper has printed or logged.
    pub fn output(&self) -> String {
        let logs = fs::read_dir(&self.folder)
            .unwrap()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|kind| kind == "log"));
        logs.map(|path| fs::read_to_string(path).unwrap_or_default())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Fails if `text` has the secret half of any token that joinkeeper used, as text, base64 or a list of bytes.
    #[track_caller]
    pub fn assert_no_secret_in(&self, text: &str) {
        let sent = self.proxy.log().into_iter().filter_map(|exchange| {
            Some(
                exchange
                    .request
                    .headers
                    .get("authorization")?
                    .strip_prefix("Bearer ")?
                    .to_owned(),
            )
        });
        let tokens: BTreeSet<_> = sent
            .chain(self.kubelet().lives().into_iter().map(|life| life.token))
            .filter(|token| token.trim().len() == 23)
            .collect();
        let squeezed: String = text.split_whitespace().collect();
        for half in tokens.iter().map(|token| &token[7..23]) {
            // Base64 differs with the offset at which a text starts.
            let mut forms: Vec<_> = (0..3)
                .map(|offset| encode(&half[offset..offset + 12]))
                .collect();
            forms.extend([
                half.to_owned(),
                half.bytes()
                    .map(|byte| byte.to_string())
                    .collect::<Vec<_>>()
                    .join(","),
            ]);
            assert!(
                !forms.iter().any(|form| squeezed.contains(form)),
                "the secret half {half} has leaked:\n{text}"
            );
        }
    }

    /// The promises that every scenario must keep.
    fn audit(&self) {
        let output = self.output();
        assert!(!output.contains("panicked"), "{output}");
        let outside_data = |request: &Request| {
            if request.is_report() {
                return Some(request.body.clone());
            }
            serde_json::from_str::<Value>(&request.body)
                .map(|body| format!("{} {}", body["metadata"], body["message"]))
                .ok()
        };
        let writes = self.proxy.applied(Request::is_write);
        self.assert_no_secret_in(
            &(output + &writes.iter().filter_map(outside_data).collect::<String>()),
        );
        assert!(
            self.may_report.load(Ordering::Relaxed)
                || self.proxy.count(|it| it.is_write() && it.is_report()) == 0,
            "a command or a dry run tried to write a report"
        );
        for write in &writes {
            let own = [
                "/secrets?",
                "/secrets/karpenter-",
                "/secrets/bootstrap-token-zz",
                "/events?",
                "/pods/karpenter-",
            ];
            assert!(
                write.is_report() || own.iter().any(|place| write.path.contains(place)),
                "joinkeeper wrote what is not its own: {} {}",
                write.method,
                write.path
            );
        }
    }
}

fn note(secret: &Value, name: &str) -> Value {
    serde_json::from_str(&text(
        &secret["metadata"]["annotations"][format!("joinkeeper/{name}")],
    ))
    .unwrap_or_default()
}

fn start(options: &Options) -> (Cluster, Kubelet) {
    let cluster = Cluster::start(options);
    let kubelet = Kubelet::start(&cluster.api, &cluster.admin_token);
    (cluster, kubelet)
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.output();
            let writes = self
                .proxy
                .log()
                .into_iter()
                .filter(|exchange| exchange.request.is_write() && !exchange.request.is_event());
            let writes: Vec<_> = writes
                .map(|exchange| {
                    format!(
                        "{:?} {} {}",
                        exchange.code, exchange.request.method, exchange.request.path
                    )
                })
                .collect();
            eprintln!(
                "--- output\n{}\n--- writes\n{}",
                &output[output.floor_char_boundary(output.len().saturating_sub(8000))..],
                writes.join("\n")
            );
            return;
        }
        self.audit();
        if self.reusable {
            self.reset();
            self.kubelet().set(|state| *state = Default::default());
            IDLE.lock().unwrap().extend(self.parts.take());
        }
    }
}
