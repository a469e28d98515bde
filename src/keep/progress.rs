//! When `sync` and `rotate` are finished, and what they then say.
//!
//! They wait for what will come by itself and soon, such as a pod that they have evicted. They do not wait for
//! what needs a person, and `sync` does not wait for a quiet moment.

use crate::keep::Facts;
use crate::keep::plan::TokenOutlook;
use crate::keep::plan::choose::is_wanted;
use crate::keep::plan::restart::Wait;
use crate::keep::{AssessedPod, Verdict};
use crate::model::time::{MINUTE, relative};
use crate::model::{
    Failure, FailureKind, Finding, Health, Reason, RestartMode, Source, Wiring, WriteKey,
};

/// What a command has seen in its earlier passes.
#[derive(Default)]
pub struct SyncProgress {
    /// Karpenter has been ready, so it can be expected to be ready again.
    was_ready: bool,
    /// This command has begun a restart, and sees it through.
    pub restarting: bool,
}

impl SyncProgress {
    pub fn note(&mut self, facts: &Facts) {
        // A budget refuses while a pod is starting, and that passes.
        let is_starting = |pod: &AssessedPod| !pod.ready && facts.now - pod.created < MINUTE;
        let starting = facts.pods.iter().any(is_starting);
        self.restarting |= starting && facts.plan.wait == Some(Wait::Refused);
        self.was_ready |= facts.pods.iter().any(|pod| pod.ready);
    }

    /// What is still to come, in words. `None` means that the command is finished.
    pub fn waiting_for(&self, facts: &Facts, findings: &[Finding]) -> Option<String> {
        let failed_writes = facts
            .memory
            .failed_writes
            .values()
            .map(|failed| &failed.answer);
        let mut failures = facts.snapshot.failures().take(1).chain(failed_writes);
        let may_pass =
            |failure: &&Failure| !failure.is_denial() && failure.kind != FailureKind::NotFound;
        if let Some(failure) = failures.find(may_pass) {
            return Some(format!("the API server: {failure}"));
        }
        // Steps are left by a dry run, and by a pass that has reached its limit.
        if !facts.plan.steps.is_empty() {
            return (!facts.settings.read_only).then(|| "the remaining writes".to_owned());
        }
        let token_is_coming = facts.plan.token == TokenOutlook::Awaited
            && !facts.memory.failed_writes.contains_key(&WriteKey::Publish);
        let token_in_doubt = matches!(facts.published_verdict(), Some(Verdict::Unknown(_)))
            && facts.snapshot.tokens.is_ok();
        if token_is_coming || token_in_doubt {
            return Some("a token to pass its check".to_owned());
        }
        self.waiting_for_karpenter(facts, findings)
    }

    fn waiting_for_karpenter(&self, facts: &Facts, findings: &[Finding]) -> Option<String> {
        let rotating = facts.settings.mode.is_rotate() && has_wanted_token(facts);
        let Some(wait) = &facts.plan.wait else {
            // One that was ready a moment ago may be unschedulable for a moment.
            let is_down =
                !self.was_ready && findings.iter().any(|it| it.reason == Reason::KarpenterDown);
            let expected = self.restarting || (rotating && self.was_ready);
            return (expected && !is_down && !facts.karpenter_ready())
                .then(|| "Karpenter to be ready".to_owned());
        };
        let waits = match wait {
            Wait::Settling(_) => true,
            _ if wait.is_for_a_replacement() || *wait == Wait::Refused => {
                self.restarting || rotating
            }
            _ => rotating,
        };
        waits.then(|| wait.to_string())
    }
}

/// The Secret holds a proven token that is good enough for this command.
fn has_wanted_token(facts: &Facts) -> bool {
    let is_wanted = |secret| is_wanted(&facts.settings.mode, secret);
    facts.published_works() && facts.published_secret().is_some_and(is_wanted)
}

/// What a command says at its end.
#[derive(Debug, PartialEq)]
pub struct SyncOutcome {
    pub health: Health,
    /// The job is done, and nodes cannot join all the same.
    pub is_incomplete: bool,
    pub headline: String,
    pub notes: Vec<String>,
}

impl SyncOutcome {
    /// `waiting` is what `--timeout` cut short, if anything.
    pub fn new(facts: &Facts, findings: &[Finding], waiting: Option<&str>) -> Self {
        let left_to_do = left_to_the_user(facts);
        let (health, headline) = match achievement(facts, waiting) {
            Ok(done) if let Some(why) = left_to_do => (
                Health::Healthy,
                format!("New nodes still cannot join: {why}. {done}."),
            ),
            Ok(done) => (Health::Healthy, format!("{done}.")),
            Err(undone) if Health::of(findings) == Health::CouldNotCheck => {
                (Health::CouldNotCheck, format!("Not done: {undone}."))
            }
            Err(undone) => (Health::Unhealthy, format!("Not done: {undone}.")),
        };
        let timeout = waiting.map(|waiting| format!("--timeout ended the wait for {waiting}."));
        let notes = itertools::chain(timeout, expiry_note(facts, findings)).collect();
        Self {
            health,
            is_incomplete: health == Health::Healthy && left_to_do.is_some(),
            headline,
            notes,
        }
    }

    /// The outcome of a dry run that would make these writes.
    pub fn of_dry_run(facts: &Facts, writes: &[String]) -> Self {
        let headline = match writes {
            [] => "Dry run: there is nothing to change.".to_owned(),
            writes => format!("Dry run: joinkeeper would\n  - {}", writes.join("\n  - ")),
        };
        let health = if facts.snapshot.is_complete() {
            Health::Healthy
        } else {
            Health::CouldNotCheck
        };
        Self {
            health,
            is_incomplete: false,
            headline,
            notes: Vec::new(),
        }
    }
}

/// Why Karpenter keeps a dead token, where that is not this command's to change.
fn left_to_the_user(facts: &Facts) -> Option<&'static str> {
    let pod = facts.staying_pods().find(|pod| pod.may_hold_dead)?;
    Some(if pod.spec.wiring == Wiring::Wired {
        "Karpenter holds a dead token, and --restart never leaves its restart to you"
    } else {
        "Karpenter holds a dead token, and does not read the Secret yet"
    })
}

/// What has been done, or what has not.
fn achievement(facts: &Facts, waiting: Option<&str>) -> Result<String, String> {
    if facts.uses_no_token() && !facts.published_works() {
        return Ok(
            "Karpenter's provision mode uses no bootstrap token, so none was made".to_owned(),
        );
    }
    let target = facts.settings.target();
    let holds = match facts.published {
        Some(value) if facts.published_works() => {
            format!("Secret {target} holds {value}, which works")
        }
        _ => {
            return Err(format!(
                "Secret {target} holds no token that is known to work"
            ));
        }
    };
    if !has_wanted_token(facts) {
        return Err(format!("no new token was written. {holds}"));
    }
    let is_wired = facts
        .deployments()
        .iter()
        .any(|it| it.spec.wiring == Wiring::Wired);
    let keeps_dead =
        |pod: &AssessedPod| pod.may_hold_dead && (is_wired || pod.spec.wiring == Wiring::Wired);
    if facts.settings.shared.restart != RestartMode::Never && facts.staying_pods().any(keeps_dead) {
        return Err(format!(
            "{holds}, but Karpenter still holds a dead one, so new nodes cannot join"
        ));
    }
    let reached = facts.snapshot.is_complete() && facts.holds_published() && waiting.is_none();
    if facts.settings.mode.is_rotate() {
        let is_revoked = |id| facts.published_secret().is_some_and(|new| new.revokes(id));
        if facts
            .tokens()
            .any(|secret| is_revoked(&secret.id) && !secret.is_terminating())
        {
            return Err(format!("{holds}, but the older tokens are not all deleted"));
        }
        if !reached {
            return Err(format!("{holds}, but Karpenter does not hold it yet"));
        }
    }
    let runs_wired = |pod: &AssessedPod| pod.is_serving() && pod.spec.wiring == Wiring::Wired;
    Ok(if reached && facts.pods.iter().any(runs_wired) {
        format!("{holds}, and Karpenter has it")
    } else if facts.holds_working() && !facts.has_drift() && !facts.holds_published() {
        format!(
            "{holds}. Karpenter's older token works too, and it takes this one at its next start"
        )
    } else {
        holds
    })
}

/// Whoever runs this by hand should know that an own token does not last.
fn expiry_note(facts: &Facts, findings: &[Finding]) -> Option<String> {
    let expires = relative(facts.published_own()?.expires?, facts.now);
    if !facts.published_works() {
        return None;
    }
    if facts.plan.token == TokenOutlook::Stuck && facts.settings.shared.source == Source::Aks {
        return Some(format!(
            "That is still joinkeeper's own token, because AKS has none that works. It expires {expires}; run this again before then."
        ));
    }
    if findings.iter().any(|it| it.reason == Reason::NoOperator) {
        return None;
    }
    Some(format!(
        "It expires {expires}. The operator, or else a regular `sync`, must run to replace it before then."
    ))
}
