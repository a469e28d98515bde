//! The keeper: does Karpenter hold a working token, and what is the next write?
//!
//! An [`Assessment`] works out once what a snapshot means, and [`plan`] says from that what to do. [`findings`] says
//! what needs a person, and [`report`] is all that the diagnosis is told. All are pure functions, with no clock but
//! the `now` that is passed in.

pub mod assess;
pub mod audit;
pub mod description;
pub mod findings;
pub mod memory;
pub mod plan;
pub mod postmortem;
pub mod progress;
pub mod report;
pub mod revoked;

pub use assess::facts::Assessment;
pub use assess::pod::AssessedPod;
pub use assess::verdict::{Cause, Verdict};
pub use findings::Facts;
pub use memory::Memory;
pub use plan::Plan;
