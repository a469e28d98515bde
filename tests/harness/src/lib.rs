//! Throwaway Kubernetes clusters, made of the real programs, for joinkeeper's tests, demo and benchmark.
//!
//! Everything here panics on failure, with what it was waiting for.

pub mod aks;
pub mod api;
pub mod azure;
mod chart;
pub mod cluster;
pub mod http;
pub mod joinkeeper;
pub mod karpenter;
pub mod kubelet;
pub mod node;
pub mod pki;
pub mod pools;
pub mod process;
pub mod proxy;
pub mod split;
pub mod tenant;
pub mod tools;
mod turns;
pub mod world;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Generous, since it only bounds a test that is failing anyway.
const PATIENCE: Duration = Duration::from_secs(120);

/// The first `Some` that `check` gives.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = check() {
            return answer;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(
            (began.elapsed() / 3).clamp(Duration::from_millis(60), Duration::from_millis(400)),
        );
    }
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    eventually(what, || check().then_some(()));
}

/// Prints past the test runner's capture.
pub fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Says that this test cannot run here. In CI that is a failure.
pub fn skip(why: &str) {
    let test = std::thread::current()
        .name()
        .unwrap_or("this test")
        .to_owned();
    assert!(
        std::env::var_os("CI").is_none_or(|ci| ci.is_empty()),
        "{test} would be skipped, which CI forbids: {why}"
    );
    say(&format!("SKIPPED {test}: {why}"));
}

/// A path from the project's root.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
        .join(path)
}

/// Other projects' files that are not kept in this one, if this machine has them. See `docs/development.md`.
pub fn outside_data(path: &str) -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("HARNESS_OUTSIDE_DATA")?).join(path))
}
