//! Real kubelets and containerd. They need root, and run in private namespaces with no way out.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::aks::{NODES, random_name};
use crate::api::{fetch, text};
use crate::cluster::{Cluster, Options};
use crate::process::{Outcome, Process, output, scratch};
use crate::{eventually, skip, tools, turns, until};

pub const KARPENTER_IMAGE: &str = "harness/karpenter:1";
pub const JOINKEEPER_IMAGE: &str = concat!("joinkeeper:", env!("CARGO_PKG_VERSION"));
/// Addresses reserved for documentation. The first of the service range is where pods look for the API server.
const API_ADDRESS: &str = "198.51.100.1";
const NODE_ADDRESS: &str = "192.0.2.1";
const INSIDE: &str = "HARNESS_INSIDE";

/// Runs the calling test again, alone, in new namespaces, where `test` gets a cluster with one real node.
pub fn with_real_node(test: impl FnOnce(&RealNode)) {
    in_namespaces(test, |_| ());
}

/// The same, with joinkeeper's image on the node. Its binary is the dev build, linked statically.
pub fn with_real_node_and_image(test: impl FnOnce(&RealNode)) {
    in_namespaces(test, |archive| {
        // Each build links the binary into the same place.
        static BUILDING: Mutex<()> = Mutex::new(());
        let _turn = BUILDING.lock();
        let mut build = Command::new(crate::project("deploy/image/build"));
        output(
            tools::without_cargo(&mut build)
                .env("IMAGE_PROFILE", "dev")
                .arg(JOINKEEPER_IMAGE)
                .arg(archive),
        );
    });
}

fn in_namespaces(test: impl FnOnce(&RealNode), build_image: impl FnOnce(&Path)) {
    let programs = || {
        tools::debian(
            "containerd",
            &[
                "containerd",
                "runc",
                "containernetworking-plugins",
                "busybox-static",
            ],
        )
    };
    if let Some(image) = std::env::var_os(INSIDE) {
        return test(&RealNode::start(programs().unwrap(), Path::new(&image)));
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args([
            "--net",
            "--mount",
            "--pid",
            "--cgroup",
            "--fork",
            "--mount-proc",
            "--kill-child",
        ]);
        command
    };
    if !fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
        || !unshare()
            .arg("true")
            .output()
            .is_ok_and(|output| output.status.success())
    {
        return skip("a real kubelet needs root, with the right to make namespaces");
    }
    if let Err(why) = programs() {
        return skip(&why);
    }
    let _turn = turns::REAL_NODES.wait();
    let (folder, name) = (scratch(), std::thread::current().name().unwrap().to_owned());
    tools::folder();
    build_image(&folder.join("image.tar"));
    // The shell stays as process 1, to reap orphans.
    let mut inside = unshare();
    inside
        .args(["sh", "-c", "\"$@\"; exit $?", "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &name, "--nocapture", "--include-ignored"]);
    Outcome::of(
        inside
            .env(INSIDE, folder.join("image.tar"))
            .env("TMPDIR", &folder),
        "",
    )
    .exits(0)
    .says("1 passed");
}

pub struct RealNode {
    pub cluster: Cluster,
    programs: PathBuf,
    processes: Vec<Process>,
}

impl RealNode {
    fn start(programs: PathBuf, image: &Path) -> Self {
        let (busybox, settings) = (busybox(&programs), scratch());
        // The kubelet insists on three kernel settings; it is shown files that already have them.
        let isolate = format!(
            r#"$0 ip link set lo up
            for address in {API_ADDRESS} {NODE_ADDRESS}; do $0 ip address add $address/32 dev lo; done
            mount --bind /proc/sys/net /proc/sys/net
            mount --rbind /proc/sys /proc/sys
            mount -o remount,bind,ro /proc/sys
            pretend() {{ echo $2 >$3; mount --bind $3 /proc/sys/$1; }}
            pretend vm/overcommit_memory 1 a; pretend kernel/panic 10 b; pretend kernel/panic_on_oops 1 c
            for folder in /run /var/lib /var/log; do mount -t tmpfs none $folder; done
            if [ -d /sys/fs/cgroup/memory ]; then
              mount -t tmpfs none /sys/fs/cgroup
              for controller in blkio cpu cpuacct cpuset devices freezer memory pids; do
                mkdir /sys/fs/cgroup/$controller
                mount -t cgroup -o $controller none /sys/fs/cgroup/$controller
              done
              # runc needs this one to exec in a container, wherever the machine has it.
              if grep -q name=systemd /proc/self/cgroup; then
                mkdir /sys/fs/cgroup/systemd
                mount -t cgroup -o none,name=systemd none /sys/fs/cgroup/systemd
              fi
            fi"#
        );
        output(
            Command::new("sh")
                .args(["-ec", &isolate])
                .arg(&busybox)
                .current_dir(settings),
        );

        let cluster = Cluster::start(&Options {
            address: Some(API_ADDRESS),
            crds: Some("v1"),
            ..Options::default()
        });
        let mut node = Self {
            cluster,
            programs,
            processes: Vec::new(),
        };
        node.processes = vec![node.containerd("pods"), node.containerd("vms")];
        let serve_token = "/busybox mkdir /dev/shm/www; printf %s \"$KUBELET_BOOTSTRAP_TOKEN\" >/dev/shm/www/token; \
                           trap exit TERM; /busybox httpd -f -p 8081 -h /dev/shm/www & wait";
        node.load_busybox("harness/pause:1", &["/busybox", "sleep", "9999999"]);
        node.load_busybox(KARPENTER_IMAGE, &["/busybox", "sh", "-c", serve_token]);
        if image.exists() {
            node.load(image);
        }

        let token = node.cluster.add_token();
        node.processes
            .push(node.kubelet("system-0", &token, "pods"));
        until("the node is ready", || {
            node.processes.iter().for_each(Process::assert_running);
            let object = node
                .cluster
                .api
                .get(&format!("{NODES}/system-0"))
                .unwrap_or_default();
            object["status"]["conditions"]
                .as_array()
                .is_some_and(|conditions| {
                    conditions
                        .iter()
                        .any(|it| it["type"] == "Ready" && it["status"] == "True")
                })
        });
        node.cluster.delete_token(&token);
        node
    }

    fn program(&self, path: impl AsRef<Path>) -> Command {
        let mut command = Command::new(path.as_ref());
        let search = format!(
            "{0}/usr/bin:{0}/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin",
            self.programs.display()
        );
        command
            .env_clear()
            .env("PATH", search)
            .current_dir(&self.cluster.folder);
        command
    }

    fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.cluster.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn containerd(&self, name: &str) -> Process {
        let (folder, programs) = (self.cluster.folder.display(), self.programs.display());
        let bridge = json!({"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "203.0.113.0/24"}});
        self.write(
            "cni/pods.conflist",
            &json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}).to_string(),
        );
        let config = self.write(
            &format!("{name}.toml"),
            &format!(
                r#"version = 2
            root = "{folder}/{name}"
            state = "/run/{name}"
            grpc.address = "/run/{name}.sock"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "harness/pause:1"
            disable_cgroup = true
            disable_apparmor = true
            restrict_oom_score_adj = true
            cni.bin_dir = "{programs}/usr/lib/cni"
            cni.conf_dir = "{folder}/cni""#
            ),
        );
        let process = Process::start(
            self.program(self.programs.join("usr/bin/containerd"))
                .arg("--config")
                .arg(config),
            &self.cluster.folder.join(format!("{name}.log")),
        );
        until("containerd listens", || {
            process.assert_running();
            Path::new(&format!("/run/{name}.sock")).exists()
        });
        process
    }

    fn load(&self, archive: &Path) {
        output(
            self.program(self.programs.join("usr/bin/ctr"))
                .args([
                    "--address=/run/pods.sock",
                    "--namespace=k8s.io",
                    "images",
                    "import",
                ])
                .arg(archive),
        );
    }

    fn load_busybox(&self, name: &str, entrypoint: &[&str]) {
        let layer = archive(&[("busybox", &fs::read(busybox(&self.programs)).unwrap())]);
        let digest: String = ring::digest::digest(&ring::digest::SHA256, &layer)
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let architecture = if cfg!(target_arch = "aarch64") {
            "arm64"
        } else {
            "amd64"
        };
        let config = json!({"os": "linux", "architecture": architecture, "config": {"Entrypoint": entrypoint}, "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]}});
        let manifest = json!([{"RepoTags": [name], "Config": "config", "Layers": ["layer"]}]);
        let path = self.cluster.folder.join("busybox.tar");
        fs::write(
            &path,
            archive(&[
                ("manifest.json", manifest.to_string().as_bytes()),
                ("config", config.to_string().as_bytes()),
                ("layer", &layer),
            ]),
        )
        .unwrap();
        self.load(&path);
    }

    fn kubelet(&self, name: &str, token: &str, runtime: &str) -> Process {
        let runs_pods = runtime == "pods";
        let config = json!({
            "kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "containerRuntimeEndpoint": format!("unix:///run/{runtime}.sock"),
            "enableServer": runs_pods, "healthzPort": 0,
            "authentication": {"anonymous": {"enabled": true}}, "authorization": {"mode": "AlwaysAllow"},
            "registerWithTaints": if runs_pods { json!([]) } else { json!([{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]) },
            // Nothing of the machine is to be managed, measured or cleaned up.
            "featureGates": {"KubeletInUserNamespace": true}, "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
            "failSwapOn": false, "makeIPTablesUtilChains": false, "oomScoreAdj": 0,
            "imageGCHighThresholdPercent": 100, "evictionHard": {"imagefs.available": "0%", "nodefs.available": "0%"},
        });
        let folder = self
            .write(&format!("{name}/config"), &config.to_string())
            .with_file_name("");
        self.write(
            &format!("{name}/bootstrap"),
            &self
                .cluster
                .api
                .kubeconfig(&json!({"token": token}))
                .to_string(),
        );
        // A VM's kubelet gets a /var of its own, or it would take over the first one's sockets.
        let own_var = if runs_pods {
            ""
        } else {
            "mount -t tmpfs none /var/lib; mount -t tmpfs none /var/log;"
        };
        let mut command = self.program(if runs_pods { "env" } else { "unshare" });
        command
            .args((!runs_pods).then_some("--mount"))
            .args(["sh", "-ec", &format!("{own_var} exec \"$0\" \"$@\"")])
            .arg(tools::folder().join("kubelet"));
        command.args([
            "--config=config",
            "--bootstrap-kubeconfig=bootstrap",
            "--kubeconfig=kubeconfig",
            "--hostname-override",
            name,
            "--node-ip",
            NODE_ADDRESS,
        ]);
        Process::start(
            command
                .arg("--root-dir")
                .arg(folder.join("root"))
                .arg("--cert-dir")
                .arg(folder.join("pki"))
                .current_dir(&folder),
            &folder.join("log"),
        )
    }

    /// Boots a real kubelet with `token`, for a claim. True once its Node registers, false once it is refused.
    pub fn kubelet_joins(&self, token: &str) -> bool {
        self.kubelet_joins_as(token, &self.cluster.launch(&random_name(6)))
    }

    pub fn kubelet_joins_as(&self, token: &str, name: &str) -> bool {
        let kubelet = self.kubelet(name, token, "vms");
        eventually("the kubelet joins or is refused", || {
            let refused = kubelet.log().lines().any(|line| {
                line.contains("certificate signing request") && line.contains("Unauthorized")
            });
            if !refused {
                kubelet.assert_running();
            }
            refused.then_some(false).or(self
                .cluster
                .api
                .get(&format!("{NODES}/{name}"))
                .map(|_| true))
        })
    }

    pub fn karpenter_pods(&self) -> Vec<Value> {
        self.cluster
            .api
            .list("/api/v1/pods?labelSelector=app.kubernetes.io/name%3Dkarpenter")
    }

    /// The token in the environment of the one Karpenter process, asked of the process itself.
    pub fn held(&self) -> Option<String> {
        let mut pods = self.karpenter_pods();
        pods.retain(|pod| pod["spec"]["nodeName"].is_string());
        let [pod] = &pods[..] else {
            return None;
        };
        let address = Some(text(&pod["status"]["podIP"])).filter(|address| {
            !address.is_empty() && pod["metadata"]["deletionTimestamp"].is_null()
        })?;
        fetch(&format!("http://{address}:8081/token"))
            .filter(|(code, token)| *code == 200 && !token.is_empty())
            .map(|(_, token)| token)
    }
}

fn busybox(programs: &Path) -> PathBuf {
    ["bin/busybox", "usr/bin/busybox"]
        .map(|path| programs.join(path))
        .into_iter()
        .find(|path| path.exists())
        .unwrap()
}

fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, name, content).unwrap();
    }
    archive.into_inner().unwrap()
}
