//! Finds `main`, and the start-up code around it that a C compiler links in again: `crt1.o`, `crti.o` and `crtbegin.o`.
//!
//! A function is told by where the file lists it and by all that it touches, so one of the program's own is never lost.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::binary::{Binary, Extent, SectionKind};
use crate::x86::{Footprint, StartCall, Stubs};

/// Older compilers test whether the table of clones is empty against its end plus seven.
const CLONE_TABLE_SLACK: u64 = 7;

#[derive(Default)]
pub(crate) struct Startup {
    pub main: Option<u64>,
    /// Whether the C library calls `main`, from outside the file.
    pub is_hosted: bool,
    /// The functions that the compiler supplies.
    pub functions: Vec<u64>,
    /// `__dso_handle`, which stands for the file when it registers a function for `exit`.
    pub handle: Option<u64>,
}

/// The entries of a list of constructors or destructors.
pub(crate) fn listed_functions(binary: &Binary, list: &Range<u64>) -> Vec<u64> {
    let entries = binary.bytes_at(list.start).as_chunks().0.iter().take(((list.end - list.start) / 8) as usize);
    entries.map(|&entry| u64::from_le_bytes(entry)).filter(|&entry| entry != 0 && entry != u64::MAX).collect()
}

/// The functions that run at start-up, in a file of any format.
pub(super) fn constructors(binary: &Binary) -> FxHashSet<u64> {
    if let Some(dynamic) = binary.dynamic() {
        let lists = [&dynamic.preinit_array, &dynamic.init_array];
        return lists.into_iter().flat_map(|list| listed_functions(binary, list)).chain(dynamic.init).collect();
    }
    let lists = binary.sections().iter().filter(|section| section.lists_constructors());
    lists.flat_map(|list| binary.relocations_in(list.range())).map(|entry| entry.target).collect()
}

fn is_import(binary: &Binary, address: u64, is_named: impl Fn(&str) -> bool) -> bool {
    binary.symbol_at(address).is_some_and(|symbol| symbol.imported && is_named(&symbol.name))
}

impl Startup {
    /// What the entry point shows.
    pub(super) fn new(binary: &Binary, stubs: &Stubs) -> Startup {
        let Some(entry) = binary.dynamic().and_then(|dynamic| dynamic.entry) else { return Startup::default() };
        let is_code = |address| binary.section_at(address).is_some_and(|section| section.holds_functions());
        let Some(call) = StartCall::at(binary, stubs, entry).filter(|call| is_code(call.main)) else {
            return Startup::default();
        };
        let is_hosted = is_import(binary, call.callee, |name| name == "__libc_start_main");
        // `crt1.o` has this function of one instruction too, for static programs.
        let unused = binary.symbols().iter().find(|symbol| symbol.name == "_dl_relocate_static_pie");
        let functions = call.helpers.into_iter().chain([entry]).chain(unused.map(|symbol| symbol.address));
        Startup { main: Some(call.main), is_hosted, functions: functions.filter(|_| is_hosted).collect(), handle: None }
    }

    /// Adds the compiler's own constructors and destructors.
    pub(super) fn add_constructors(&mut self, binary: &Binary, stubs: &Stubs, extents: &[Extent]) {
        let Some(dynamic) = binary.dynamic().filter(|dynamic| self.is_hosted || dynamic.entry.is_none()) else {
            return;
        };
        let footprint = |start: u64| {
            let extent = extents[extents.binary_search_by_key(&start, |extent| extent.start).ok()?];
            Footprint::of(binary, stubs, start..start + extent.size).filter(|_| dynamic.is_private(start))
        };
        // `_init` and `_fini` call the profiler, if there is one.
        let is_idle = |&start: &u64| {
            let is_profiler = |&address: &u64| is_import(binary, address, |name| name == "__gmon_start__");
            footprint(start)
                .is_some_and(|it| it.stores.is_empty() && it.addresses.iter().chain(&it.callees).all(is_profiler))
        };
        // `register_tm_clones` and its opposite find the table of transactional clones empty.
        let handles_clones = |&start: &u64| {
            let is_library = |&address: &u64| is_import(binary, address, |name| name.starts_with("_ITM_"));
            footprint(start).is_some_and(|it| match &it.addresses[..] {
                [first, second, rest @ ..] if it.stores.is_empty() && it.callees.is_empty() => {
                    let is_table = |address: &u64| address.abs_diff(*first) <= CLONE_TABLE_SLACK;
                    is_table(second) && rest.iter().all(|it| is_table(it) || is_library(it))
                }
                _ => false,
            })
        };
        self.functions.extend(dynamic.init.into_iter().chain(dynamic.fini).filter(is_idle));
        // `frame_dummy`.
        for start in listed_functions(binary, &dynamic.init_array) {
            if let Some(Footprint { addresses, callees, .. }) = footprint(start)
                && matches!(&callees[..], [only] if addresses.is_empty() && handles_clones(only))
            {
                self.functions.extend([start, callees[0]]);
            }
        }
        // `__do_global_dtors_aux` runs once, by a flag, and passes the handle to `__cxa_finalize`.
        for start in listed_functions(binary, &dynamic.fini_array) {
            let Some(Footprint { mut addresses, mut callees, stores }) = footprint(start) else { continue };
            let is_other = |&address: &u64| !is_import(binary, address, |name| name == "__cxa_finalize");
            callees.retain(is_other);
            addresses.retain(|address| is_other(address) && !stores.contains(address));
            if matches!((&callees[..], &stores[..], addresses.len()), ([only], [_], 0..=1) if handles_clones(only)) {
                self.functions.extend([start, callees[0]]);
                let is_data =
                    |&it: &u64| binary.section_at(it).is_some_and(|section| section.kind != SectionKind::Code);
                self.handle = addresses.pop().filter(is_data);
            }
        }
    }
}
