//! What Karpenter and others have said: Events, and lines of Karpenter's log.

use std::sync::LazyLock;

use itertools::{Either, Itertools};
use regex_lite::Regex;

use crate::model::Remark;
use crate::model::text::{abridged, clean_within, pattern};
use crate::model::time::Time;

/// Text that a tenant may have written. It can be searched, and is shown only as a quotation.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hearsay(Box<str>);

impl Hearsay {
    /// It is cut before anything examines it.
    pub fn new(text: &str, longest: usize) -> Self {
        Self(abridged(text, longest).into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.0.contains(words)
    }

    /// The rest of the word that starts so.
    pub fn word_after(&self, start: &str) -> Option<&str> {
        let mut words = self.0.split([' ', ',']);
        words.find_map(|word| word.strip_prefix(start))
    }

    /// All of it, for JSON.
    pub fn whole(&self) -> String {
        clean_within(&self.0, self.0.len())
    }

    /// On one line, in quotation marks that it cannot close.
    pub fn quote(&self, longest: usize) -> String {
        let text = abridged(&without_repeats(&self.whole()), longest);
        format!("\"{}\"", text.replace(['"', '“', '”'], "'"))
    }
}

/// Leaves out what every such message has: the requirements that Karpenter adds itself, and the scheduler's account of
/// preemption. Karpenter gives a reason for each pool, and the taints among those become one list, at the end.
fn without_repeats(text: &str) -> String {
    static USUAL: LazyLock<Regex> = LazyLock::new(|| {
        let labels = r"karpenter\.sh/(initialized|registered)|karpenter\.azure\.com/aksnodeclass";
        let preemption =
            r"( no new claims to deallocate,)? preemption: 0/\d+ nodes are available.*";
        pattern(&format!(
            r"({labels}) In \[[\w.-]*\](, )?|^Failed to schedule pod, |{preemption}"
        ))
    });
    let text = USUAL.replace_all(text, "");
    let (taints, others): (Vec<_>, Vec<_>) = text.split("; ").unique().partition_map(|reason| {
        match reason.strip_prefix("did not tolerate taint (taint=") {
            Some(taint) => Either::Left(taint.trim_end_matches(')')),
            None => Either::Right(reason.to_owned()),
        }
    });
    let taints =
        (!taints.is_empty()).then(|| format!("did not tolerate taint {}", taints.join(", ")));
    others.into_iter().chain(taints).join("; ")
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub namespace: String,
    /// The name of the object that it is about, and its UID if it gives one.
    pub about: String,
    pub about_uid: Option<String>,
    /// The component that it claims to come from.
    pub source: String,
    pub reason: String,
    pub is_warning: bool,
    pub first: Time,
    pub last: Time,
    pub message: Hearsay,
    /// For the two kinds of failed launch that leave nothing else behind.
    pub launch_error: Option<Box<Remark>>,
}

impl Event {
    /// A `StatefulSet`'s pod has the name of the one before it.
    pub fn may_be_about(&self, uid: &str) -> bool {
        self.about_uid.as_ref().is_none_or(|own| own == uid)
    }
}

/// An error in Karpenter's log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogLine {
    pub at: Option<Time>,
    pub controller: String,
    /// The claim, pool or class that it is about, if it names one in a field.
    pub about: Option<String>,
    /// It quotes pods, so it is hearsay too.
    pub text: Hearsay,
}
