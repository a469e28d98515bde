//! The end of an own token: retirement, revocation and clean-up after expiry.

use chrono::SubsecRound;

use super::{Action, Plan};
use crate::settings::Source;
use crate::time::{MINUTE, SECOND, Span, after, within};
use crate::token::TokenSecret;
use crate::view::View;
use crate::wiring::Wiring;

/// More than the error in joinkeeper's idea of the API server's time.
const CLOCK_MARGIN: Span = Span::seconds(2);

/// Deletes the own tokens that the published one was minted to revoke.
pub fn revocations(view: View<'_>) -> impl Iterator<Item = Action> {
    let revoker = view.published_secret().filter(|_| view.published_works()).and_then(TokenSecret::origin);
    view.own_tokens()
        .filter(move |(secret, _)| {
            revoker.is_some_and(|origin| origin.revokes.contains(&secret.id)) && view.published_id() != Some(&secret.id)
        })
        .map(|(secret, _)| delete(secret, true))
}

pub fn retire(view: View, plan: &mut Plan) {
    let all_identified = view.karpenter_found() == Some(true)
        && view.sealed_record().is_some()
        && view.published_works()
        && !view.pods().iter().any(|pod| view.holding(pod).unidentified)
        && !view.templates().any(|template| matches!(template.wiring, Wiring::Elsewhere(_)));
    let in_play = view.in_play();
    // Rounded up, since an expiry is written in whole seconds.
    let end = (view.now + view.settings.policy.overlap + CLOCK_MARGIN + SECOND).trunc_subsecs(0);

    for (secret, origin) in view.own_tokens() {
        let gone_at = secret.expires.map(|expires| after(expires, CLOCK_MARGIN));
        if gone_at.is_some_and(|time| time <= view.now) {
            plan.actions.push(delete(secret, false));
            continue;
        }
        gone_at.inspect(|&time| plan.wake_at(time, view.now));

        let wanted = in_play.iter().any(|tag| tag.id == secret.id) || may_yet_be_published(view, secret);
        if all_identified && !wanted && !origin.retired && secret.usable(view.now).is_ok() {
            let expires = secret.expires.map_or(end, |expires| expires.min(end));
            plan.actions.push(Action::Retire { id: secret.id.clone(), version: secret.version.clone(), expires });
        }
    }
}

/// A spare is kept and tried again: retiring it would only lead to minting another.
fn may_yet_be_published(view: View, secret: &TokenSecret) -> bool {
    let published_own = view.published_own().is_some();
    let successor = secret.origin().and_then(|origin| origin.replaces.as_deref()) == view.published_id();
    let replaced = view.record().is_some_and(|record| record.replaced.iter().any(|tag| tag.id == secret.id));
    // Under `aks` too, another copy may be minting: one that has overruled this one, or is about to.
    let minting =
        view.settings.policy.source != Source::Aks || view.overruled() || within(MINUTE, secret.created, view.now);
    let awaited = if published_own { successor } else { minting && !replaced };
    awaited && secret.due() > view.now
}

fn delete(secret: &TokenSecret, revoked: bool) -> Action {
    Action::DeleteToken { id: secret.id.clone(), uid: secret.uid.clone(), version: secret.version.clone(), revoked }
}
