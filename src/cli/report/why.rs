//! The answer of `joinkeeper why`: the evidence before the advice. An empty part is left out.

use itertools::Itertools;
use serde_json::json;

use super::Screen;
use crate::cli::args::Output;
use crate::diagnose::why::{PoolLine, Question, Said, Why};
use crate::model::FailureKind;
use crate::model::text::{a_few, at_most, prefixed};
use crate::model::time::stamp;

const MOST_LINES: usize = 25;
const WITH_MORE_RIGHTS: &str =
    "With the role joinkeeper-viewer, this would show the NodePools, and how far each VM got.";

/// As much as fits a screen.
pub fn text(question: &Question, why: &Why, output: Output) -> String {
    if output == Output::Wide {
        return laid_out(question, why, usize::MAX, usize::MAX);
    }
    let sizes = [(6, 800), (4, 500), (3, 400), (2, 300), (1, 160)].into_iter();
    let texts = sizes.map(|(most, longest)| laid_out(question, why, most, longest));
    texts
        .find_or_last(|text| text.lines().count() <= MOST_LINES)
        .unwrap_or_default()
}

/// With at `most` so many lines in each part, and no quotation of more bytes than `longest`.
fn laid_out(question: &Question, why: &Why, most: usize, longest: usize) -> String {
    let first = |lines: Vec<String>| at_most(most, lines, " lines, which -o wide shows");
    let mut screen = Screen::default();
    screen.headline(why.health(), &why.summary);
    screen.section("In the whole cluster", first(why.findings.clone()));
    screen.section("NodePools", first(pool_lines(&why.node_pools)));
    let said = |it: &Said| {
        let age = it.time.map(|time| question.diagnosis.when(time));
        let words = it.text.quote(longest);
        format!("> {}{}: {words}", it.by, prefixed(", ", age))
    };
    screen.section("Said", why.said.iter().take(most.max(5)).map(said));
    screen.section("Demands", first(why.demands.clone()));
    for comparison in why.differs.iter().chain(&why.changed) {
        screen.section(&comparison.title, first(comparison.lines.clone()));
    }
    let left_out = question.diagnosis.left_out().map(ToString::to_string);
    screen.section("Not checked", first(left_out.collect()));
    let failure = question.diagnosis.pools.failure.as_ref();
    let is_refused = failure.is_some_and(|it| it.kind == FailureKind::Forbidden);
    // The fix comes last, since it leads to the command.
    let advice = [
        (is_refused && why.pod.is_some()).then(|| WITH_MORE_RIGHTS.to_owned()),
        why.fix.as_ref().map(|fix| format!("Fix: {fix}")),
    ];
    if why.next.is_some() || advice.iter().any(Option::is_some) {
        screen.line("");
    }
    screen.paragraph(&advice.iter().flatten().join("\n"));
    if let Some(command) = &why.next {
        screen.line(&format!("Next: {command}"));
    }
    screen.finish()
}

/// Pools that are ruled out alike share a line.
fn pool_lines(pools: &[PoolLine]) -> Vec<String> {
    let text = |pool: &PoolLine| match &pool.ruled_out {
        Some(why) => format!("ruled out: {why}"),
        None => pool.state.clone(),
    };
    let line = |words: String| {
        let alike = pools.iter().filter(|pool| text(pool) == words);
        format!("{}: {words}", a_few(alike.map(|pool| &pool.name)))
    };
    pools.iter().map(text).unique().map(line).collect()
}

/// All the evidence, uncut, for a ticket.
pub fn json(question: &Question, why: &Why, unchecked: &[String]) -> String {
    let mut all = json!(why);
    all["kind"] = json!(question.subject.kind.to_string());
    all["name"] = json!(question.subject.name);
    all["namespace"] = json!(question.subject.namespace);
    all["time"] = json!(stamp(question.diagnosis.now));
    all["version"] = json!(env!("CARGO_PKG_VERSION"));
    all["unchecked"] = json!(unchecked);
    super::json(&all)
}
