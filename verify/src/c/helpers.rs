//! Holds the body of a helper against the operation that the hints say it stands for, once for each file.

use minidec::c::Hints;

use super::{File, Linkage};
use crate::oracle::{self, Difference};

impl File {
    /// How the two compare on samples. `None` if the body cannot be read, as when it holds inline assembly.
    pub(super) fn test_helper(&self, name: &str, hints: &Hints) -> Option<&Result<usize, Difference>> {
        let test = || {
            let (body, stands_for) = self.read_helper(name, hints).ok()?;
            Some(oracle::compare_reading(&stands_for, &body, &Linkage::new(None), &[]))
        };
        self.globals.get(name)?.body.as_ref()?.tested.get_or_init(test).as_ref()
    }

    #[cfg(feature = "prover")]
    pub(super) fn is_helper_proved(&self, name: &str, hints: &Hints) -> bool {
        let prove = || {
            self.read_helper(name, hints).is_ok_and(|(body, stands_for)| {
                body.doubts.is_empty() && super::proof::simulate(&stands_for, &body, &Linkage::new(None), &[]).is_ok()
            })
        };
        self.globals
            .get(name)
            .and_then(|global| global.body.as_ref())
            .is_some_and(|body| *body.is_proved.get_or_init(prove))
    }
}
