//! A control plane: real etcd, kube-apiserver and kube-controller-manager.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::api::{Api, text};
use crate::pki::Identity;
use crate::process::{Process, free_port, scratch};
use crate::{tools, until};

pub const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
pub const MAY_REQUEST: &str = "create-csrs-for-bootstrapping";
pub const AUTO_APPROVE: &str = "auto-approve-csrs-for-group";
pub const NAMESPACES: [&str; 2] = ["kube-system", "karpenter"];
const NEEDED_CONTROLLERS: &str =
    "deployment,replicaset,disruption,csrapproving,csrsigning,serviceaccount";

/// Keeping caches current is most of an idle control plane's work, so those that joinkeeper never reads are off.
const UNCACHED: &str = "\
    endpoints#0,limitranges#0,persistentvolumeclaims#0,persistentvolumes#0,podtemplates#0,\
    replicationcontrollers#0,resourcequotas#0,services#0,controllerrevisions.apps#0,statefulsets.apps#0,\
    cronjobs.batch#0,jobs.batch#0,horizontalpodautoscalers.autoscaling#0,endpointslices.discovery.k8s.io#0,\
    flowschemas.flowcontrol.apiserver.k8s.io#0,prioritylevelconfigurations.flowcontrol.apiserver.k8s.io#0,\
    ingressclasses.networking.k8s.io#0,ingresses.networking.k8s.io#0,ipaddresses.networking.k8s.io#0,\
    networkpolicies.networking.k8s.io#0,servicecidrs.networking.k8s.io#0,runtimeclasses.node.k8s.io#0,\
    deviceclasses.resource.k8s.io#0,resourceclaims.resource.k8s.io#0,resourceclaimtemplates.resource.k8s.io#0,\
    resourceslices.resource.k8s.io#0,priorityclasses.scheduling.k8s.io#0,csidrivers.storage.k8s.io#0,\
    csinodes.storage.k8s.io#0,csistoragecapacities.storage.k8s.io#0,storageclasses.storage.k8s.io#0,\
    volumeattachments.storage.k8s.io#0,volumeattributesclasses.storage.k8s.io#0";

#[derive(Clone, Default)]
pub struct Options {
    /// Serve on this address and port 443, with a scheduler and all controllers, for real pods.
    pub address: Option<&'static str>,
    pub rbac_off: bool,
    /// The version of Karpenter's CRDs to install.
    pub crds: Option<&'static str>,
}

pub struct Cluster {
    pub api: Api,
    pub folder: PathBuf,
    pub authority: Identity,
    pub admin_token: String,
    /// The chart's releases, by their values.
    pub(crate) releases: Mutex<BTreeMap<Vec<String>, String>>,
    etcd: String,
    server_flags: Vec<String>,
    server: Mutex<Option<Process>>,
    others: Vec<Process>,
}

impl Cluster {
    pub fn start(options: &Options) -> Self {
        // Starting is all computation, so one at a time is no slower, and leaves a core to the tests.
        static STARTING: Mutex<()> = Mutex::new(());
        let _turn = STARTING
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());

        let (folder, authority) = (scratch(), Identity::authority());
        let (host, port) = options
            .address
            .map_or_else(|| ("127.0.0.1", free_port()), |address| (address, 443));
        let (leaf, admin_token) = (
            authority.issue("kube-apiserver", None, &[host, "localhost"]),
            format!("admin-{:x}", rand::random::<u128>()),
        );
        let api = Api::new(
            &format!("https://{host}:{port}"),
            &authority.certificate,
            None,
        )
        .with_token(&admin_token);
        for (name, content) in [
            ("ca.crt", &authority.certificate),
            ("ca.key", &authority.key),
            ("server.crt", &leaf.certificate),
            ("server.key", &leaf.key),
            (
                "users.csv",
                &format!("{admin_token},admin,admin,system:masters\n"),
            ),
            (
                "kubeconfig",
                &api.kubeconfig(&json!({"token": admin_token})).to_string(),
            ),
        ] {
            fs::write(folder.join(name), content).unwrap();
        }

        let (etcd, peer) = (
            format!("http://127.0.0.1:{}", free_port()),
            format!("http://127.0.0.1:{}", free_port()),
        );
        let server_flags = format!(
            "--etcd-servers={etcd} --bind-address={host} --advertise-address={host} --secure-port={port} \
             --watch-cache-sizes={UNCACHED} --endpoint-reconciler-type=none --service-cluster-ip-range=198.51.100.0/24 \
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt \
             --token-auth-file=users.csv --enable-bootstrap-token-auth --authorization-mode={} \
             --enable-priority-and-fairness=false --enable-admission-plugins=NodeRestriction --kubelet-preferred-address-types=InternalIP \
             --service-account-issuer=https://harness --service-account-key-file=server.crt --service-account-signing-key-file=server.key",
            if options.rbac_off {
                "AlwaysAllow"
            } else {
                "Node,RBAC"
            }
        );
        let mut cluster = Self {
            server_flags: server_flags.split_whitespace().map(str::to_owned).collect(),
            api,
            folder,
            authority,
            admin_token,
            etcd: etcd.clone(),
            releases: Mutex::default(),
            server: Mutex::default(),
            others: Vec::new(),
        };
        // Without progress notices, etcd 3.4 leaves the API server's cache behind on a quiet resource.
        cluster.add(
            "etcd",
            &format!(
                "--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer} \
             --unsafe-no-fsync --experimental-watch-progress-notify-interval=2s --election-timeout=500"
            ),
        );
        cluster.start_api();
        let common = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=200 --kube-api-burst=200";
        cluster.add(
            "kube-controller-manager",
            &format!(
                "{common} --controllers={} --cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key \
             --root-ca-file=ca.crt --service-account-private-key-file=server.key --flex-volume-plugin-dir=flex",
                if options.address.is_some() { "*" } else { NEEDED_CONTROLLERS }
            ),
        );
        if options.address.is_some() {
            cluster.add("kube-scheduler", common);
        }
        cluster.api.create(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": NAMESPACES[1]}}),
        );
        cluster.bind_bootstrappers();
        options
            .crds
            .inspect(|version| cluster.install_crds(version));
        for namespace in NAMESPACES {
            until("the controllers run", || {
                cluster
                    .api
                    .get(&format!(
                        "/api/v1/namespaces/{namespace}/serviceaccounts/default"
                    ))
                    .is_some()
            });
        }
        cluster
    }

    fn spawn<'a>(&self, program: &str, flags: impl Iterator<Item = &'a str>) -> Process {
        // Collecting garbage less often halves the time that the Go programs take to start.
        let mut command = tools::command(program);
        Process::start(
            command
                .args(flags)
                .env("GOGC", "300")
                .current_dir(&self.folder),
            &self.folder.join(format!("{program}.log")),
        )
    }

    fn add(&mut self, program: &str, flags: &str) {
        self.others
            .push(self.spawn(program, flags.split_whitespace()));
    }

    pub fn start_api(&self) {
        let server = self.spawn(
            "kube-apiserver",
            self.server_flags.iter().map(String::as_str),
        );
        until("the API server is ready", || {
            self.others
                .iter()
                .chain([&server])
                .for_each(Process::assert_running);
            self.api.call("GET", "/readyz", &Value::Null).0 == 200
                && self.api.get("/api/v1/namespaces/kube-public").is_some()
        });
        *self.server.lock().unwrap() = Some(server);
    }

    pub fn kill_api(&self) {
        self.server.lock().unwrap().take();
    }

    /// Has etcd forget what came before this version, as the API server does every five minutes.
    pub fn compact(&self, version: &str) {
        Api::new(&self.etcd, &self.api.authority, None)
            .create("/v3/kv/compaction", &json!({"revision": version}));
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    /// kubectl or Helm, as an admin, with nothing read from or left in the user's home.
    pub fn tool(&self, program: &str) -> Command {
        let mut command = tools::command(program);
        command
            .env_clear()
            .env("KUBECONFIG", self.kubeconfig())
            .env("HOME", &self.folder)
            .current_dir(crate::project(""));
        command
    }

    /// The two bindings with which AKS lets bootstrap tokens join.
    pub fn bind_bootstrappers(&self) {
        self.bind(MAY_REQUEST, "system:bootstrappers");
        self.bind(AUTO_APPROVE, "system:bootstrappers");
    }

    pub fn bind(&self, binding: &str, group: &str) {
        let role = if binding == MAY_REQUEST {
            "system:node-bootstrapper"
        } else {
            "system:certificates.k8s.io:certificatesigningrequests:nodeclient"
        };
        let object = json!({"metadata": {"name": binding}, "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "Group", "name": group}]});
        self.api
            .must("PUT", &format!("{BINDINGS}/{binding}"), &object);
    }

    /// `NodeClaim` and `NodePool` with an open schema, so that a test can write any status. There is one pool, and it is ready.
    pub fn install_crds(&self, version: &str) {
        for (group, version, kind, plural) in [
            ("karpenter.sh", version, "NodeClaim", "nodeclaims"),
            ("karpenter.sh", version, "NodePool", "nodepools"),
            (
                "karpenter.azure.com",
                "v1beta1",
                "AKSNodeClass",
                "aksnodeclasses",
            ),
        ] {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            self.api.create(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                &json!({
                    "metadata": {"name": format!("{plural}.{group}")},
                    "spec": {
                        "group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural},
                        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
                    },
                }),
            );
            until("the CRD is served", || {
                self.api
                    .get(&format!("/apis/{group}/{version}/{plural}"))
                    .is_some()
            });
        }
        self.add_default_pool(version);
    }

    /// Removes what a test may have made, so that the next can use this cluster.
    pub(crate) fn reset(&self) {
        for namespace in NAMESPACES {
            let (core, apps) = (
                format!("/api/v1/namespaces/{namespace}"),
                format!("/apis/apps/v1/namespaces/{namespace}"),
            );
            // Scaled down first, or a controller that lags would make a pod for the next test.
            for deployment in self.api.list(&format!("{apps}/deployments")) {
                self.api.patch(
                    &format!(
                        "{apps}/deployments/{}",
                        text(&deployment["metadata"]["name"])
                    ),
                    &json!({"spec": {"replicas": 0}}),
                );
            }
            until("the ReplicaSets are scaled down", || {
                let idle = |set: &Value| {
                    set["spec"]["replicas"] == 0
                        && set["status"]["observedGeneration"] == set["metadata"]["generation"]
                };
                self.api
                    .list(&format!("{apps}/replicasets"))
                    .iter()
                    .all(idle)
            });
            for collection in [
                format!("{apps}/deployments"),
                format!("{apps}/replicasets"),
                format!("{apps}/daemonsets"),
                format!("{core}/pods"),
                format!("{core}/secrets"),
                format!("{core}/configmaps/joinkeeper-keeper"),
                format!("{core}/configmaps/joinkeeper-diagnosis"),
                format!("{core}/events?fieldSelector=source%3Djoinkeeper"),
                format!("{core}/events?fieldSelector=source%3Dkarpenter"),
                format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"),
                format!(
                    "/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/karpenter-leader-election"
                ),
            ] {
                self.api.delete(&collection);
            }
        }
        for collection in [
            crate::aks::NODES,
            crate::aks::CSRS,
            crate::karpenter::CLAIMS,
            crate::karpenter::POOLS,
            crate::karpenter::CLASSES,
            crate::karpenter::CLAIM_EVENTS,
            "/api/v1/namespaces/kube-public/configmaps",
        ] {
            self.api.delete(collection);
        }
        self.add_default_pool("v1");
        self.bind_bootstrappers();
    }
}
