//! What one process carries from pass to pass. Losing it costs time, and never breaks a promise.
//!
//! Only the pass changes it, by telling it what has happened. Decisions read it through the assessment.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::model::time::{HOUR, SECOND, Span, Time, after, backoff, earliest, within};
use crate::model::{
    Approval, Blocked, Failure, FailureKind, Fingerprint, Holders, JoinRequest, Look, Mode,
    ProofAnswer, Settings, Snapshot, StoredState, TokenSecret, Tokens, UnexpectedJoin, WriteKey,
};

/// How long a refusal must last to be believed. A starting API server refuses valid tokens.
pub const PATIENCE: Span = Span::seconds(30);

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub started: Time,
    pub proofs: BTreeMap<Fingerprint, Proof>,
    pub failed_writes: BTreeMap<WriteKey, FailedWrite>,
    pub restart_trial: Option<RestartTrial>,
    /// `Target::reviewed`, as last read.
    pub reviewed: Option<Time>,
    /// The last hour's requests that were not approved, by claim. Karpenter deletes such a claim before it makes the next.
    pub unapproved: BTreeMap<String, JoinRequest>,
    /// The token that this process last tried to mint, until it is published or lost.
    pub minted: Option<Minted>,
    /// This process has made its `--source` known: `run` by recording it, the others by publishing.
    pub source_recorded: bool,
    /// No pass has yet compared the Nodes with the baseline and stored the result.
    pub first_node_check: bool,
    /// Kept here in case another writer drops an annotation. Read it as `Assessment::stored`.
    pub(super) stored: StoredState,
}

/// What the audit has found out about joins.
#[derive(Debug, Default)]
pub struct JoinReport {
    /// By claim, the requests that were denied or have long been pending. They may count against own tokens.
    pub unapproved: BTreeMap<String, JoinRequest>,
    /// Uses of an own token that were not Karpenter's. The keeper only stores them.
    pub unexpected: Vec<UnexpectedJoin>,
}

#[derive(Clone, Debug)]
pub struct Minted {
    pub id: String,
    /// The API server confirmed it, so its absence is a loss.
    pub created: bool,
    pub expires: Time,
}

/// The latest answer to something that is asked again and again, and how long it has been of that kind.
#[derive(Clone, Debug)]
pub struct Streak<T> {
    pub answer: T,
    pub since: Time,
    pub at: Time,
    /// The answer is from an earlier pass, and may be asked for again. Nothing falls due within a pass, so a pass ends.
    pub due: bool,
}

pub type Proof = Streak<ProofAnswer>;
pub type FailedWrite = Streak<Failure>;

impl<T> Streak<T> {
    /// `earlier` is the streak that this answer goes on with, if any.
    fn after(earlier: Option<&Self>, answer: T, now: Time) -> Self {
        Self {
            answer,
            since: earlier.map_or(now, |earlier| earlier.since),
            at: now,
            due: false,
        }
    }

    pub fn age(&self) -> Span {
        self.at - self.since
    }

    pub fn has_lasted(&self) -> bool {
        self.age() >= PATIENCE
    }
}

impl Proof {
    /// `None` when the periodic recheck is soon enough.
    fn retry_at(&self, longest: Span) -> Option<Time> {
        let retry = backoff(self.since, self.at, Span::milliseconds(20), longest);
        match self.answer {
            ProofAnswer::Accepted(Approval::Automatic) => None,
            ProofAnswer::Failed(_) => Some(retry.max(after(self.at, SECOND / 4))),
            _ if self.has_lasted() => Some(retry),
            ProofAnswer::Accepted(_) => Some(after(self.since, PATIENCE)),
            ProofAnswer::Unauthenticated | ProofAnswer::CsrForbidden => {
                Some(retry.min(after(self.since, PATIENCE)))
            }
        }
    }
}

impl FailedWrite {
    fn retry_at(&self, longest: Span) -> Time {
        backoff(self.since, self.at, SECOND / 4, longest)
    }
}

/// The latest dry run of a restart.
#[derive(Clone, Debug)]
pub struct RestartTrial {
    /// Karpenter's pods as they were then.
    pub pods: Vec<(String, bool)>,
    /// The refusal, if there was one.
    pub outcome: Streak<Option<Blocked>>,
}

impl RestartTrial {
    /// Each pod's UID, and whether it serves.
    pub fn readiness(snapshot: &Snapshot) -> Vec<(String, bool)> {
        let pods = snapshot.pods.iter().flatten();
        pods.map(|pod| (pod.uid.clone(), pod.is_serving()))
            .collect()
    }
}

/// Which proofs a pass repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recheck {
    All,
    /// Those that were refused or failed, once their pause is over.
    Troubled,
}

/// Questions.
impl Memory {
    pub fn proof_of(&self, secret: &TokenSecret) -> Option<&Proof> {
        self.proofs.get(secret.fingerprint()?)
    }

    /// The failure of this write, while it is not to be tried again yet.
    pub fn backing_off(&self, key: &WriteKey) -> Option<&FailedWrite> {
        self.failed_writes.get(key).filter(|failed| !failed.due)
    }

    pub fn next_retry(&self, longest: Span) -> Option<Time> {
        let proofs = self.proofs.values().filter(|proof| !proof.due);
        let writes = self.failed_writes.values().filter(|failed| !failed.due);
        let proofs = proofs.filter_map(|proof| proof.retry_at(longest));
        proofs
            .chain(writes.map(|failed| failed.retry_at(longest)))
            .min()
    }
}

/// What has happened.
impl Memory {
    pub fn new(now: Time) -> Self {
        Self {
            started: now,
            first_node_check: true,
            ..Self::default()
        }
    }

    /// Marks what is to be asked or tried again. No pause is longer than `longest`.
    pub fn begin_pass(&mut self, recheck: Recheck, longest: Span, now: Time) {
        // A proof that no pass asked for again would leave a gap in "it has lasted".
        self.proofs.retain(|_, proof| !proof.due);
        // Troubled proofs are repeated together, so that tokens are compared at one moment.
        let retries = self.proofs.values().map(|proof| proof.retry_at(longest));
        let retry_is_due = earliest(retries).is_some_and(|retry| retry <= now);
        for proof in self.proofs.values_mut() {
            proof.due =
                recheck == Recheck::All || (retry_is_due && proof.retry_at(longest).is_some());
        }
        for failed in self.failed_writes.values_mut() {
            failed.due = failed.retry_at(longest) <= now;
        }
        if let Some(trial) = &mut self.restart_trial {
            trial.outcome.due = true;
        }
    }

    pub fn end_pass(&mut self, baseline_current: bool) {
        self.first_node_check &= !baseline_current;
        // A write that was due and was not tried is no longer wanted.
        self.failed_writes.retain(|_, failed| !failed.due);
    }

    pub fn proved(&mut self, token: &Fingerprint, answer: ProofAnswer, now: Time) {
        let is_repeat = |proof: &&Proof| match (&proof.answer, &answer) {
            (ProofAnswer::Failed(_), ProofAnswer::Failed(_)) => true,
            (before, answer) => before == answer,
        };
        let proof = Streak::after(self.proofs.get(token).filter(is_repeat), answer, now);
        self.proofs.insert(token.clone(), proof);
    }

    pub fn tried_restart(&mut self, snapshot: &Snapshot, refusal: Option<Blocked>, now: Time) {
        let last = self.restart_trial.as_ref().map(|trial| &trial.outcome);
        let earlier = last.filter(|outcome| outcome.answer.is_some() == refusal.is_some());
        self.restart_trial = Some(RestartTrial {
            pods: RestartTrial::readiness(snapshot),
            outcome: Streak::after(earlier, refusal, now),
        });
    }

    /// The API server has accepted the write.
    pub fn accepted(&mut self, key: &WriteKey, mode: &Mode) {
        match (key, &mut self.minted) {
            (WriteKey::Mint, Some(minted)) => minted.created = true,
            // Waiting to see its own settings stored would not do: of two copies that start together, each
            // could see only the other's, and write again for ever.
            (WriteKey::UpdateState, _) if *mode == Mode::Operator => self.source_recorded = true,
            (WriteKey::Publish, _) => self.source_recorded = true,
            _ => {}
        }
    }

    /// The next look has shown the write's effect.
    pub fn succeeded(&mut self, key: &WriteKey) {
        self.failed_writes.remove(key);
    }

    pub fn failed(&mut self, key: WriteKey, failure: Failure, now: Time) {
        let earlier = self.failed_writes.get(&key);
        // One lost race is normal between copies; the next look decides.
        let is_race = matches!(failure.kind, FailureKind::Conflict | FailureKind::NotFound);
        let mut failed = Streak::after(earlier, failure, now);
        failed.due = is_race && earlier.is_none();
        self.failed_writes.insert(key, failed);
    }

    /// Takes in a new look at the cluster.
    pub fn saw(&mut self, look: &Look, settings: &Settings) {
        let Ok(target) = &look.snapshot.target else {
            return;
        };
        let present = target.clone().unwrap_or_default().state;
        self.source_recorded |=
            settings.mode == Mode::Operator && present.settings.as_ref() == Some(&settings.shared);
        let earlier = std::mem::take(&mut self.stored);
        self.stored = StoredState {
            history: present.history.merged(&earlier.history, look.now),
            publication: present.publication.or(earlier.publication),
            baseline: present.baseline.or(earlier.baseline),
            settings: present.settings,
            changes: if present.changes.tokens.is_empty() {
                earlier.changes
            } else {
                present.changes
            },
            unexpected: present.unexpected,
            holders: if present.holders == Holders::default() {
                earlier.holders
            } else {
                present.holders
            },
        };
        self.reviewed = target.as_ref().and_then(|target| target.reviewed);
        self.weigh_unapproved(look);
        self.note_unexpected(earlier.unexpected.joins, look);
        if let Ok(tokens) = &look.snapshot.tokens {
            self.count_losses(tokens, look.now);
        }
    }

    /// A later certificate for an own token ends the suspicion that came from requests that were not approved.
    fn weigh_unapproved(&mut self, look: &Look) {
        let is_own = |id: &str| look.snapshot.token(id).is_some_and(TokenSecret::is_own);
        let requests = look.background.joins().map(|(_, request)| request);
        let issued = requests.filter(|request| request.is_issued() && is_own(&request.token_id));
        let last_issued = issued.map(|request| request.created).max();

        self.unapproved.retain(|_, request| {
            within(HOUR, request.created, look.now) && last_issued < Some(request.created)
        });
        self.stored
            .history
            .unapproved_at
            .take_if(|since| last_issued >= Some(*since));
    }

    /// Takes in what the audit has found out, and says whether that was news.
    pub fn told(&mut self, report: JoinReport, look: &Look) -> bool {
        let before = (self.unapproved.clone(), self.stored.unexpected.clone());
        self.unapproved.extend(report.unapproved);
        self.weigh_unapproved(look);
        self.note_unexpected(report.unexpected, look);
        before.0 != self.unapproved || before.1 != self.stored.unexpected
    }

    /// Adds these unexpected joins, and notes the certificates that any have got since they were seen.
    fn note_unexpected(&mut self, joins: Vec<UnexpectedJoin>, look: &Look) {
        for join in joins {
            self.stored.unexpected.add(join, self.reviewed, look.now);
        }
        for join in &mut self.stored.unexpected.joins {
            if !join.issued && join.is_open(self.reviewed, look.now) {
                join.issued = look
                    .background
                    .joins()
                    .any(|(_, request)| request.is_issued() && join.covers(request));
            }
        }
    }

    /// Notes the own tokens that something else has deleted or spoilt. `auto` gives up after a few.
    fn count_losses(&mut self, tokens: &Tokens, now: Time) {
        if let Some(minted) = &mut self.minted {
            minted.created |= tokens.contains_key(&minted.id);
        }
        let record = self.stored.publication.as_ref();
        let published = record.and_then(|record| Some((&record.token.id, record.own_until?)));
        let created = self.minted.iter().filter(|minted| minted.created);
        let losses = &mut self.stored.history.losses;
        for (id, expires) in created
            .map(|minted| (&minted.id, minted.expires))
            .chain(published)
        {
            let intact = tokens
                .get(id)
                .is_some_and(|secret| secret.token.is_ok() && secret.is_own());
            let revoked = tokens.values().any(|secret| secret.revokes(id));
            if !intact && !revoked && expires > now {
                losses.entry(id.clone()).or_insert(now);
            }
        }
        self.minted.take_if(|minted| {
            tokens.get(&minted.id).is_some_and(TokenSecret::is_retired)
                || losses.contains_key(&minted.id)
                || published.is_some_and(|(id, _)| *id == minted.id)
        });
    }
}
