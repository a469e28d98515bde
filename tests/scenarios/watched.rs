//! One cluster, judged by `status` and by `run` with its alerts.

use harness::joinkeeper::{Operator, Status};
use harness::world::World;

use crate::monitoring::assert_alerts_for;

const ERRORS: [&str; 6] = [
    "JoinsStuck",
    "KarpenterTooOld",
    "LaunchFailed",
    "NodePoolAtLimit",
    "NodePoolBlocked",
    "NodesNotReady",
];

/// A Karpenter that holds a working token, and its operator.
pub struct Watched {
    pub operator: Operator,
    pub token: String,
    pub world: World,
}

impl Watched {
    pub fn new(world: World) -> Self {
        let (operator, token) = world.protected(&["--recheck-interval", "1s"]);
        Self {
            operator,
            token,
            world,
        }
    }

    /// Exactly these reasons, in alphabetical order. None of them may cause a rotation or a restart.
    #[track_caller]
    pub fn shows(&self, reasons: &[&str]) -> Status {
        let has_error = reasons.iter().any(|reason| ERRORS.contains(reason));
        let status = self.world.status().is(i32::from(has_error), reasons);
        self.operator.await_findings(reasons);
        if has_error {
            assert_alerts_for(&self.operator, reasons);
        }
        assert_eq!(self.world.restarts(), 0);
        assert_eq!(self.world.published().as_ref(), Some(&self.token));
        status
    }
}
