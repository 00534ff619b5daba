//! Decompiler passes that show their work is right.

pub mod analysis;
pub mod binary;
pub mod ir;
pub mod passes;
pub mod prototypes;
