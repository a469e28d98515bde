//! The keeper's findings.
