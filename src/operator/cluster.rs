//! What a pass needs of a cluster.
//!
//! There are three: the real one, the forecast that a dry run writes to, and the model in the simulation.
//! So all three run the same pass.

use crate::k8s::Client;
use crate::model::time::Time;
use crate::model::{
    ApiResult, Background, Host, Pod, ProofAnswer, Settings, Snapshot, Stop, Target, Token, Write,
};

pub trait Cluster {
    fn now(&self) -> Time;
    /// Whatever the tasks beside the loop have gathered so far.
    fn background(&self) -> Background;
    fn new_token(&self) -> Token;
    async fn observe(&self, settings: &Settings) -> Snapshot;
    async fn host(&self, name: &str) -> ApiResult<Option<Host>>;
    async fn leader(&self, settings: &Settings) -> Option<String>;
    async fn prove(&self, token: &Token) -> ProofAnswer;
    async fn try_stop(&self, settings: &Settings, pod: &Pod, how: Stop) -> ApiResult<()>;
    /// `target` is the Secret as the plan saw it, and `minted` the token for a `Write::Mint`.
    async fn write(
        &self,
        settings: &Settings,
        target: Option<&Target>,
        write: &Write,
        minted: &Token,
    ) -> ApiResult<()>;
}

/// The real cluster.
pub struct Live {
    pub client: Client,
    /// Gives what the tasks beside the loop have found.
    background: Box<dyn Fn() -> Background>,
}

impl Live {
    pub fn new(client: Client, background: impl Fn() -> Background + 'static) -> Self {
        Self {
            client,
            background: Box::new(background),
        }
    }
}

impl Cluster for Live {
    fn now(&self) -> Time {
        self.client.now()
    }

    fn background(&self) -> Background {
        (self.background)()
    }

    fn new_token(&self) -> Token {
        Token::mint(&mut rand::rng())
    }

    async fn observe(&self, settings: &Settings) -> Snapshot {
        self.client.observe(settings).await
    }

    async fn host(&self, name: &str) -> ApiResult<Option<Host>> {
        self.client.host(name).await
    }

    async fn leader(&self, settings: &Settings) -> Option<String> {
        self.client.leader(settings).await
    }

    async fn prove(&self, token: &Token) -> ProofAnswer {
        self.client.prove(token).await
    }

    async fn try_stop(&self, settings: &Settings, pod: &Pod, how: Stop) -> ApiResult<()> {
        self.client.try_stop(settings, pod, how).await
    }

    async fn write(
        &self,
        settings: &Settings,
        target: Option<&Target>,
        write: &Write,
        minted: &Token,
    ) -> ApiResult<()> {
        self.client.write(settings, target, write, minted).await
    }
}
