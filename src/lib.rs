//! Decompiler passes that show their work is right.

pub mod binary;
pub mod prototypes;
