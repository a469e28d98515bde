//! The joins and the changes of the token, for a postmortem or a support ticket. The field names are a public interface.

use std::cmp::Reverse;

use serde::Serialize;

use crate::keep::Facts;
use crate::keep::assess::changes;
use crate::model::Why;
use crate::model::time::Time;

/// Besides the unexpected ones.
const MOST_JOINS: usize = 50;

/// A request for a certificate that was made with a bootstrap token.
#[derive(Debug, Serialize)]
pub struct JoinEntry {
    pub time: Time,
    pub node: String,
    pub token: String,
    pub issued: bool,
    pub unexpected: Option<Why>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeEntry {
    pub time: Time,
    pub token: String,
    pub cause: String,
    pub replaced: Option<String>,
    pub replaced_died: Option<Time>,
    pub held: Option<Time>,
}

/// Every join that is known: the unexpected ones and then the others, each newest first.
pub fn known_joins(facts: &Facts) -> Vec<JoinEntry> {
    let unexpected = &facts.stored.unexpected.joins;
    let kept = unexpected.iter().map(|join| JoinEntry {
        time: join.at,
        node: join.node.clone(),
        token: join.token.clone(),
        issued: join.issued,
        unexpected: Some(join.why),
    });
    let live = facts.background.joins().filter_map(|(_, request)| {
        let evidence = unexpected.iter().rfind(|join| join.covers(request));
        evidence
            .is_none_or(|join| join.at != request.created)
            .then(|| JoinEntry {
                time: request.created,
                node: request.node.clone(),
                token: request.token_id.clone(),
                issued: request.is_issued(),
                unexpected: evidence.map(|join| join.why),
            })
    });
    let mut joins: Vec<_> = kept.chain(live).collect();
    joins.sort_by_key(|join| (join.unexpected.is_none(), Reverse(join.time)));
    joins
}

pub fn recent_joins(facts: &Facts) -> Vec<JoinEntry> {
    let mut joins = known_joins(facts);
    joins.truncate(facts.stored.unexpected.joins.len() + MOST_JOINS);
    joins
}

/// Newest first.
pub fn history(facts: &Facts) -> Vec<ChangeEntry> {
    changes::updated(facts)
        .with_replaced()
        .map(|(change, replaced)| ChangeEntry {
            time: change.at,
            token: change.token.id.clone(),
            cause: change.cause.clone(),
            replaced: replaced.map(|replaced| replaced.token.id.clone()),
            replaced_died: replaced.and_then(|replaced| replaced.died_at),
            held: change.held_at,
        })
        .collect()
}
