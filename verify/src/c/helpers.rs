//! Holds the body of a helper against the operation that the hints say it stands for, once for each file.

use std::sync::OnceLock;

use minidec::c::Primitive;
use minidec::ir::Intrinsic;

use super::{File, Linkage, Unread};
use crate::oracle;

/// What is found of a body, and the operation that it was held against.
pub(super) type Memo<T> = OnceLock<(Primitive, T)>;

/// The hints of another function may name another operation, for which the memo does not speak.
fn recall<T: Clone>(memo: &Memo<T>, primitive: Primitive, find: impl Fn() -> T) -> T {
    let (first, found) = memo.get_or_init(|| (primitive, find()));
    if *first == primitive { found.clone() } else { find() }
}

impl File {
    /// Whether samples show a difference. A body that runs an instruction by its name, or looks into a `va_list`, has to be
    /// trusted.
    pub(super) fn is_helper_wrong(&self, name: &str, primitive: Primitive) -> Result<bool, Unread> {
        let body = self.body(name)?;
        recall(&body.is_wrong, primitive, || match self.read_helper(name, primitive) {
            Ok((body, stands_for)) => {
                Ok(oracle::compare_reading(&stands_for, &body, &Linkage::new(None), &[]).is_err())
            }
            Err(_) if body.names_instruction() || primitive == Primitive::Intrinsic(Intrinsic::VariadicArea) => {
                Ok(false)
            }
            Err(unread) => Err(unread),
        })
    }

    /// Whether the two are proved to be equal. `Err` is a difference on the values at which the proof fails.
    #[cfg(feature = "prover")]
    pub(super) fn prove_helper(&self, name: &str, primitive: Primitive) -> Result<bool, oracle::Difference> {
        let prove = || {
            let Ok((body, stands_for)) = self.read_helper(name, primitive) else { return Ok(false) };
            let linkage = Linkage::new(None);
            match super::proof::simulate(&stands_for, &body, &linkage) {
                Ok(_) => Ok(body.doubts.is_empty()),
                Err(gap) => oracle::compare_reading(&stands_for, &body, &linkage, &gap.suspects).map(|_| false),
            }
        };
        self.body(name).map_or(Ok(false), |body| recall(&body.is_proved, primitive, prove))
    }
}
