//! How the operator reports: log lines, Kubernetes Events, its `ConfigMap`s, metrics and probes.
//!
//! Each loop tells its reporter what happened. Nothing here feeds back into a decision.

mod diagnosis;
mod keeper;
mod metrics;
mod probes;
mod report;
mod server;

pub use diagnosis::DiagnosisReporter;
pub use keeper::KeeperReporter;
pub use metrics::Metrics;
pub use report::Reporter;
pub use server::serve;
