//! The keeper and the diagnosis as the chart runs them: each with its own account, and a pod that its report names.

use std::ops::Deref;

use serde_json::{Value, json};

use crate::aks::random_name;
use crate::api::text;
use crate::http::Request;
use crate::joinkeeper::Operator;
use crate::karpenter::{Karpenter, condition};
use crate::until;
use crate::world::World;

/// One `run --only`. Its pod is among the workloads, and so outside Karpenter's namespace.
pub struct Half {
    operator: Operator,
    pub pod: String,
    authorization: String,
}

impl Deref for Half {
    type Target = Operator;

    fn deref(&self) -> &Operator {
        &self.operator
    }
}

impl Half {
    pub fn sent(&self, request: &Request) -> bool {
        request.headers.get("authorization") == Some(&self.authorization)
    }
}

/// A ready pod of the keeper or the diagnosis, which no scheduler or kubelet touches.
pub fn operator_pod(part: &str) -> Value {
    let label = match part {
        "keeper" => "joinkeeper",
        _ => "joinkeeper-diagnosis",
    };
    let container = json!({"name": "joinkeeper", "image": "joinkeeper:1.2.3", "args": ["run", format!("--only={part}")]});
    let running = json!({"name": "joinkeeper", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
    json!({
        "metadata": {"name": format!("{label}-{}", random_name(5)), "labels": {"app.kubernetes.io/name": label}},
        "spec": {"schedulerName": "none", "containers": [container]},
        "status": {"phase": "Running", "conditions": [condition("Ready", "True", "", "", 1)], "containerStatuses": [running]},
    })
}

impl World {
    pub fn run_only(&self, part: &str, flags: &[&str]) -> Half {
        let arguments = [&["run", "--only", part], flags].concat();
        let token = self.account_token(&self.account(&arguments), &Value::Null);
        let (pod, user) = (self.add_pod(&operator_pod(part)), json!({"token": token}));
        let mut kubeconfig = self.proxy.api.kubeconfig(&user);
        kubeconfig["contexts"][0]["context"]["namespace"] = pod["namespace"].clone();
        let mut command = self.command_as(&user, &arguments);
        command
            .env("KUBECONFIG", self.file(&kubeconfig.to_string()))
            .env("HOSTNAME", text(&pod["name"]));
        Half {
            operator: self.start(&mut command),
            pod: text(&pod["name"]),
            authorization: format!("Bearer {token}"),
        }
    }

    /// The keeper and the diagnosis, at rest beside a wired Karpenter.
    pub fn split(&self, flags: &[&str]) -> (Half, Half) {
        let keeper = self.run_only("keeper", flags);
        until("a token is published", || {
            self.note("record")["seal"].is_object()
        });
        self.start_karpenter(Karpenter::wired());
        self.settled();
        let diagnosis = self.run_only("diagnosis", flags);
        for (part, half) in [("keeper", &keeper), ("diagnosis", &diagnosis)] {
            half.await_findings(&[]);
            self.await_report(part, &half.pod);
            self.await_report(part, "There are no findings.");
        }
        (keeper, diagnosis)
    }

    pub fn report_path(&self, part: &str) -> String {
        let namespace = self.namespace;
        format!("/api/v1/namespaces/{namespace}/configmaps/joinkeeper-{part}")
    }

    /// What an alert's command prints.
    pub fn report(&self, part: &str) -> String {
        text(&self.api.get(&self.report_path(part)).unwrap_or_default()["data"]["findings"])
    }

    #[track_caller]
    pub fn await_report(&self, part: &str, words: &str) {
        until(&format!("the {part}'s report says {words:?}"), || {
            self.report(part).contains(words)
        });
    }
}
