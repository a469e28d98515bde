//! Findings about the tokens that are published or held.

use itertools::Itertools;

use super::facts::Facts;
use crate::keep::plan::TokenOutlook;
use crate::keep::{Cause, Verdict};
use crate::model::Problem;
use crate::model::text::{clean, quoted};
use crate::model::time::{Time, after, relative, stamp};
use crate::model::{Approval, Mode, RestartMode, Source, TokenSecret, TokenValue, Wiring};

pub const INSTALL: &str = "install the operator, as docs/install.md shows";

/// Who has a value that is in use, such as `Karpenter may hold`.
fn holder(facts: &Facts, value: &TokenValue) -> String {
    match facts
        .pods
        .iter()
        .find(|pod| pod.holding.values.contains(value))
    {
        Some(pod) if pod.holding.is_surely(|held| held == value) => "Karpenter holds".to_owned(),
        Some(_) => "Karpenter may hold".to_owned(),
        None if is_in_a_spec(facts, value) => "Karpenter's next pod gets".to_owned(),
        None => format!("Secret {} has", facts.settings.target()),
    }
}

/// Karpenter gets it from somewhere other than the target Secret.
fn is_in_a_spec(facts: &Facts, value: &TokenValue) -> bool {
    facts
        .specs()
        .any(|spec| spec.wiring.outside_value() == Some(value))
}

/// The fault may be in a token that only the next pod would get.
pub fn with_effect(facts: &Facts, problem: Problem) -> Problem {
    if facts.holds_working() {
        problem.doubts("Karpenter holds a token that works, but a new pod of it may not get one.")
    } else if facts.rbac_disabled() {
        problem.stops("New nodes cannot join: Kubernetes RBAC is off in this cluster.")
    } else {
        problem.stops("New nodes cannot join: Karpenter has no working token to give them.")
    }
}

pub fn rbac_disabled(facts: &Facts) -> Option<Problem> {
    let message = "Kubernetes RBAC is off in this cluster, and AKS issues no bootstrap token to such a cluster.";
    let remedy =
        "RBAC is chosen when a cluster is created. Run Karpenter on a cluster that has it.";
    let problem =
        Problem::new(message, remedy).with_instruction("run Karpenter on a cluster that has RBAC");
    facts.rbac_disabled().then_some(problem)
}

pub fn rejected(facts: &Facts) -> Option<Problem> {
    let (value, cause) = facts
        .in_use()
        .find_map(|value| match facts.verdict(value) {
            Verdict::Dead(cause) if cause != Cause::CsrForbidden => Some((value, cause)),
            _ => None,
        })?;
    let holder = holder(facts, value);
    let message = format!(
        "{holder} {value}, and {cause}. A new VM needs a working token to join; with this one it boots, is billed and never joins."
    );
    let settings = facts.settings;
    let problem = |remedy| Problem::new(message, remedy);
    Some(if is_in_a_spec(facts, value) {
        match end_old_pods(facts) {
            Some((remedy, command)) => {
                problem(remedy).with_command(settings.kubectl_here(&command))
            }
            None => problem("Make Karpenter read its token from the Secret, as NotWired shows."),
        }
    } else if !facts.published_works() {
        problem("Put a working token in the Secret, and restart Karpenter:")
            .with_command(settings.sync())
    } else if settings.shared.restart == RestartMode::Never {
        problem("A working token is in the Secret. Restart Karpenter, as KarpenterStale shows.")
    } else {
        problem("A working token is in the Secret. A running joinkeeper restarts Karpenter; without one:")
            .with_command(settings.sync())
    })
}

/// With two replicas and one node, a rollout never ends by itself. Deleting a pod would only bring another like it.
fn end_old_pods(facts: &Facts) -> Option<(&'static str, String)> {
    let mut templates = facts.deployments().iter().map(|it| &it.spec.wiring);
    if templates.all_equal_value().ok() != Some(&Wiring::Wired) || !facts.published_works() {
        return None;
    }
    let old = facts.pods.iter().filter(|pod| pod.holds_only_dead);
    let pod = old.min_by_key(|pod| pod.is_terminating())?;
    Some(match &pod.replica_set {
        Some(set) if !pod.is_terminating() => (
            "Karpenter's Deployment reads the Secret now, but its old pods remain, and may keep the new ones from being scheduled. They can add no node, so stop them:",
            format!("scale replicaset {} --replicas=0", quoted(set)),
        ),
        _ => (
            "Karpenter reads the Secret now, and this pod is on its way out. To wait for that:",
            format!("wait --for=delete pod {} --timeout=5m", quoted(&pod.name)),
        ),
    })
}

pub fn csr_forbidden(facts: &Facts) -> Option<Problem> {
    let forbidden = |verdict: Verdict| verdict.cause() == Some(Cause::CsrForbidden);
    let used = facts.in_use().find(|value| {
        let verdict = facts.verdict(value);
        // A one-off command cannot wait for a refusal to last.
        forbidden(verdict) && (verdict.is_dead() || facts.settings.mode != Mode::Operator)
    });
    let verdict = |secret| facts.verdict_of_secret(secret);
    let nothing_works =
        facts.lacks_token() && !facts.tokens().any(|secret| verdict(secret).works());
    let id = match used {
        Some(value) => value.id()?,
        None if nothing_works => &facts.tokens().find(|secret| forbidden(verdict(secret)))?.id,
        None => return None,
    };
    let message = format!(
        "The API server accepts token {id}, but does not let it request a node certificate (a CSR), so no VM can join with it."
    );
    let remedy = "Restore the binding that AKS normally has, or pass --token-group with a group that has this right:";
    let bind = "create clusterrolebinding create-csrs-for-bootstrapping --clusterrole=system:node-bootstrapper --group=system:bootstrappers";
    Some(Problem::new(message, remedy).with_command(facts.settings.kubectl(bind)))
}

pub fn none_usable(facts: &Facts) -> Option<Problem> {
    let snapshot = facts.snapshot;
    let settings = facts.settings;
    if !snapshot.has_secrets()
        || snapshot.namespace_missing
        || facts.uses_no_token()
        || !facts.lacks_token()
    {
        return None;
    }
    let target = settings.target();
    let source = settings.shared.source;
    let is_dead = |secret| facts.verdict_of_secret(secret).is_dead();
    let message = if facts.tokens().all(is_dead) {
        "The cluster has no bootstrap token that works, so no new VM can join.".to_owned()
    } else if facts.plan.token == TokenOutlook::Stuck {
        format!("--source {source} has no token that works to put in Secret {target}.")
    } else if facts.published.is_none() && facts.specs().any(|spec| spec.wiring == Wiring::Wired) {
        format!(
            "Karpenter reads its token from key {} of Secret {target}, which is missing or empty, so it cannot start.",
            settings.secret_key
        )
    } else {
        return None;
    };
    let problem = |remedy| Problem::new(message, remedy);
    Some(if facts.rbac_disabled() {
        problem("See RbacDisabled, which is the cause.")
    } else if source == Source::Aks && facts.plan.token == TokenOutlook::Stuck {
        problem("Wait for AKS to issue a token, or let joinkeeper make its own:")
            .with_command(settings.sync_from(Some(Source::Own)))
    } else {
        problem("Create a token, check it, and write it to the Secret:")
            .with_command(settings.sync())
    })
}

pub fn not_approved(facts: &Facts) -> Option<Problem> {
    let value = facts
        .in_use()
        .find(|value| facts.verdict(value) == Verdict::Works(Approval::Manual))?;
    let message = format!(
        "Certificate requests (CSRs) made with {value} are not approved automatically. Unless something else approves them, new VMs wait for ever."
    );
    let remedy = "If CSRs stay Pending, restore the binding that AKS normally has:";
    let bind = "create clusterrolebinding auto-approve-csrs-for-group \
                --clusterrole=system:certificates.k8s.io:certificatesigningrequests:nodeclient --group=system:bootstrappers";
    Some(
        Problem::new(message, remedy)
            .with_command(facts.settings.kubectl(bind))
            .may_spoil_nodes(),
    )
}

pub fn own_unavailable(facts: &Facts) -> Option<Problem> {
    // `NoOperator` says that.
    if facts.plan.history.fell_back_unattended() {
        return None;
    }
    let why = clean(facts.plan.history.own_unavailable.as_ref()?);
    let mut message = format!("joinkeeper cannot use a token of its own: {why}.");
    if facts.published_works() && facts.published_own().is_none() {
        message += " It follows the cluster's token instead.";
    }
    let remedy = "Remove that cause, and it goes back by itself. To follow the cluster's token for good, set --source aks.";
    Some(Problem::new(message, remedy))
}

/// The tokens in use that are not dead and do expire, each with that time. The first to expire comes first.
fn by_expiry<'a>(
    facts: &'a Facts,
) -> impl Iterator<Item = (&'a TokenValue, &'a TokenSecret, Time)> {
    let alive = facts
        .in_use()
        .filter(|value| !facts.verdict(value).is_dead());
    let expiring = alive.filter_map(|value| {
        let secret = facts.secret_of(value)?;
        Some((value, secret, secret.expires?))
    });
    expiring.sorted_by_key(|&(.., expires)| expires)
}

pub fn expiring(facts: &Facts) -> Option<Problem> {
    let shared = &facts.settings.shared;
    let (value, secret, expires) = by_expiry(facts).find(|&(value, secret, _)| {
        let is_late = secret
            .expiring_from(shared)
            .is_some_and(|from| from <= facts.now);
        if facts.published == Some(value) || is_in_a_spec(facts, value) {
            let is_old = facts.now - secret.created >= shared.token_ttl * 3 / 4;
            is_late || (secret.is_renewed() && is_old)
        } else {
            // The older token of a pod is renewed as a matter of course, until its restart is due.
            is_late
                && facts
                    .stale_pods()
                    .any(|pod| pod.holding.values.contains(value))
        }
    })?;
    let holder = holder(facts, value);
    let when = facts.settings.when(expires, facts.now);
    let mut message =
        format!("{holder} {value}, which expires {when}. After that no new VM joins with it.");
    if secret.is_renewed() {
        let limit = stamp(after(secret.created, shared.max_age()));
        message = format!(
            "{message} It should have been replaced, and has been renewed instead; --max-token-age allows that until {limit}."
        );
    }
    let remedy = "Clear any other finding that holds up the rotation or the restart, then:";
    Some(Problem::new(message, remedy).with_command(facts.settings.sync()))
}

pub fn no_operator(facts: &Facts) -> Option<Problem> {
    if !facts.lacks_operator() {
        return not_running(facts);
    }
    let is_wired = facts.specs().any(|spec| spec.wiring == Wiring::Wired);
    // Whoever runs `sync --source aks` has chosen to do without an operator.
    let is_unchosen =
        facts.stored.publication.is_none() || facts.plan.history.fell_back_unattended();
    let message = match by_expiry(facts).find(|(_, secret, _)| secret.is_own()) {
        Some((value, _, expires)) => format!(
            "{} {value}, which joinkeeper made, and no joinkeeper runs in the cluster to replace it. No node joins after {} ({}).",
            holder(facts, value),
            stamp(expires),
            relative(expires, facts.now)
        ),
        None if is_wired && facts.published_works() && is_unchosen => {
            format!(
                "Karpenter reads Secret {}, and no joinkeeper runs in the cluster to keep it. No node joins once AKS replaces that token, as a node image upgrade may.",
                facts.settings.target()
            )
        }
        None => return None,
    };
    let remedy = "Install the operator from joinkeeper's chart, as docs/install.md shows. To do without joinkeeper, follow Removal on that page.";
    Some(Problem::new(message, remedy).with_instruction(INSTALL))
}

/// The operator is installed, and none of its keeper's pods runs.
fn not_running(facts: &Facts) -> Option<Problem> {
    let pods = facts.lookups.operator_pods.iter().flatten();
    let keepers = pods.filter(|pod| pod.keeps);
    let troubles: Option<Vec<_>> = keepers
        .map(|pod| Some((&pod.name, pod.trouble.as_ref()?)))
        .collect();
    let &(pod, trouble) = troubles?.first()?;
    let (namespace, name) = pod.split_once('/')?;
    let message = format!(
        "The operator's pod {pod} does not run ({trouble}), so nothing would replace a dead token."
    );
    let describe = facts
        .settings
        .kubectl(&format!("-n {namespace} describe pod {name}"));
    Some(Problem::new(message, "Its Events say why:").with_command(describe))
}
