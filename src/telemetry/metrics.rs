//! The Prometheus metrics, in the crate's default registry. Each is declared where its value is known.
//!
//! Their names and labels are a public interface, which `docs/monitoring.md` lists. Every label comes from a small fixed
//! set, or is the name of a `NodePool` or a namespace.

use std::alloc::System;
use std::sync::Arc;

use cap::Cap;
use prometheus::{IntCounterVec, IntGaugeVec, Opts, TextEncoder};
use strum::VariantArray;

use super::vitals::Vitals;
use crate::model::Reason;
use crate::model::time::Time;

const ARE_CONSTANTS: &str = "a metric's name and labels are constants";

/// The system's allocator, with a count and no limit. Resident memory follows the peak, and so cannot show a small leak.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    let counter = IntCounterVec::new(Opts::new(name, help), labels).expect(ARE_CONSTANTS);
    let _ = prometheus::register(Box::new(counter.clone()));
    counter
}

/// It is absent until something is recorded. The server shares the loops' thread, so it never sees one half filled.
pub struct Gauge(IntGaugeVec);

impl Gauge {
    /// Takes the place of the last one of this name, so that no stale series stays.
    pub fn new(name: &str, help: &str, labels: &[&str]) -> Self {
        let gauge = IntGaugeVec::new(Opts::new(name, help), labels).expect(ARE_CONSTANTS);
        let _ = prometheus::unregister(Box::new(gauge.clone()));
        let _ = prometheus::register(Box::new(gauge.clone()));
        Self(gauge)
    }

    /// Values with the same labels add up.
    pub fn record(&self, labels: &[&str], value: impl TryInto<i64>) {
        let value = value.try_into().unwrap_or(i64::MAX);
        self.0.with_label_values(labels).add(value);
    }
}

/// A gauge with no labels, which is absent while there is no time.
pub fn record_time(name: &str, help: &str, time: Option<Time>) {
    let gauge = Gauge::new(name, help, &[]);
    if let Some(time) = time {
        gauge.record(&[], time.timestamp());
    }
}

/// What the loops have recorded, and what is known of the process as a whole.
pub fn text(halves: &[Arc<Vitals>]) -> String {
    Gauge::new("joinkeeper_build_info", "Always 1.", &["version"])
        .record(&[env!("CARGO_PKG_VERSION")], 1);
    Gauge::new(
        "joinkeeper_heap_bytes",
        "Bytes that are allocated and not yet freed.",
        &[],
    )
    .record(&[], HEAP.allocated());
    // Where both halves run, it is the keeper's.
    record_time(
        "joinkeeper_last_success_timestamp_seconds",
        "The last reconcile that read everything it needs.",
        halves.first().map(|it| *it.last_success.borrow()),
    );
    let finding = Gauge::new(
        "joinkeeper_finding",
        "1 while the finding holds, else 0.",
        &["reason", "severity"],
    );
    for &reason in Reason::VARIANTS {
        if halves.iter().any(|it| reason.comes_from(it.part)) {
            let holds = halves.iter().any(|it| it.has_found(reason));
            finding.record(&[reason.into(), reason.severity().into()], holds);
        }
    }
    let text = TextEncoder::new().encode_to_string(&prometheus::gather());
    text.unwrap_or_default()
}
