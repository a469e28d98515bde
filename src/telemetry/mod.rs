//! How the operator reports: log lines, Kubernetes Events, its `ConfigMap`s, metrics and probes.
//!
//! Each loop tells its reporter what happened. Nothing here feeds back into a decision.

mod diagnosis;
mod keeper;
mod metrics;
mod report;
mod server;
mod vitals;

pub use diagnosis::Told;
pub use keeper::KeeperReporter;
pub use report::Reporter;
pub use server::serve;
pub use vitals::Vitals;
