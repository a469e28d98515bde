//! The keeper beside a kubectl script.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::aks::{SECRETS, random_token, token_secret};
use harness::api::encode;
use harness::joinkeeper::memory;
use harness::karpenter::{Karpenter, SECRET};
use harness::process::{Process, output};
use harness::world::World;
use harness::{project, tools};
use serde_json::json;

use crate::{Table, direct};

const REPAIRS: usize = 15;
/// Lets the restart that follows a repair finish, and gives each token a creation time of its own.
const GAP: Duration = Duration::from_secs(2);
/// Only under this source does a replaced token of AKS's call for a repair, as it does for the script.
const FLAGS: [&str; 7] = [
    "run",
    "--only",
    "keeper",
    "--source",
    "aks",
    "--max-restarts-per-hour",
    "240",
];

/// The median, in milliseconds, from the reply to the new token's creation to the watch event of the patched Secret.
fn repair_time(world: &World, current: &mut String) -> f64 {
    let mut times = Vec::new();
    for _ in 0..REPAIRS {
        sleep(GAP);
        let mut events = BufReader::new(world.api.stream(&format!(
            "{SECRETS}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{SECRET}"
        )))
        .lines();
        events.next();
        let new = random_token();
        world.api.create(SECRETS, &token_secret(&new, &json!({})));
        let began = Instant::now();
        std::thread::scope(|scope| {
            scope.spawn(|| world.delete_token(current));
            assert!(
                events
                    .map_while(Result::ok)
                    .any(|event| event.contains(&encode(&new)))
            );
            times.push(began.elapsed().as_secs_f64() * 1000.0);
        });
        *current = new;
    }
    times.sort_by(f64::total_cmp);
    times[REPAIRS / 2]
}

fn family(pid: u32) -> Vec<u32> {
    let parent_of = |entry: std::fs::DirEntry| {
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        Some((
            entry.file_name().to_str()?.parse::<u32>().ok()?,
            stat.rsplit_once(") ")?
                .1
                .split(' ')
                .nth(1)?
                .parse::<u32>()
                .ok()?,
        ))
    };
    let children = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(parent_of)
        .filter(|&(_, parent)| parent == pid);
    children
        .flat_map(|(child, _)| family(child))
        .chain([pid])
        .collect()
}

/// Repair time, and memory at rest.
fn baseline(world: &World, current: &mut String) -> (f64, f64) {
    let mut command = Command::new(project("tests/benchmark/baseline.sh"));
    command
        .env(
            "PATH",
            format!("{}:/usr/bin:/bin", tools::folder().display()),
        )
        .env("HOME", &world.folder)
        .env("KUBECONFIG", world.kubeconfig());
    let script = Process::start(&mut command, &world.folder.join("baseline.out"));
    let time = repair_time(world, current);
    sleep(GAP * 2);
    let processes = family(script.id());
    let resident = processes.iter().map(|&pid| memory(pid, "VmRSS")).sum();
    output(
        Command::new("sh")
            .args(["-c", "kill \"$@\" || true", "sh"])
            .args(processes.iter().map(u32::to_string)),
    );
    (time, resident)
}

pub fn measure(world: &World, table: &mut Table) {
    let mut token = world.add_token();
    world.overwrite(&token);
    world.start_karpenter(Karpenter::wired());
    let (script_time, script_memory) = baseline(world, &mut token);
    let keeper = world.start(&mut direct(world, &FLAGS));
    keeper.await_findings(&[]);
    sleep(GAP * 5);
    let time = repair_time(world, &mut token);
    table.row(
        "repair, against the script (a tenth)",
        &format!("{time:.0} ms against {script_time:.0} ms"),
        time * 10.0 <= script_time,
    );
    Table::note(
        "the script's memory at rest",
        &format!("{script_memory:.1} MiB"),
    );
}
