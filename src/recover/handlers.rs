//! Finds where an exception goes that comes out of a call.

use std::ops::Range;

use super::image::Image;
use crate::binary::{Action, CallSite, Handlers};

/// The way from a call into its handler.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Landing {
    /// Without a pad the program ends, as it does in a `noexcept` function.
    pub pad: Option<u64>,
    pub actions: Vec<Action>,
    /// The bytes of arguments that are dropped from the stack.
    pub pushed: u64,
}

/// A stretch of code with an exception table of its own.
struct Stretch {
    code: Range<u64>,
    sites: Vec<CallSite>,
    pushed: Vec<(Range<u64>, u64)>,
    /// A table without a pad is there to say that what it leaves out must not throw. Another table also leaves out the
    /// calls that cannot.
    ends_program: bool,
}

/// The exception tables of one function and its fragments, read as its calls are met.
#[derive(Default)]
pub(super) struct Landings {
    stretches: Vec<Stretch>,
    /// Whether some table is in a form that is not read.
    pub has_unread: bool,
}

/// The entry whose range holds an address, among entries in order.
fn covering<T>(entries: &[T], address: u64, range: impl Fn(&T) -> &Range<u64>) -> Option<&T> {
    let before = &entries[..entries.partition_point(|entry| range(entry).start <= address)];
    before.last().filter(|entry| range(entry).contains(&address))
}

impl Landings {
    fn stretch(&mut self, image: &Image, address: u64) -> Option<&Stretch> {
        if let Some(known) = self.stretches.iter().position(|stretch| stretch.code.contains(&address)) {
            return Some(&self.stretches[known]);
        }
        let (code, handlers) = image.exceptions().handlers(&image.binary, address)?;
        let (sites, is_read) =
            if let Handlers::CallSites(sites) = handlers { (sites, true) } else { (Vec::new(), false) };
        let is_fragment = image.extent_around(address).is_some_and(|extent| extent.is_fragment);
        let ends_program = is_read && !is_fragment && sites.iter().all(|site| site.pad.is_none());
        let pushed = image.exceptions().pushed_arguments(&image.binary, address);
        self.has_unread |= !is_read;
        self.stretches.push(Stretch { code, sites, pushed, ends_program });
        self.stretches.last()
    }

    /// The call sites of the code around an address.
    pub fn sites(&mut self, image: &Image, address: u64) -> &[CallSite] {
        self.stretch(image, address).map_or(&[], |stretch| &stretch.sites)
    }

    /// The same, unless that code has been asked about.
    pub fn new_sites(&mut self, image: &Image, address: u64) -> &[CallSite] {
        if self.stretches.iter().any(|stretch| stretch.code.contains(&address)) {
            &[]
        } else {
            self.sites(image, address)
        }
    }

    /// The landing of the call that ends at an address. The unwinder looks up its last byte.
    pub fn of(&mut self, image: &Image, end: u64) -> Option<Landing> {
        let last = end.wrapping_sub(1);
        let stretch = self.stretch(image, last)?;
        let pushed = covering(&stretch.pushed, last, |(range, _)| range).map_or(0, |&(_, bytes)| bytes);
        match covering(&stretch.sites, last, |site| &site.calls) {
            Some(site) => Some(Landing { pad: Some(site.pad?), actions: site.actions.clone(), pushed }),
            None => stretch.ends_program.then(|| Landing { pad: None, actions: vec![Action::CATCH_ALL], pushed }),
        }
    }
}

/// What becomes of an exception that comes out of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unwinding {
    /// It leaves the function.
    Leaves,
    /// It may enter a handler.
    Lands {
        /// Where that starts. Without a pad the program ends.
        pad: Option<u64>,
        /// The address of each type that it catches, or `None` for any type.
        types: Vec<Option<u64>>,
        /// Whether every other exception enters too.
        cleans_up: bool,
        /// The bytes of arguments that are dropped from the stack.
        pushed: u64,
    },
    /// The table is in a form that is not read.
    Unread,
}

/// What the tables say of the call that ends at an address.
pub(crate) fn unwinding(image: &Image, end: u64) -> Unwinding {
    let mut landings = Landings::default();
    match landings.of(image, end) {
        _ if landings.has_unread => Unwinding::Unread,
        None => Unwinding::Leaves,
        Some(Landing { pad, actions, pushed }) => {
            let caught =
                |action: &Action| if let Action::Catch { type_info } = *action { Some(type_info) } else { None };
            let types: Vec<_> = actions.iter().filter_map(caught).collect();
            Unwinding::Lands { pad, cleans_up: types.len() < actions.len(), types, pushed }
        }
    }
}
