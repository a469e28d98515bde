//! Findings about the tokens that are published or held.

use super::{Finding, Reason, cluster};
use crate::decide::plan::TokenOutlook;
use crate::decide::{Assessment, Cause, Plan, Verdict};
use crate::model::text::clean;
use crate::model::time::{after, relative, stamp};
use crate::model::{Mode, RestartMode, Source, TokenSecret, TokenValue, Wiring};

/// Each value that a new VM could be given, with the words for who has it.
fn in_use<'a>(facts: &Assessment<'a>) -> Vec<(TokenValue, Verdict<'a>, String)> {
    let mut found: Vec<(TokenValue, String)> = Vec::new();
    for pod in &facts.pods {
        let holding = pod.holding.clone();
        let verb = if holding.unidentified || holding.values.len() > 1 {
            "may hold"
        } else {
            "holds"
        };
        found.extend(
            holding
                .values
                .into_iter()
                .map(|value| (value, format!("Karpenter {verb}"))),
        );
    }
    for spec in facts.specs() {
        match &spec.wiring {
            Wiring::Literal { value, .. } => {
                found.push((value.clone(), "Karpenter's Deployment has".to_owned()))
            }
            Wiring::Referenced { source, value, .. } => found.push((
                value.clone(),
                format!("{} {} has", source.kind, source.name),
            )),
            _ => {}
        }
    }
    found.extend(facts.published.map(|value| {
        (
            value.clone(),
            format!("Secret {} has", facts.settings.target()),
        )
    }));
    found
        .into_iter()
        .map(|(value, holder)| (value.clone(), facts.verdict(&value), holder))
        .collect()
}

pub fn rejected(facts: &Assessment) -> Option<Finding> {
    let (value, cause, holder) =
        in_use(facts)
            .into_iter()
            .find_map(|(value, verdict, holder)| match verdict {
                Verdict::Dead(cause) if cause != Cause::CsrForbidden => {
                    Some((value, cause, holder))
                }
                _ => None,
            })?;
    let message = format!(
        "{holder} {value}, and {cause}. A new VM needs a working token to join; with this one it boots, is billed and never joins."
    );
    let unwired = facts
        .specs()
        .any(|spec| spec.wiring.outside_value() == Some(&value));
    let finding = |remedy| Finding::new(Reason::TokenRejected, message, remedy);
    let sync = facts.settings.sync();
    let is_rewired = facts
        .deployments()
        .iter()
        .all(|deployment| deployment.spec.wiring == Wiring::Wired);
    if let (true, Some(deployment)) = (
        unwired && is_rewired && facts.published_works(),
        facts.deployments().first(),
    ) {
        let follow = format!("rollout status deployment {}", deployment.name);
        return Some(
            finding("Karpenter is wired now, and this pod is on its way out. To follow that:")
                .run(facts.settings.kubectl_here(&follow)),
        );
    }
    Some(match (unwired, facts.published_works()) {
        (true, true) => finding("A working token is in the Secret. Make Karpenter read it, as NotWired shows."),
        (true, false) => {
            finding("Put a working token in the Secret, then make Karpenter read it, as NotWired shows. First:")
                .run(sync)
        }
        (false, true) if facts.settings.shared.restart == RestartMode::Never => {
            finding("A working token is in the Secret. Restart Karpenter, as KarpenterStale shows.")
        }
        (false, true) => {
            finding("A working token is in the Secret. A running joinkeeper restarts Karpenter; without one:").run(sync)
        }
        (false, false) => finding("Publish a working token and restart Karpenter:").run(sync),
    })
}

pub fn csr_forbidden(facts: &Assessment) -> Option<Finding> {
    let forbidden = |verdict: Verdict| {
        matches!(
            verdict,
            Verdict::Dead(Cause::CsrForbidden) | Verdict::Unknown(Some(Cause::CsrForbidden))
        )
    };
    // A one-off command cannot wait for a refusal to last.
    let believed = |verdict: Verdict| {
        forbidden(verdict) && (verdict.is_dead() || facts.settings.mode != Mode::Operator)
    };
    let used = in_use(facts)
        .into_iter()
        .find(|(_, verdict, _)| believed(*verdict))
        .and_then(|(value, ..)| Some(value.fingerprint()?.id.clone()));
    let nothing_works = facts.published_verdict().is_none_or(Verdict::is_dead)
        && !facts
            .tokens()
            .any(|secret| facts.verdict_of_secret(secret).works());
    let candidate = facts
        .tokens()
        .find(|secret| nothing_works && forbidden(facts.verdict_of_secret(secret)))
        .map(|secret| secret.id.clone());
    let finding = Finding::new(
        Reason::CsrForbidden,
        format!(
            "The API server accepts token {}, but does not let it request a node certificate (a CSR), so no VM can join with it.",
            used.or(candidate)?
        ),
        "Restore the binding that AKS normally has, or pass --token-group with a group that has this right:",
    );
    let bind = "create clusterrolebinding create-csrs-for-bootstrapping --clusterrole=system:node-bootstrapper --group=system:bootstrappers";
    Some(finding.run(facts.settings.kubectl(bind)))
}

pub fn none_usable(facts: &Assessment, plan: &Plan) -> Option<Finding> {
    if facts.snapshot.target.is_err()
        || facts.snapshot.namespace_missing
        || facts.snapshot.tokens.is_err()
        || facts
            .published_verdict()
            .is_some_and(|verdict| !verdict.is_dead())
    {
        return None;
    }
    let target = facts.settings.target();
    let needed = facts.specs().any(|spec| spec.wiring == Wiring::Wired);
    let message = if facts
        .tokens()
        .all(|secret| facts.verdict_of_secret(secret).is_dead())
    {
        "The cluster has no bootstrap token that works, so no new VM can join.".to_owned()
    } else if plan.token == TokenOutlook::Stuck {
        format!(
            "--source {} has no token that works to put in Secret {target}.",
            facts.settings.shared.source
        )
    } else if needed && facts.published.is_none() {
        format!(
            "Karpenter reads its token from key {} of Secret {target}, which is missing or empty, so it cannot start.",
            facts.settings.secret_key
        )
    } else {
        return None;
    };
    if facts.karpenter_found() == Some(true)
        && facts.specs().all(|spec| spec.wiring == Wiring::Unused)
    {
        return None;
    }
    if cluster::rbac_disabled(facts).is_some() {
        return Some(Finding::new(
            Reason::NoUsableToken,
            message,
            "See RbacDisabled, which is the cause.",
        ));
    }
    let (remedy, command) = match facts.settings.shared.source {
        Source::Aks if plan.token == TokenOutlook::Stuck => (
            "Wait for AKS to issue a token, or let joinkeeper make its own:",
            facts.settings.sync_from(Some(Source::Own)),
        ),
        _ => (
            "Make a token, prove it and publish it:",
            facts.settings.sync(),
        ),
    };
    Some(Finding::new(Reason::NoUsableToken, message, remedy).run(command))
}

pub fn not_approved(facts: &Assessment) -> Option<Finding> {
    let (value, ..) = in_use(facts).into_iter().find(|(_, verdict, _)| {
        *verdict
            == Verdict::Works {
                auto_approved: false,
            }
    })?;
    let finding = Finding::new(
        Reason::CsrNotApproved,
        format!(
            "Certificate requests (CSRs) made with {value} are not approved automatically. Unless something else approves them, new VMs wait for ever."
        ),
        "If CSRs stay Pending, restore the binding that AKS normally has:",
    );
    let bind = "create clusterrolebinding auto-approve-csrs-for-group \
                --clusterrole=system:certificates.k8s.io:certificatesigningrequests:nodeclient --group=system:bootstrappers";
    Some(finding.run(facts.settings.kubectl(bind)))
}

pub fn own_unavailable(facts: &Assessment, plan: &Plan) -> Option<Finding> {
    let why = clean(plan.history.own_unavailable.as_ref()?);
    let follows = facts.published_works()
        && facts
            .published_secret()
            .is_some_and(|secret| secret.origin().is_none());
    let meanwhile = if follows {
        " It follows the cluster's token instead."
    } else {
        ""
    };
    Some(Finding::new(
        Reason::OwnTokenUnavailable,
        format!("joinkeeper cannot use a token of its own: {why}.{meanwhile}"),
        "Remove that cause, and it goes back by itself. To follow the cluster's token for good, set --source aks.",
    ))
}

pub fn expiring(facts: &Assessment) -> Option<Finding> {
    let shared = &facts.settings.shared;
    let is_renewed = |secret: &TokenSecret| secret.origin().is_some_and(|origin| origin.renewed);
    let (secret, expires, holder) = in_use(facts)
        .into_iter()
        .filter(|(_, verdict, _)| !verdict.is_dead())
        .filter_map(|(value, _, holder)| {
            let secret = facts.secret_of(&value)?;
            (is_renewed(secret) || secret.expiring_from(shared)? <= facts.now).then_some((
                secret,
                secret.expires?,
                holder,
            ))
        })
        .min_by_key(|(_, expires, _)| *expires)?;
    let renewal = if is_renewed(secret) {
        let limit = stamp(after(secret.created, shared.max_age()));
        format!(
            " It should have been replaced, and has been renewed instead; --max-token-age allows that until {limit}."
        )
    } else {
        String::new()
    };
    let finding = Finding::new(
        Reason::TokenExpiring,
        format!(
            "{holder} token {}, which expires {} ({}). After that no new VM joins with it.{renewal}",
            secret.id,
            relative(expires, facts.now),
            stamp(expires)
        ),
        "Clear any other finding that holds up the rotation or the restart, then:",
    );
    Some(finding.run(facts.settings.sync()))
}

pub fn no_operator(facts: &Assessment) -> Option<Finding> {
    let recorded = facts.stored.settings.as_ref();
    // An operator records its settings at once, so where there are none, there has been none.
    let runs = facts
        .background
        .diagnostics
        .operator_runs
        .unwrap_or(recorded.is_some());
    if facts.settings.mode == Mode::Operator
        || runs
        || recorded.is_some_and(|shared| shared.runs_outside)
    {
        return None;
    }
    let (id, expires, holder) =
        in_use(facts)
            .into_iter()
            .find_map(|(value, verdict, holder)| {
                let secret = facts
                    .secret_of(&value)
                    .filter(|secret| secret.is_own() && !verdict.is_dead())?;
                Some((&secret.id, secret.expires?, holder))
            })?;
    let message = format!(
        "{holder} token {id}, which joinkeeper made, and no joinkeeper runs in the cluster to replace it. No node joins after {} ({}).",
        stamp(expires),
        relative(expires, facts.now)
    );
    let remedy = "Install joinkeeper's chart, which keeps the token fresh. Or hand Karpenter back to AKS's token:";
    Some(
        Finding::new(Reason::NoOperator, message, remedy)
            .run(facts.settings.sync_from(Some(Source::Aks))),
    )
}
