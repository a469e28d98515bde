//! Findings about the tokens that are published or held.

use itertools::{Itertools, chain};

use super::facts::Facts;
use crate::keep::plan::TokenOutlook;
use crate::keep::{AssessedPod, Cause, Verdict};
use crate::model::Problem;
use crate::model::text::{clean, quoted};
use crate::model::time::{Time, after, relative, stamp};
use crate::model::{Approval, Mode, RestartMode, Source, TokenSecret, TokenValue, Wiring};

pub const INSTALL: &str = "install the operator, as docs/install.md shows";

/// A value that a new VM could be given.
struct InUse<'a> {
    value: &'a TokenValue,
    verdict: Verdict<'a>,
    /// Who has it, such as `Karpenter may hold`.
    holder: String,
    /// The pod that holds it, if that reads the target Secret.
    wired_pod: Option<&'a AssessedPod<'a>>,
}

/// As `Assessment::in_use`, but once for each holder.
fn in_use<'a>(facts: &'a Facts) -> impl Iterator<Item = InUse<'a>> {
    let used = |value, holder| InUse {
        value,
        verdict: facts.verdict(value),
        holder,
        wired_pod: None,
    };
    let held = facts.pods.iter().flat_map(move |pod| {
        let in_doubt = pod.holding.unidentified || pod.holding.values.len() > 1;
        let verb = if in_doubt { "may hold" } else { "holds" };
        pod.holding.values.iter().map(move |value| InUse {
            wired_pod: (pod.spec.wiring == Wiring::Wired).then_some(pod),
            ..used(value, format!("Karpenter {verb}"))
        })
    });
    let outside = facts.specs().filter_map(move |spec| {
        Some(used(
            spec.wiring.outside_value()?,
            "Karpenter's next pod gets".to_owned(),
        ))
    });
    let secret = format!("Secret {} has", facts.settings.target());
    chain!(
        held,
        outside,
        facts.published.map(|value| used(value, secret))
    )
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
    let (used, cause) = in_use(facts).find_map(|used| match used.verdict {
        Verdict::Dead(cause) if cause != Cause::CsrForbidden => Some((used, cause)),
        _ => None,
    })?;
    let InUse { value, holder, .. } = used;
    let message = format!(
        "{holder} {value}, and {cause}. A new VM needs a working token to join; with this one it boots, is billed and never joins."
    );
    let settings = facts.settings;
    let is_outside = facts
        .specs()
        .any(|it| it.wiring.outside_value() == Some(value));
    let problem = |remedy| Problem::new(message, remedy);
    Some(if is_outside {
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
    // A one-off command cannot wait for a refusal to last.
    let believed = |verdict: Verdict| verdict.is_dead() || facts.settings.mode != Mode::Operator;
    let used = in_use(facts).find(|used| forbidden(used.verdict) && believed(used.verdict));
    let verdict = |secret| facts.verdict_of_secret(secret);
    let nothing_works =
        facts.lacks_token() && !facts.tokens().any(|secret| verdict(secret).works());
    let id = match used {
        Some(used) => used.value.id()?,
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
    let was_read = snapshot.target.is_ok() && snapshot.tokens.is_ok();

    if !was_read || snapshot.namespace_missing || facts.uses_no_token() || !facts.lacks_token() {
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
    let is_manual = |used: &InUse| used.verdict == Verdict::Works(Approval::Manual);
    let value = in_use(facts).find(is_manual)?.value;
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

/// The tokens in use that are not dead and do expire, each with that time and its holder.
fn with_expiry<'a>(facts: &'a Facts) -> impl Iterator<Item = (&'a TokenSecret, Time, InUse<'a>)> {
    let alive = in_use(facts).filter(|used| !used.verdict.is_dead());
    alive.filter_map(|used| {
        let secret = facts.secret_of(used.value)?;
        Some((secret, secret.expires?, used))
    })
}

pub fn expiring(facts: &Facts) -> Option<Problem> {
    let shared = &facts.settings.shared;
    let is_late = |secret: &TokenSecret| {
        secret
            .expiring_from(shared)
            .is_some_and(|from| from <= facts.now)
    };
    let is_old = |secret: &TokenSecret| facts.now - secret.created >= shared.token_ttl * 3 / 4;
    // The older token of a pod is renewed as a matter of course, until its restart is due.
    let is_news = |secret: &TokenSecret, used: &InUse| match used.wired_pod {
        Some(pod) => pod.stale && is_late(secret),
        None => is_late(secret) || (secret.is_renewed() && is_old(secret)),
    };
    let (secret, expires, InUse { holder, .. }) = with_expiry(facts)
        .filter(|(secret, _, used)| is_news(secret, used))
        .min_by_key(|(_, expires, _)| *expires)?;
    let id = &secret.id;
    let when = facts.settings.when(expires, facts.now);
    let mut message =
        format!("{holder} token {id}, which expires {when}. After that no new VM joins with it.");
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
    let own = with_expiry(facts).filter(|(secret, ..)| secret.is_own());
    let is_wired = facts.specs().any(|spec| spec.wiring == Wiring::Wired);
    // Whoever runs `sync --source aks` has chosen to do without an operator.
    let is_unchosen =
        facts.stored.publication.is_none() || facts.plan.history.fell_back_unattended();
    let message = match own.min_by_key(|(_, expires, _)| *expires) {
        Some((secret, expires, InUse { holder, .. })) => format!(
            "{holder} token {}, which joinkeeper made, and no joinkeeper runs in the cluster to replace it. No node joins after {} ({}).",
            secret.id,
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
