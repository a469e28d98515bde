//! `cargo benchmark`: the static release binary against its budgets. See `docs/limits.md`.
//!
//! Each part has a cluster of its own. `cargo benchmark -- rest peak` runs only those parts.

mod answers;
mod crowd;
mod peak;
mod repair;
mod rest;
mod slow_link;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use harness::cluster::Options;
use harness::pools::waiting_pod;
use harness::tools;
use harness::world::World;
use serde_json::{Value, json};

type Part = (&'static str, fn(&World, &mut Table));

const PARTS: [Part; 5] = [
    ("repair", repair::measure),
    ("answers", answers::measure),
    ("rest", rest::measure),
    ("peak", peak::among_a_crowd),
    ("tenant", peak::beside_a_tenant),
];

#[derive(Default)]
struct Table {
    has_missed: bool,
}

impl Table {
    fn row(&mut self, measure: &str, figure: &str, is_met: bool) {
        let outcome = if is_met { "ok" } else { "MISSED" };
        println!("{measure:68} {figure:44} {outcome}");
        self.has_missed |= !is_met;
    }

    fn note(measure: &str, figure: &str) {
        println!("{measure:68} {figure:44} no budget");
    }

    fn lines(&mut self, screen: &str, text: &str, most: usize) {
        let lines = text.lines().count();
        let measure = format!("lines of {screen} ({most})");
        self.row(&measure, &lines.to_string(), lines <= most);
    }
}

/// With the chart's account, and straight to the API server, as kubectl goes.
fn direct(world: &World, arguments: &[&str]) -> Command {
    let token = world.account_token(&world.account(arguments), &Value::Null);
    let kubeconfig = world.api.kubeconfig(&json!({"token": token}));
    let mut command = world.command(arguments);
    command.env("KUBECONFIG", world.file(&kubeconfig.to_string()));
    command
}

/// Adds a pod, and gives what makes Karpenter refuse it.
fn pod_to_refuse(world: &World) -> impl Fn() {
    let pod = world.add_pod(&waiting_pod("picky", 0, 0));
    let why = "Failed to schedule pod, did not tolerate taint";
    move || world.karpenter_event(&pod, "FailedScheduling", why, 0)
}

fn main() -> ExitCode {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|it| !it.starts_with('-'))
        .collect();
    for word in &chosen {
        assert!(
            PARTS.iter().any(|(name, _)| name == word),
            "there is no part {word}"
        );
    }
    let binary = std::env::var_os("HARNESS_BINARY")
        .map_or_else(|| tools::release_binary().to_owned(), PathBuf::from);
    let options = Options {
        crds: Some("v1"),
        ..Options::default()
    };
    let mut table = Table::default();
    for (name, measure) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            measure(&World::apart(&binary, &options), &mut table);
        }
    }
    u8::from(table.has_missed).into()
}
