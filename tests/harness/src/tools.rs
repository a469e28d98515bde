//! Gets the programs that the harness runs, once, into a cache.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::say;

const KUBERNETES: &str = "1.34.3";
const OTHERS: [&str; 4] = [
    "etcd=3.4.16",
    "kubernetes-helm=4.2.0",
    "go-yq=4.53.2",
    "libfaketime=0.9.8",
];
const HELM_3: &str = "3.19.0";
const ZSH: &str = "5.9";
const RATTLER: &str = "py-rattler==0.30.0";
const INSTALL_WITH_RATTLER: &str = "
import asyncio, sys, rattler
async def main():
    records = await rattler.solve(['conda-forge'], sys.argv[2:], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=sys.argv[1])
asyncio.run(main())
";

pub fn kubernetes_version() -> String {
    setting("HARNESS_KUBERNETES").unwrap_or(KUBERNETES.to_owned())
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The folder that holds etcd, Kubernetes, Helm, yq and faketime.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<Result<PathBuf, String>> =
        LazyLock::new(|| match setting("HARNESS_TOOLS") {
            Some(folder) => std::path::absolute(folder).map_err(|error| error.to_string()),
            None => once(
                &format!("kubernetes-{}", kubernetes_version()),
                install_kubernetes,
            )
            .map(|prefix| prefix.join("bin")),
        });
    FOLDER.as_ref().unwrap_or_else(|why| {
        panic!("{why}. Install micromamba, or Python 3 with venv, and check the network; or set HARNESS_TOOLS to a folder that has the programs.")
    })
}

pub fn command(program: &str) -> Command {
    let path = folder().join(program);
    assert!(
        path.exists(),
        "{} is missing; add it, or unset HARNESS_TOOLS",
        path.display()
    );
    Command::new(path)
}

/// Helm 3, which patches on the client where Helm 4 applies on the server. In `HARNESS_TOOLS` its name is `helm3`.
pub fn helm_3() -> PathBuf {
    if setting("HARNESS_TOOLS").is_some() {
        return command("helm3").get_program().into();
    }
    once(&format!("helm-{HELM_3}"), |prefix| {
        install_from_conda_forge(prefix, &[format!("kubernetes-helm={HELM_3}")])
    })
    .unwrap_or_else(|why| panic!("{why}"))
    .join("bin/helm")
}

/// The shell that macOS gives its users.
pub fn zsh() -> PathBuf {
    if setting("HARNESS_TOOLS").is_some() {
        return command("zsh").get_program().into();
    }
    once(&format!("zsh-{ZSH}"), |prefix| {
        install_from_conda_forge(prefix, &[format!("zsh={ZSH}")])
    })
    .unwrap_or_else(|why| panic!("{why}"))
    .join("bin/zsh")
}

/// Fills a folder of the cache unless that has been done, even with other processes at it.
fn once(name: &str, install: impl FnOnce(&Path) -> Result<(), String>) -> Result<PathBuf, String> {
    let home = setting("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = home
        .ok_or("there is no home folder for the cache; set XDG_CACHE_HOME")?
        .join("joinkeeper-harness");
    let unwritable = |error| format!("cannot write {}: {error}", cache.display());
    fs::create_dir_all(&cache).map_err(unwritable)?;
    let lock = File::create(cache.join(format!("{name}.lock"))).map_err(unwritable)?;
    lock.lock().map_err(unwritable)?;
    let (prefix, done) = (cache.join(name), cache.join(name).join(".installed"));
    if !done.exists() {
        say(&format!(
            "Installing {name} into {} (only this once)",
            cache.display()
        ));
        let _ = fs::remove_dir_all(&prefix);
        install(&prefix)?;
        fs::write(done, "").map_err(unwritable)?;
    }
    Ok(prefix)
}

/// Runs a command with its progress in view.
fn shown(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().display().to_string();
    let status = command
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status()
        .map_err(|error| format!("cannot run {program}: {error}"))?;
    if status.success() {
        Ok(())
    } else {
        Err(format!("{program} failed ({status})"))
    }
}

fn on_path(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}

fn install_kubernetes(prefix: &Path) -> Result<(), String> {
    let mut packages = ["server", "node", "client"]
        .map(|part| format!("kubernetes-{part}={}", kubernetes_version()))
        .to_vec();
    packages.extend(OTHERS.map(str::to_owned));
    install_from_conda_forge(prefix, &packages)
}

fn install_from_conda_forge(prefix: &Path, packages: &[String]) -> Result<(), String> {
    if let Some(installer) = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find(|installer| on_path(installer))
    {
        return shown(
            Command::new(installer)
                .args([
                    "create",
                    "--yes",
                    "--quiet",
                    "--override-channels",
                    "-c",
                    "conda-forge",
                    "-p",
                ])
                .arg(prefix)
                .args(packages),
        );
    }
    let venv = crate::process::scratch();
    shown(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
    shown(Command::new(venv.join("bin/pip")).args([
        "install",
        "--quiet",
        "--disable-pip-version-check",
        RATTLER,
    ]))?;
    shown(
        Command::new(venv.join("bin/python"))
            .args(["-c", INSTALL_WITH_RATTLER])
            .arg(prefix)
            .args(packages),
    )
}

/// A folder with these Debian packages unpacked in it. One that ends in `?` may be missing.
pub fn debian(name: &str, packages: &[&str]) -> Result<PathBuf, String> {
    if !on_path("apt-get") {
        return Err(format!(
            "it needs apt-get, to download {}",
            packages.join(", ")
        ));
    }
    once(name, |prefix| {
        let script = r#"
            mkdir -p lists/partial cache
            apt() { apt-get -q -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/cache" -o APT::Sandbox::User="$(id -un)" -o APT::Update::Post-Invoke::= "$@"; }
            apt update
            for package; do
                case $package in
                    *\?) apt download "${package%\?}" 2>/dev/null || true ;;
                    *) apt download "$package" ;;
                esac
            done
            for package in *.deb; do dpkg --extract "$package" "$0"; done"#;
        shown(
            Command::new("sh")
                .args(["-ec", script])
                .arg(prefix)
                .args(packages)
                .current_dir(crate::process::scratch()),
        )
    })
}

/// Build scripts would run again if they saw the variables that cargo sets for a test.
pub fn without_cargo(command: &mut Command) -> &mut Command {
    for (name, _) in env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command
}

/// Builds the static release binary, at low priority since tests may be running.
pub fn release_binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        say("Building the static release binary (a few minutes, the first time)");
        crate::process::output(
            without_cargo(&mut Command::new("nice")).arg(crate::project("deploy/image/binary")),
        )
        .trim()
        .into()
    });
    &BINARY
}
