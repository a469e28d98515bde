//! Gives joinkeeper the account, rights and admission policy that its chart would, for the same settings.

use serde_json::{Value, json};

use crate::api::text;
use crate::cluster::Cluster;
use crate::process::{Outcome, output};
use crate::until;

/// The chart's value for each flag that changes the rights.
const VALUES: [(&str, &str); 8] = [
    ("--token-ttl", "tokenTtl"),
    ("--max-token-age", "maxTokenAge"),
    ("--source", "source"),
    ("--restart", "restart"),
    ("--token-group", "tokenGroups[0]"),
    ("-n", "karpenter.namespace"),
    ("--secret-name", "secret.name"),
    ("--secret-key", "secret.key"),
];

impl Cluster {
    /// The name of the ServiceAccount, in `kube-system`, that the chart makes for these flags.
    /// Without `--only`, it has the rights of both processes.
    pub fn account(&self, flags: &[&str]) -> String {
        let value = |pair: &[&str]| {
            VALUES
                .iter()
                .find(|(flag, _)| *flag == pair[0])
                .map(|(_, value)| format!("--set={value}={}", pair[1]))
        };
        // `own` needs the same rights as the default.
        let mut values: Vec<_> = flags
            .windows(2)
            .filter_map(value)
            .filter(|value| value != "--set=source=own")
            .collect();
        values.extend(
            flags
                .contains(&"--dry-run")
                .then(|| "--set=dryRun=true".to_owned()),
        );
        let joined = flags.join("=");
        for (process, other) in [("keeper", "diagnosis"), ("diagnosis", "keeper")] {
            if joined.contains(&format!("--only={process}")) {
                values.push(format!("--set={other}.enabled=false"));
            }
        }
        let mut releases = self.releases.lock().unwrap();
        let name = format!("joinkeeper-{}", releases.len());
        releases
            .entry(values)
            .or_insert_with_key(|values| self.install(name, values))
            .clone()
    }

    fn install(&self, name: String, values: &[String]) -> String {
        let version = text(&self.api.get("/version").unwrap()["gitVersion"]);
        let render = [
            "template",
            &name,
            "deploy/chart",
            "-n",
            "kube-system",
            "--set=replicas=0",
            "--kube-version",
            &version,
        ];
        // The chart refuses to give both processes one account, so the diagnosis's is renamed afterwards.
        let has_keeper = !values.iter().any(|it| it == "--set=keeper.enabled=false");
        let shared = format!(
            "--set=diagnosis.serviceAccount.name=to-rename,diagnosis.serviceAccount.create={}",
            !has_keeper
        );
        let manifests = output(self.tool("helm").args(render).args(values).arg(shared))
            .replace("to-rename", &name);
        Outcome::of(
            self.tool("kubectl")
                .args(["create", "--validate=false", "-f", "-"]),
            &manifests,
        )
        .exits(0);

        let account = self
            .api
            .with_token(&self.account_token(&name, &Value::Null));
        let may_read = |path| account.get(path).is_some();
        let has_diagnosis = !values
            .iter()
            .any(|it| it == "--set=diagnosis.enabled=false");
        until("the rights are granted", || {
            may_read("/api/v1/nodes")
                && (!has_keeper || may_read("/api/v1/namespaces/kube-system/secrets"))
                && (!has_diagnosis || may_read("/api/v1/pods"))
        });
        if manifests.contains("ValidatingAdmissionPolicy") {
            let stray = json!({"metadata": {"name": "stray"}});
            until("the policy is enforced", || {
                account
                    .call(
                        "POST",
                        "/api/v1/namespaces/kube-system/secrets?dryRun=All",
                        &stray,
                    )
                    .0
                    != 201
            });
        }
        name
    }

    /// `bound_to` is null, or a reference to the object with which the token dies.
    pub fn account_token(&self, account: &str, bound_to: &Value) -> String {
        let request = json!({"spec": {"expirationSeconds": 86_400, "boundObjectRef": bound_to}});
        text(
            &self.api.create(
                &format!("/api/v1/namespaces/kube-system/serviceaccounts/{account}/token"),
                &request,
            )["status"]["token"],
        )
    }
}
