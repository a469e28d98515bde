//! A stand-in for the scheduler and the kubelet. A pod reads its token once, as it starts, like Karpenter.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::aks::{NODES, stamp};
use crate::api::{Api, decode, text};
use crate::karpenter::VARIABLE;

/// A pod with another scheduler is left as the test made it.
const PODS: &str = "/api/v1/pods?fieldSelector=spec.schedulerName%3Ddefault-scheduler";
/// The Node that pods run on, unless a test has offered others.
pub const STAND_IN: &str = "stand-in";
const TAKES_PODS: &str = "harness.test/takes-pods";

/// One pod, from its start to its end.
#[derive(Clone, Debug)]
pub struct Life {
    pub pod: String,
    pub token: String,
    pub ended: Option<DateTime<Utc>>,
}

#[derive(Default)]
pub struct State {
    pub lives: Vec<Life>,
    /// Pods that start from now on stay unready.
    pub unready: bool,
    /// Pods have their token read, and do not start yet.
    pub slow_to_start: bool,
    /// The token that was read for each of those, by its name.
    starting: BTreeMap<String, String>,
    /// Pods that are told to stop keep running.
    pub slow_to_stop: bool,
    /// Pods do not start from now on, and wait for this reason, such as `ImagePullBackOff`.
    pub failure: Option<&'static str>,
    /// As Karpenter's anti-affinity has it.
    pub one_pod_a_node: bool,
}

pub struct Kubelet {
    state: Arc<Mutex<State>>,
    wake: mpsc::Sender<()>,
}

impl Kubelet {
    pub fn start(api: &Api, admin_token: &str) -> Self {
        let (state, (wake, woken)) = (Arc::new(Mutex::default()), mpsc::channel());
        let (watcher, authorization, changed) =
            (api.clone(), format!("Bearer {admin_token}"), wake.clone());
        std::thread::spawn(move || {
            while changed.send(()).is_ok() {
                let url = format!("{}{PODS}&watch=1&resourceVersion=0", watcher.server);
                if let Ok(reply) = watcher
                    .agent
                    .get(url)
                    .header("authorization", &authorization)
                    .call()
                {
                    let _ = BufReader::new(reply.into_body().into_reader())
                        .lines()
                        .map_while(Result::ok)
                        .try_for_each(|_| changed.send(()));
                }
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        let (api, shared) = (api.clone(), Arc::downgrade(&state));
        std::thread::spawn(move || {
            while let Some(settled) =
                Weak::upgrade(&shared).map(|state| tend(&api, &mut state.lock().unwrap()))
            {
                let _ = woken.recv_timeout(if settled {
                    Duration::from_secs(2)
                } else {
                    Duration::from_millis(100)
                });
                while woken.try_recv().is_ok() {}
            }
        });
        Self { state, wake }
    }

    pub fn set(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock().unwrap());
        let _ = self.wake.send(());
    }

    /// The container of a running pod in `kube-system` crashes, starts again, and reads its token anew.
    pub fn restart_container(&self, api: &Api, pod: &str) {
        let path = format!("/api/v1/namespaces/kube-system/pods/{pod}");
        let token = read_token(
            api,
            "kube-system",
            &api.get(&path).unwrap()["spec"]["containers"][0],
        )
        .unwrap();
        self.set(|state| {
            state
                .lives
                .iter_mut()
                .find(|life| life.pod == pod)
                .unwrap()
                .token = token
        });
        let running = container_status(1, &json!({"running": {"startedAt": stamp(Utc::now())}}));
        api.patch(
            &format!("{path}/status"),
            &json!({"status": {"containerStatuses": running}}),
        );
    }

    pub fn is_starting_a_pod(&self) -> bool {
        !self.state.lock().unwrap().starting.is_empty()
    }

    pub fn lives(&self) -> Vec<Life> {
        self.state.lock().unwrap().lives.clone()
    }

    pub fn running(&self) -> Vec<Life> {
        self.lives()
            .into_iter()
            .filter(|life| life.ended.is_none())
            .collect()
    }
}

/// Makes a Node ready, and one that pods may be scheduled on.
pub fn offer_node(api: &Api, name: &str) {
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    api.call("PATCH", &format!("{NODES}/{name}/status"), &ready);
    api.call(
        "PATCH",
        &format!("{NODES}/{name}"),
        &json!({"metadata": {"labels": {TAKES_PODS: "", "kubernetes.io/os": "linux"}}, "spec": {"taints": null}}),
    );
}

/// Binds the pod to a Node that takes it, or says that there is none.
fn schedule(api: &Api, path: &str, pod: &Value, state: &State) -> bool {
    let items = |path: &str| {
        api.get(path)
            .and_then(|list| list["items"].as_array().cloned())
            .unwrap_or_default()
    };
    let nodes = items(&format!("{NODES}?labelSelector={TAKES_PODS}"));
    if nodes.is_empty() {
        api.call("POST", NODES, &json!({"metadata": {"name": STAND_IN}}));
        offer_node(api, STAND_IN);
        return false;
    }
    let others = if state.one_pod_a_node {
        items(PODS)
    } else {
        Vec::new()
    };
    let is_free = |node: &&Value| {
        node["spec"]["unschedulable"] != true
            && !others
                .iter()
                .any(|pod| pod["spec"]["nodeName"] == node["metadata"]["name"])
    };
    let Some(node) = nodes.iter().find(is_free) else {
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1 nodes are available"});
        api.call(
            "PATCH",
            &format!("{path}/status"),
            &json!({"status": {"conditions": [condition]}}),
        );
        return false;
    };
    let binding = json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node["metadata"]["name"]}});
    api.call("POST", &format!("{path}/binding"), &binding).0 == 201
}

fn container_status(restarts: usize, state: &Value) -> Value {
    json!([{"name": "controller", "image": "", "imageID": "", "ready": state["running"].is_object(), "restartCount": restarts, "state": state}])
}

/// Moves each pod on. False if one has to be looked at again.
fn tend(api: &Api, state: &mut State) -> bool {
    let Some(list) = api.get(PODS) else {
        return false;
    };
    let pods = list["items"].as_array().cloned().unwrap_or_default();
    for life in state
        .lives
        .iter_mut()
        .filter(|life| !pods.iter().any(|pod| pod["metadata"]["name"] == life.pod))
    {
        life.ended.get_or_insert_with(Utc::now);
    }
    let mut settled = true;
    for pod in &pods {
        let (name, namespace) = (
            text(&pod["metadata"]["name"]),
            text(&pod["metadata"]["namespace"]),
        );
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        let life = state.lives.iter_mut().find(|life| life.pod == name);
        if pod["metadata"]["deletionTimestamp"].is_string() {
            if !state.slow_to_stop {
                life.map(|life| life.ended.get_or_insert_with(Utc::now));
                settled &= api
                    .call("DELETE", &path, &json!({"gracePeriodSeconds": 0}))
                    .0
                    == 200;
            }
            continue;
        }
        let mut status = json!({"phase": "Running"});
        if life.is_none() {
            if pod["spec"]["nodeName"].is_null() && !schedule(api, &path, pod, state) {
                settled = false;
                continue;
            }
            if let Some(reason) = state.failure {
                let waiting = container_status(
                    0,
                    &json!({"waiting": {"reason": reason, "message": "it failed"}}),
                );
                api.call(
                    "PATCH",
                    &format!("{path}/status"),
                    &json!({"status": {"containerStatuses": waiting}}),
                );
                continue;
            }
            let read = || read_token(api, &namespace, &pod["spec"]["containers"][0]);
            let Some(token) = state.starting.remove(&name).or_else(read) else {
                settled = false;
                continue;
            };
            if state.slow_to_start {
                state.starting.insert(name, token);
                continue;
            }
            let running =
                container_status(0, &json!({"running": {"startedAt": stamp(Utc::now())}}));
            status["containerStatuses"] = running;
            state.lives.push(Life {
                pod: name,
                token,
                ended: None,
            });
        }
        let is_ready = pod["status"]["conditions"][0]["type"] == "Ready"
            && pod["status"]["conditions"][0]["status"] == "True";
        if !is_ready && (!state.unready || pod["status"]["phase"] != "Running") {
            status["conditions"] =
                json!([{"type": "Ready", "status": if state.unready { "False" } else { "True" }}]);
            settled &=
                api.call(
                    "PATCH",
                    &format!("{path}/status"),
                    &json!({"status": status}),
                )
                .0 == 200;
        }
    }
    settled
}

/// `None` while the container cannot start.
fn read_token(api: &Api, namespace: &str, container: &Value) -> Option<String> {
    let secret = |name: &Value, key: &str| {
        decode(
            &api.get(&format!(
                "/api/v1/namespaces/{namespace}/secrets/{}",
                text(name)
            ))?["data"][key],
        )
    };
    let variable = container["env"]
        .as_array()
        .into_iter()
        .flatten()
        .rfind(|variable| variable["name"] == VARIABLE);
    match variable.map(|variable| (variable, &variable["valueFrom"]["secretKeyRef"])) {
        Some((variable, Value::Null)) => Some(text(&variable["value"])),
        Some((_, reference)) => secret(&reference["name"], &text(&reference["key"])),
        None => match container["envFrom"].as_array() {
            Some(sources) => {
                sources.iter().rev().find_map(|source| {
                    match source["configMapRef"]["name"].as_str() {
                        Some(name) => Some(text(
                            &api.get(&format!("/api/v1/namespaces/{namespace}/configmaps/{name}"))?
                                ["data"][VARIABLE],
                        )),
                        None => secret(&source["secretRef"]["name"], VARIABLE),
                    }
                })
            }
            None => Some(String::new()),
        },
    }
}
