//! A structure-aware mutator, with a power schedule that favours short functions.
//!
//! A long function costs ten times as much to test, and most of what it reaches a short one reaches too.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;
use minidec::ir::Function;
use minidec_verify::{generate, oracle};

/// A longer function gets only one in [`LONG_ODDS`] of its turns. The last short one gets the others.
const SHORT_BYTES: usize = 120;
const LONG_ODDS: usize = 16;
/// One input in so many is generated afresh.
const FRESH_ODDS: usize = 128;
/// Many mutants have a loop without an end. One in so many of those is enough.
const ENDLESS_ODDS: usize = 8;
/// The longer a function is, the likelier it is pruned and not added to. At this length the two are even.
const EVEN_BYTES: usize = 100;
/// How many mutants are made in search of one that is new and fits.
const ATTEMPTS: usize = 8;

struct Parent {
    function: Function,
    text: Vec<u8>,
}

thread_local!(static LAST_SHORT: RefCell<Option<Rc<Parent>>> = const { RefCell::new(None) });

pub fn parse(data: &[u8]) -> Option<Function> {
    std::str::from_utf8(data).ok()?.parse().ok()
}

/// The text of a function to try, when libFuzzer has picked an input.
pub fn mutant(picked: &[u8], max_size: usize, seed: u64) -> Option<String> {
    let mut random = Rng::with_seed(seed);
    let parent = if random.usize(..FRESH_ODDS) == 0 { None } else { choose_parent(picked, &mut random) };
    let prunes = parent.as_ref().is_some_and(|it| random.usize(..it.text.len() + EVEN_BYTES) < it.text.len());
    let may_be_endless = random.usize(..ENDLESS_ODDS) == 0;
    let attempt = |_| {
        let bytes = generate::seeded_bytes(random.u64(..));
        let Some(parent) = &parent else { return Some(generate::function(&bytes).to_string()) };
        let mut function = parent.function.clone();
        (if prunes { generate::prune } else { generate::mutate })(&mut function, &bytes);
        (may_be_endless || !oracle::may_run_long(&function)).then(|| function.to_string())
    };
    let original = parent.as_ref().map_or(picked, |it| &it.text);
    (0..ATTEMPTS).filter_map(attempt).find(|text| text.len() <= max_size && text.as_bytes() != original)
}

fn choose_parent(picked: &[u8], random: &mut Rng) -> Option<Rc<Parent>> {
    let is_short = picked.len() <= SHORT_BYTES;
    LAST_SHORT.with_borrow_mut(|last| {
        if !is_short && last.is_some() && random.usize(..LONG_ODDS) != 0 {
            return last.clone();
        }
        let parent = Rc::new(Parent { function: parse(picked)?, text: picked.into() });
        if is_short {
            *last = Some(parent.clone());
        }
        Some(parent)
    })
}
