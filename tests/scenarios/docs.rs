//! The lists in the docs are those of the product.

use std::collections::BTreeSet;

use harness::karpenter::POOLS;
use harness::pools::waiting_pod;
use harness::project;
use regex_lite::Regex;

use crate::bad_input::alone;
use crate::world;

fn read(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap()
}

/// The first group of each match.
fn all(pattern: &str, text: &str) -> BTreeSet<String> {
    let found: BTreeSet<_> = Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect();
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}

/// Each source file's path below `src`, with its text.
fn sources() -> Vec<(String, String)> {
    let files = harness::process::output(
        std::process::Command::new("find")
            .args([".", "-name", "*.rs"])
            .current_dir(project("src")),
    );
    files
        .lines()
        .map(|path| (path[2..].to_owned(), read(&format!("src/{path}"))))
        .collect()
}

pub fn flags() -> BTreeSet<String> {
    let help = ["status --help", "rotate --help", "run --help"]
        .map(|command| alone(command, &[]).stdout)
        .concat();
    all(r"(?m)^  (?:-\w, |    )(--[a-z-]+)", &help)
        .into_iter()
        .filter(|flag| flag != "--help")
        .collect()
}

#[test]
fn every_flag_is_listed() {
    assert_eq!(
        all(r"(?m)^\| `(--[a-z-]+)`", &read("docs/commands.md")),
        flags()
    );
}

#[test]
fn every_metric_is_listed_and_every_reason_and_alert_has_its_runbook_section() {
    let world = world();
    world.add_pool_node("system", crate::OLD_IMAGE);
    let (operator, token) = world.protected(&[]);
    assert!(world.joins_for("one", &token));
    harness::until("a join is known", || {
        operator.get("/metrics").1.contains("last_join")
    });
    harness::until("the baseline is stored", || {
        world.note("baseline").is_object()
    });
    let before = operator.get("/metrics").1;
    world.add_pool_node("system", crate::NEW_IMAGE);
    harness::until("there has been an event", || {
        operator.get("/metrics").1.contains("last_cluster_event")
    });
    world.api.delete(POOLS);
    world.add_pod(&waiting_pod("web", 0, 3));
    harness::until("a pod is held up", || {
        operator.get("/metrics").1.contains("pods_waiting{")
    });
    // The last join goes with the token that the upgrade replaces.
    let metrics = before + &operator.get("/metrics").1;
    assert_eq!(
        all(r"(?m)^\| `(joinkeeper_\w+)", &read("docs/monitoring.md")),
        all(r"# TYPE (\w+)", &metrics)
    );

    let runbook = read("docs/runbook.md");
    let sections = all(
        r"(?m)^### (\w+)\n\n\*\*(?:Error|Warning)\.\*\* (?:.+\n)+\n\*\*Confirm:\*\* (?:.+\n)+\n\*\*Fix:\*\* ",
        &runbook,
    );
    assert_eq!(sections, all(r#"reason="(\w+)""#, &metrics));
    assert_eq!(
        all(r"### (\w+)\n\n\*\*Error", &runbook),
        all(r#"reason="(\w+)",severity="error""#, &metrics)
    );
    let rules = read("deploy/prometheus/rules.yaml");
    assert_eq!(
        all(r"(?m)^### (Joinkeeper\w+)", &runbook),
        all(r"alert: (\w+)", &rules)
    );
}

#[test]
fn every_annotation_is_listed() {
    let source = sources()
        .into_iter()
        .map(|(_, text)| text)
        .collect::<String>();
    assert_eq!(
        all(r"(?m)^\| `(joinkeeper/\w+)`", &read("docs/stored-data.md")),
        all(r#""(joinkeeper/\w+)""#, &source)
    );
}

#[test]
fn every_page_is_in_the_readme_and_every_link_leads_somewhere() {
    let pages: BTreeSet<_> = std::fs::read_dir(project("docs"))
        .unwrap()
        .map(|page| page.unwrap().file_name().into_string().unwrap())
        .collect();
    assert_eq!(all(r"\]\(docs/([\w.-]+)", &read("README.md")), pages);
    let text: String = pages
        .iter()
        .map(|page| read(&format!("docs/{page}")))
        .collect();
    assert!(
        all(r"\]\(([\w./-]+)[#)]", &text)
            .iter()
            .all(|link| project("docs").join(link).exists())
    );
}
