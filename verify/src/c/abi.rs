//! Matches two lists of arguments or of results by where the calling convention puts them.
//!
//! The C of a call need not have the IR's list. It may be in another order, and have more or wider values.

use minidec::ir::{Call, CallEvent, CallTarget, Class, Function, Slot, Stop, Width};
use minidec::x86::{Convention, Place};
use rustc_hash::FxHashMap;

use super::Linkage;

pub fn param_slots(function: &Function) -> Vec<Slot> {
    function
        .params
        .iter()
        .map(|param| Slot { width: function.exprs.var_width(param.var), class: param.class })
        .collect()
}

/// The arguments and the results of a call in a function.
pub fn call_slots(function: &Function, call: &Call) -> (Vec<Slot>, Vec<Slot>) {
    let exprs = &function.exprs;
    (
        call.args.iter().map(|&(arg, class)| Slot { width: exprs.width(arg), class }).collect(),
        call.results.iter().map(|&(var, class)| Slot { width: exprs.var_width(var), class }).collect(),
    )
}

/// The place of each argument, and how many up to it take more room than their place and so displace it. Only a vector
/// register holds 16 bytes.
fn places(convention: &Convention, slots: &[Slot]) -> Vec<(Place, usize)> {
    let (mut integers, mut stacked) = (0, 0);
    let displaced = |(place, slot): (Place, &Slot)| {
        let (is_stacked, is_integer) = (matches!(place, Place::Stack(_)), slot.class == Class::Int);
        integers += usize::from(slot.width == Width::W128 && is_integer);
        stacked += usize::from(slot.width == Width::W128 && (is_stacked || is_integer));
        (place, if is_stacked { stacked } else { integers * usize::from(is_integer) })
    };
    convention.argument_places(slots.iter().map(|slot| slot.class)).zip(slots).map(displaced).collect()
}

/// For each wanted argument, the given one in its place.
pub fn arguments(convention: &Convention, given: &[Slot], wanted: &[Slot]) -> Vec<Option<usize>> {
    let given: FxHashMap<_, _> = places(convention, given).into_iter().zip(0..).collect();
    places(convention, wanted).iter().map(|place| given.get(place).copied()).collect()
}

/// The last place that the arguments take on the stack.
pub fn stack_end(convention: &Convention, slots: &[Slot]) -> Option<(Place, usize)> {
    // Microsoft's convention has room on the stack for those in registers too.
    if convention.home_space() > 0 {
        return Some((Place::Stack(slots.len() as u32), 0));
    }
    places(convention, slots).into_iter().rfind(|place| matches!(place.0, Place::Stack(_)))
}

/// For each wanted result, the given one in its register.
pub fn results(given: &[Slot], wanted: &[Slot]) -> Vec<Option<usize>> {
    let register = |slots: &[Slot], at: usize| {
        let before = slots[..at].iter().filter(|other| other.class == slots[at].class);
        (
            slots[at].class,
            before.map(|it| 1 + usize::from(it.class == Class::Int && it.width > Width::W64)).sum::<usize>(),
        )
    };
    (0..wanted.len()).map(|at| (0..given.len()).find(|&own| register(given, own) == register(wanted, at))).collect()
}

/// Whether both lists leave as many results on the x87's stack, each of which has to be popped.
pub fn balances_x87(a: &[Slot], b: &[Slot]) -> bool {
    let count = |slots: &[Slot]| slots.iter().filter(|slot| slot.class == Class::Extended).count();
    count(a) == count(b)
}

/// What stands in bits that a call does not set.
const JUNK: u128 = 0xa5a5_a5a5_a5a5_a5a5_a5a5_a5a5_a5a5_a5a5;

/// A call of the IR or of the machine code, in whose place the C makes one.
pub struct Expected<'a> {
    pub args: &'a [Slot],
    pub results: &'a [Slot],
    /// The value of each argument, for the bits that the callee is known to ignore.
    pub values: &'a dyn Fn(usize) -> u128,
}

/// Has `run` make a call of the C with the expected lists, and hands its results back.
pub fn reissue(
    linkage: &Linkage,
    event: &CallEvent,
    expected: Expected,
    results: &mut [u128],
    run: impl FnOnce(&[u128], &mut [u128]) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let (given, taken) = call_slots(event.caller, event.call);
    let target = if let CallTarget::Address(address) = event.target { Some(address) } else { None };
    let sources = match target {
        Some(_) => arguments(linkage.convention, &given, expected.args),
        None => (0..expected.args.len()).map(|at| (at < given.len()).then_some(at)).collect(),
    };
    let argument = |(at, source): (usize, Option<usize>)| {
        let (value, set) = source.map_or((0, 0), |own| (event.args[own], given[own].width.mask()));
        let wanted = expected.args[at].width.mask();
        let read =
            target.filter(|_| wanted & !set != 0).map_or(wanted, |target| linkage.bits_read(target, expected.args, at));
        (value | JUNK & !set & read | (expected.values)(at) & !set & !read) & wanted
    };
    let args: Vec<_> = sources.into_iter().enumerate().map(argument).collect();
    let mut answers = vec![0; expected.results.len()];
    run(&args, &mut answers)?;
    for (result, source) in results.iter_mut().zip(self::results(expected.results, &taken)) {
        let (value, set) = source.map_or((0, 0), |at| (answers[at], expected.results[at].width.mask()));
        *result = value & set | JUNK & !set;
    }
    Ok(())
}
