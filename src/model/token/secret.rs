//! A bootstrap token's Secret, judged by the API server's rules.

use chrono::DateTime;

use super::{Fingerprint, Token, Trigger, is_group};
use crate::model::SharedSettings;
use crate::model::time::{DAY, Span, Time, after};

/// The Secret `kube-system/bootstrap-token-<id>`. A token works only while it has one.
#[derive(Clone, Debug)]
pub struct TokenSecret {
    pub id: String,
    pub uid: String,
    pub version: String,
    pub created: Time,
    pub expires: Option<Time>,
    pub groups: Vec<String>,
    pub owner: Owner,
    /// The token, unless the Secret is written so that the API server refuses it.
    pub token: Result<Token, Flaw>,
}

#[derive(Clone, Debug)]
pub enum Owner {
    /// Minted by joinkeeper for this target Secret. No other token is ever changed.
    Own(Origin),
    /// Minted by a joinkeeper with another target Secret, which this names.
    OtherInstall(String),
    /// AKS's, or one made by hand. Nothing tells these apart.
    Aks,
}

/// Why an own token was minted. It is stored with the token, so that any copy can finish the job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub trigger: Trigger,
    /// The id that was published when this one was minted.
    pub replaces: Option<String>,
    /// The ids to delete once this one is published.
    pub revokes: Vec<String>,
    /// Its expiry has been brought forward, because nothing holds it any more.
    pub retired: bool,
    /// Its expiry has been moved on, because something still held it.
    pub renewed: bool,
}

/// Why a token cannot work, whatever the API server may still remember.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Flaw {
    #[display("it no longer exists in the cluster")]
    Deleted,
    #[display("the cluster now has another secret under its id")]
    Changed,
    #[display("it has expired")]
    Expired,
    #[display("it is being deleted")]
    Terminating,
    #[display("it is not 6 and 16 lower-case letters or digits, with no space or newline")]
    Malformed,
    #[display("its usage-bootstrap-authentication is not \"true\"")]
    NotForAuthentication,
    #[display("its expiration is not an RFC 3339 time")]
    BadExpiration,
    #[display("an extra group does not start with system:bootstrappers:")]
    BadGroup,
}

impl TokenSecret {
    /// Reads the data of the Secret `bootstrap-token-<id>`: the token, its expiry and its groups.
    pub fn read_data<'a>(
        id: &str,
        field: impl Fn(&str) -> &'a [u8],
    ) -> (Result<Token, Flaw>, Option<Time>, Vec<String>) {
        let text = |key| String::from_utf8_lossy(field(key));
        let expiration = text("expiration");
        let expires = parse_expiration(&expiration);
        let groups = match text("auth-extra-groups").as_ref() {
            "" => Vec::new(),
            groups => groups.split(',').map(str::to_owned).collect(),
        };
        let token = match Token::parse(&[field("token-id"), field("token-secret")].join(&b'.')) {
            Some(token) if token.id() != id => Err(Flaw::Malformed),
            None => Err(Flaw::Malformed),
            Some(_) if field("usage-bootstrap-authentication") != b"true" => {
                Err(Flaw::NotForAuthentication)
            }
            Some(_) if expires.is_none() && !expiration.is_empty() => Err(Flaw::BadExpiration),
            Some(_) if !groups.iter().all(|group| is_group(group)) => Err(Flaw::BadGroup),
            Some(token) => Ok(token),
        };
        (token, expires, groups)
    }

    pub fn usable(&self, now: Time) -> Result<&Token, Flaw> {
        match &self.token {
            Err(flaw) => Err(*flaw),
            Ok(_) if self.expires.is_some_and(|expires| expires <= now) => Err(Flaw::Expired),
            Ok(token) => Ok(token),
        }
    }

    pub fn origin(&self) -> Option<&Origin> {
        match &self.owner {
            Owner::Own(origin) => Some(origin),
            Owner::OtherInstall(_) | Owner::Aks => None,
        }
    }

    pub fn is_own(&self) -> bool {
        self.origin().is_some()
    }

    pub fn is_retired(&self) -> bool {
        self.origin().is_some_and(|origin| origin.retired)
    }

    pub fn is_renewed(&self) -> bool {
        self.origin().is_some_and(|origin| origin.renewed)
    }

    /// Whether it was minted to revoke that token.
    pub fn revokes(&self, id: &String) -> bool {
        self.origin()
            .is_some_and(|origin| origin.revokes.contains(id))
    }

    pub fn fingerprint(&self) -> Option<&Fingerprint> {
        self.token.as_ref().ok().map(Token::fingerprint)
    }

    pub fn is_terminating(&self) -> bool {
        self.token == Err(Flaw::Terminating)
    }

    /// An own token that works as far as its Secret shows, and is not retired.
    pub fn is_live_own(&self, now: Time) -> bool {
        self.is_own() && !self.is_retired() && self.usable(now).is_ok()
    }

    /// From its creation, or its last renewal, to its expiry.
    pub fn life(&self, shared: &SharedSettings) -> Option<Span> {
        if self.is_renewed() {
            return Some(shared.token_ttl);
        }
        Some(self.expires? - self.created)
    }

    /// The last quarter of its life, when a rotation or a renewal that was due midway has plainly not happened.
    pub fn expiring_from(&self, shared: &SharedSettings) -> Option<Time> {
        let quarter = (self.life(shared)? / 4).min(DAY * 7);
        Some(after(self.expires?, -quarter.max(shared.overlap)))
    }

    /// When an own token is to be replaced. Midway leaves half its life to notice a failure.
    pub fn due(&self) -> Time {
        match self.expires {
            Some(expires) if self.is_own() && !self.is_retired() && !self.is_renewed() => {
                after(self.created, (expires - self.created) / 2)
            }
            _ => self.created,
        }
    }
}

/// Go's RFC 3339 is stricter than chrono's, which allows a space, lower case and leap seconds.
fn parse_expiration(text: &str) -> Option<Time> {
    let strict = text.chars().all(|c| "0123456789-:.+TZ".contains(c));
    let time = DateTime::parse_from_rfc3339(text).ok()?;
    (strict && time.timestamp_subsec_nanos() < 1_000_000_000).then(|| time.to_utc())
}

#[cfg(test)]
mod tests;
