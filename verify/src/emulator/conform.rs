//! Replays what the reader has made of C, whose calls need not have the lists of the machine code's.

use minidec::ir::{Call, CallEvent, CallTarget, Class, Environment, Intrinsic, Slot, Stop, VarId, Width};

use super::record::{Discard, Event};
use super::replay::{Failure, Replay};
use crate::c::abi::{self, Expected};
use crate::c::{Guard, Linkage};

pub(super) struct Conforming<'s, 'r, 'a> {
    pub replay: &'s mut Replay<'r, 'a>,
    pub linkage: &'s Linkage<'s>,
}

impl Environment for Conforming<'_, '_, '_> {
    fn load(&mut self, address: u64, width: Width) -> Result<u128, Stop> {
        self.replay.load(address, width)
    }

    fn store(&mut self, address: u64, width: Width, value: u128) -> Result<(), Stop> {
        self.replay.store(address, width, value)
    }

    fn call(&mut self, event: &CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop> {
        let is_call = matches!(event.target, CallTarget::Address(_) | CallTarget::Intrinsic(Intrinsic::SystemCall));
        let (signature, values) = match self.replay.coming() {
            _ if event.target == CallTarget::Opaque(Guard::ASSUMED) => {
                return Err(self.replay.fail(Failure::Discarded(Discard::Assumption)));
            }
            _ if event.target == CallTarget::Opaque(Guard::RETURNED) && self.replay.has_stood_in_for_own() => {
                return Err(self.replay.fail(Failure::Discarded(Discard::Assumption)));
            }
            Some(Event::Enters { signature, .. }) if is_call => (signature, &[][..]),
            Some(Event::Leaves(outside)) if is_call => (&outside.signature, &outside.args[..]),
            _ => return self.replay.call(event, results),
        };
        let args: Vec<_> =
            signature.params.iter().map(|&(place, width)| Slot { width, class: place.class(width) }).collect();
        let wanted: Vec<_> = signature.results.iter().map(|&(reg, width)| Slot { width, class: reg.class() }).collect();
        let expected =
            Expected { args: &args, results: &wanted, values: &|at| values.get(at).copied().flatten().unwrap_or(0) };
        // Replay only counts a call's results.
        let call = Call { results: wanted.iter().map(|_| (VarId::new(0), Class::Int)).collect(), ..event.call.clone() };
        abi::reissue(self.linkage, event, expected, results, |args, results| {
            self.replay.call(&CallEvent { args, call: &call, ..*event }, results)
        })
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.replay.spend(steps)
    }
}
