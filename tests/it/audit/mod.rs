//! The audit trail and the report.
