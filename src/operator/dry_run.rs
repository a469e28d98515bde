//! What `--dry-run` prints.
//!
//! A plan has only the next few writes, since later ones depend on those. So the real pass is run again, on a copy
//! of the snapshot in which every write succeeds, every untried token works, and every stopped pod is replaced.

use std::cell::RefCell;

use super::cluster::{Cluster, Live};
use super::pass::{News, Reconciler};
use crate::keep::description::Description;
use crate::keep::memory::Recheck;
use crate::model::time::Time;
use crate::model::{
    ApiResult, Approval, Background, Host, Look, Pod, ProofAnswer, Settings, Snapshot, Stop,
    Target, Token, Write,
};

/// The writes that would be made from this look on, in words.
pub async fn forecast(real: &Reconciler<Live>, look: &Look) -> Vec<String> {
    let mut reconciler = Reconciler {
        cluster: Forecast {
            real: &real.cluster,
            look: RefCell::new(look.clone()),
        },
        settings: Settings {
            read_only: false,
            ..real.settings.clone()
        },
        memory: real.memory.clone(),
        audit: real.audit.clone(),
        lookups: real.lookups.clone(),
    };
    let mut writes = Vec::new();
    let note = |news: News| {
        if let News::Wrote(facts, write) = news
            && let Some(what) = Description::of(facts, write)
        {
            let object = what.object.replace(&format!(" {UNMINTED}"), "");
            writes.push(format!("{} {object}", what.verb));
        }
    };
    reconciler.pass(Recheck::Troubled, note).await;
    writes
}

/// Stands for the id that a new token would get.
const UNMINTED: &str = "zz0new";

struct Forecast<'a> {
    /// Only read.
    real: &'a Live,
    look: RefCell<Look>,
}

impl Cluster for Forecast<'_> {
    fn now(&self) -> Time {
        self.look.borrow().now
    }

    fn background(&self) -> Background {
        self.look.borrow().background.clone()
    }

    fn new_token(&self) -> Token {
        Token::placeholder(UNMINTED)
    }

    async fn observe(&self, _: &Settings) -> Snapshot {
        self.look.borrow().snapshot.clone()
    }

    async fn host(&self, name: &str) -> ApiResult<Option<Host>> {
        self.real.host(name).await
    }

    async fn leader(&self, settings: &Settings) -> Option<String> {
        self.real.leader(settings).await
    }

    async fn prove(&self, token: &Token) -> ProofAnswer {
        match token.id() {
            UNMINTED => ProofAnswer::Accepted(Approval::Automatic),
            _ => self.real.prove(token).await,
        }
    }

    async fn try_stop(&self, _: &Settings, _: &Pod, _: Stop) -> ApiResult<()> {
        Ok(())
    }

    async fn write(
        &self,
        settings: &Settings,
        _: Option<&Target>,
        write: &Write,
        minted: &Token,
    ) -> ApiResult<()> {
        let Look { snapshot, now, .. } = &mut *self.look.borrow_mut();
        write.apply(snapshot, minted, settings, *now);
        let pods = snapshot.pods.iter_mut().flatten();
        for pod in pods.filter(|pod| pod.is_terminating()) {
            *pod = Pod {
                uid: format!("after {}", pod.uid),
                created: *now,
                started: Some(*now),
                ready: true,
                spec: pod.spec.clone(),
                ..Pod::default()
            };
        }
        Ok(())
    }
}
