//! An admin's shell, and the README's blocks pasted into it.

use std::fs;
use std::path::Path;
use std::process::Command;

use harness::api::decode;
use harness::cluster::Cluster;
use harness::process::{Outcome, scratch};
use harness::{project, tools};
use regex_lite::Regex;

/// A program that an admin runs, with kubectl and the system's programs on the `PATH`.
fn as_admin(cluster: &Cluster, program: &str) -> Command {
    let path = format!(
        "{}:{}:/usr/bin:/bin",
        tools::folder().display(),
        Path::new(crate::BINARY).parent().unwrap().display()
    );
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("KUBECONFIG", cluster.kubeconfig())
        .env("HOME", &cluster.folder)
        .env("PATH", path)
        .current_dir(scratch());
    command
}

pub fn shell(cluster: &Cluster, script: &str) -> Outcome {
    Outcome::of(as_admin(cluster, "sh").args(["-c", script]), "")
}

#[derive(Clone, Copy)]
pub enum Shell {
    Bash,
    Zsh,
}

/// The README's blocks, in their order there.
#[derive(Clone, Copy)]
pub enum Block {
    Check,
    Repair,
}

/// Pastes a block into an interactive shell on a terminal. It must name the context, and show no token.
pub fn paste(cluster: &Cluster, shell: Shell, block: Block) -> Outcome {
    let readme = fs::read_to_string(project("README.md")).unwrap();
    let (_, section) = readme
        .split_once("## Nodes are not joining right now\n")
        .unwrap();
    let text = section.split("```sh\n").nth(block as usize + 1).unwrap();
    let (text, _) = text.split_once("```").unwrap();
    let keys = format!("alias k=kubectl kubectl=false sh=false\n{text}exit\n");

    let shell = match shell {
        Shell::Bash => "bash --norc".to_owned(),
        Shell::Zsh => format!("'{}' --no-rcs", tools::zsh().display()),
    };
    // The screen echoes every message in the block's text, so what the block prints goes to a file.
    let printed = scratch().join("printed");
    let shell = format!("{shell} -i >'{}'", printed.display());
    let mut terminal = as_admin(cluster, "script");
    terminal.env("TERM", "xterm");
    terminal.args(["--quiet", "--return", "--command", &shell, "/dev/null"]);
    let screen = Outcome::of(&mut terminal, &keys);
    let printed = fs::read_to_string(printed).unwrap();

    let shown = format!("{}{}{printed}", screen.stdout, screen.stderr);
    assert_no_token_in(&shown);
    println!("{shown}");
    let outcome = Outcome {
        code: screen.code,
        stdout: printed,
        stderr: String::new(),
    };
    outcome.says("in context harness, namespace kube-system")
}

/// Looks for the shape of a token or of its secret half, as it is or in base64.
#[track_caller]
fn assert_no_token_in(text: &str) {
    let shape = Regex::new(r"^([a-z0-9]{6}\.)?[a-z0-9]{16}$").unwrap();
    let words = Regex::new(r"[A-Za-z0-9+/]{16,}=*").unwrap();
    for word in words.find_iter(text).map(|word| word.as_str()) {
        let decoded = decode(&word.into()).unwrap_or_default();
        assert!(
            !shape.is_match(word) && !shape.is_match(decoded.trim()),
            "{word} is in:\n{text}"
        );
    }
}

pub fn check(cluster: &Cluster) -> Outcome {
    paste(cluster, Shell::Zsh, Block::Check)
}

pub fn repair(cluster: &Cluster) -> Outcome {
    paste(cluster, Shell::Zsh, Block::Repair)
}
