//! What the annotations on the target Secret should say, and the writes that make them say it.

use chrono::SubsecRound;

use super::choose::unapproved_since;
use super::choose::{Choice, Decision};
use super::foresight;
use crate::keep::assess::facts::Assessment;
use crate::keep::assess::holding::{Holding, PublicationState};
use crate::keep::assess::ownership::STRIKES;
use crate::keep::assess::reading::replaced_by;
use crate::keep::assess::verdict::{Cause, Verdict};
use crate::keep::assess::{changes, holders};
use crate::model::time::Time;
use crate::model::{
    Baseline, EventKind, History, Mode, Publication, Sightings, Source, StoredState, Token,
    TokenValue, Trigger, Write,
};

/// The stored state, brought up to date. The record is left as it is: only [`publishing`] makes a new one.
pub fn wanted(facts: &Assessment, decision: &Decision) -> StoredState {
    // Once is enough. Two copies with different settings would otherwise undo each other for ever.
    let records_settings = facts.settings.mode == Mode::Operator
        && (facts.stored.settings.is_none() || !facts.memory.source_recorded);
    let mut state = StoredState {
        publication: facts
            .target
            .and_then(|target| target.state.publication.clone()),
        history: history(facts, decision),
        changes: changes::updated(facts),
        holders: holders::updated(facts),
        baseline: baseline(facts),
        ..facts.stored.clone()
    };
    if records_settings {
        state.settings = Some(facts.settings.shared.clone());
    }
    state
}

/// The write that stores `wanted`, if it is news. A history that has merely aged is none, and what no
/// restart has to wait for goes along with this write, or with [`keep_evidence`].
pub fn update(facts: &Assessment, wanted: &StoredState) -> Option<Write> {
    let present = &facts.target?.state;
    let present = StoredState {
        history: present.history.clone().pruned(facts.now),
        changes: wanted.changes.clone(),
        unexpected: wanted.unexpected.clone(),
        holders: wanted.holders.clone(),
        ..present.clone()
    };
    (present != *wanted && facts.publication.record().is_some())
        .then(|| Write::UpdateState(wanted.clone()))
}

/// The write that stores the holders, an unexpected join or the end of a restart, if no other is going to.
pub fn keep_evidence(facts: &Assessment, wanted: &StoredState) -> Option<Write> {
    let present = &facts.target?.state;
    let is_news = present.holders != wanted.holders
        || present.unexpected != wanted.unexpected
        || changes::has_news(facts, &present.changes, &wanted.changes);
    (is_news && facts.publication.record().is_some() && update(facts, wanted).is_none())
        .then(|| Write::UpdateState(wanted.clone()))
}

fn history(facts: &Assessment, decision: &Decision) -> History {
    let mut history = facts.stored.history.clone();
    // While a retry is under way, the last answer stands. It is the recorded source's to give.
    let choice = decision.choice;
    let why = &decision.own_unavailable;
    let settled = matches!(choice, Choice::Keep | Choice::Stuck | Choice::Publish(..));
    let changed =
        why.is_none() || history.own_unavailable.is_none() || history.fell_back_unattended();
    if settled && changed && !facts.ownership.overruled {
        history.own_unavailable.clone_from(why);
    }
    let is_auto = facts.settings.shared.source == Source::Auto;
    if is_auto && history.losses.len() >= STRIKES && !history.is_held_off(facts.now) {
        history.held_off_at = Some(facts.now);
    }
    if history.overwrites.len() >= STRIKES && !history.in_truce(facts.now) {
        history.contested_at = Some(facts.now);
    }
    history.unapproved_at = unapproved_since(facts).or(history.unapproved_at);
    history.dry_run_blocked = foresight::refusal(facts);

    if facts.snapshot.pods.is_ok() {
        // A refusal is this process's own evidence, so only a flaw that all copies can see is stored.
        let is_flawed = |value| matches!(facts.verdict(value), Verdict::Dead(Cause::Flaw(_)));
        let holds_dead = facts.held.iter().any(is_flawed);
        if history.holds_dead && !holds_dead {
            // Noticed late, the change is better dated by the pod that came in place of the old one.
            let newest_pod = facts.pods.iter().map(|pod| pod.created).max();
            let until = newest_pod.map_or(facts.now, |created| created.min(facts.now));
            history.held_dead_until = Some(until.trunc_subsecs(0));
        }
        history.holds_dead = holds_dead;
    }
    history
}

/// The baseline after a look at the Nodes and ARM. A new event in it may ask for a rotation.
fn baseline(facts: &Assessment) -> Option<Baseline> {
    let background = facts.background;
    let seen = Sightings {
        nodes: background.nodes.as_deref().ok(),
        // An old answer is no sighting of an upgrade or a start.
        arm: match background.azure_failure {
            None => facts.managed_cluster,
            Some(_) => None,
        },
        first_node_check: facts.memory.first_node_check,
    };
    let counted = facts.stored.baseline.as_ref().map_or(0, Baseline::sequence);
    let mut baseline = Baseline::advance(facts.stored.baseline.clone(), seen, facts.now)?;
    let rotates = |kind: &EventKind| facts.settings.rotate_on.contains(kind);
    let event = baseline
        .events_after(counted)
        .map(|event| event.kind)
        .find(rotates);
    if let (Some(kind), Some(own)) = (event, facts.published_own())
        && !has_just_rotated(facts)
    {
        baseline.ask_for_rotation(kind, &own.id, facts.now);
    }
    Some(baseline)
}

/// A rotation that is still under way, or that was made as joinkeeper came up, serves a new event as well.
fn has_just_rotated(facts: &Assessment) -> bool {
    let Some(record) = facts.publication.record() else {
        return false;
    };
    let under_way = record.trigger.is_some() && facts.stale_pods().next().is_some();
    let coming_up = facts.memory.first_node_check && facts.background.has_nodes();
    under_way || (coming_up && record.published_at >= facts.memory.started)
}

/// `state` with a new, incomplete record for `token`. No `trigger` means that another writer put the token there.
pub fn publishing(
    facts: &Assessment,
    mut state: StoredState,
    token: &Token,
    trigger: Option<Trigger>,
) -> StoredState {
    let replaced = replaced_values(facts, token).stored();
    let own = facts
        .snapshot
        .token(token.id())
        .filter(|secret| secret.is_own());

    if facts.ownership.overwritten {
        state.history.overwrites.push(facts.now);
        state.history.last_writer = facts.target.and_then(|target| target.writer.clone());
    }
    if own.is_some() {
        state
            .holders
            .tokens
            .entry(token.id().to_owned())
            .or_default()
            .until = None;
    }
    let due_since = facts.stale_pods().filter_map(|pod| Some(pod.restart?.from));
    let record = Publication {
        token: token.fingerprint().clone(),
        own_until: own.and_then(|secret| secret.expires),
        trigger,
        published_at: facts.now,
        stale_since: due_since.fold(facts.now, Time::min),
        replaced: replaced.tokens,
        replaced_malformed: replaced.malformed,
        unidentified: replaced.unidentified,
        stale_pods: None,
    };
    state.changes = changes::with_publication(state.changes, &record);
    state.publication = Some(record);
    state
}

/// What the pods that exist may hold, other than `token`.
fn replaced_values(facts: &Assessment, token: &Token) -> Holding {
    let earlier = facts.stored.publication.as_ref();
    // A pod that cannot be seen, or is only just starting, may hold whatever the earlier record says.
    let all_seen = facts.snapshot.pods.is_ok() && !facts.pods.iter().any(|pod| pod.is_starting());
    let mut replaced = match earlier {
        Some(record) if !all_seen => replaced_by(record),
        _ => Holding::default(),
    };
    for pod in facts.pods.iter().filter(|pod| pod.may_have_read_secret()) {
        replaced = replaced.or(pod.holding.values.clone());
        replaced.unidentified |= pod.holding.unidentified;
    }
    let unrecorded = facts
        .unrecorded_tokens
        .iter()
        .filter_map(|secret| secret.fingerprint());
    replaced = replaced
        .or(earlier.map(|record| TokenValue::Token(record.token.clone())))
        .or(facts.published.cloned())
        .or(unrecorded.cloned().map(TokenValue::Token));
    replaced.unidentified |= facts.publication.record().is_none();
    replaced
        .values
        .retain(|value| value.fingerprint() != Some(token.fingerprint()));
    replaced
}

/// The second write of a publication. It also adopts a working value that has no record, if that is to stay.
pub fn record_stale_pods(
    facts: &Assessment,
    choice: Choice,
    wanted: &StoredState,
) -> Option<Write> {
    facts.snapshot.pods.as_ref().ok()?;
    let stays = matches!(choice, Choice::Keep | Choice::Stuck) && facts.published_works();
    match facts.publication {
        PublicationState::Incomplete(_) => Some(Write::RecordStalePods(wanted.clone())),
        PublicationState::Unrecorded if stays => {
            let token = facts.published_secret()?.token.as_ref().ok()?;
            let mut adopted = publishing(facts, wanted.clone(), token, None);
            // A writer that puts there what joinkeeper would have is no rival.
            if adopted.history.overwrites.len() < STRIKES {
                adopted.history = wanted.history.clone();
            }
            Some(Write::RecordStalePods(adopted))
        }
        PublicationState::Unrecorded | PublicationState::Complete(..) => None,
    }
}
