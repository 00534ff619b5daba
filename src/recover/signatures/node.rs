//! A node of the call graph, with all that the solver finds out about it.

use std::sync::Arc;

use super::graph::SummaryGraph;
use super::reaching::{Outputs, Reaching};
use super::results::{returnable, surely_read};
use crate::ir::Class;
use crate::recover::declarations::Declaration;
use crate::recover::image::EnvironmentUse;
use crate::x86::{Convention, ExtendedPairs, RegSet, RegUnits};

/// What is known of one function, in the set or outside it.
pub(super) struct Node<'a> {
    pub address: u64,
    pub graph: Option<&'a SummaryGraph>,
    /// A prototype that is taken on trust.
    pub declared: Option<Arc<Declaration>>,
    /// That one or else one from DWARF, which describes the source, so that the code may still show more.
    pub described: Option<Arc<Declaration>>,
    /// The same, if it lists the parameters.
    pub listed: Option<Arc<Declaration>>,
    /// The registers in which only the function's own instructions can show more than the listed parameter.
    pub narrow: RegUnits,
    /// The node that each site calls. Node 0 stands for every computed target.
    pub callees: Vec<usize>,
    pub callers: Vec<usize>,
    /// Whether every call to it is in sight.
    pub is_closed: bool,
    /// The same, where no pointer to it can have gone unnoticed either. Only then do its calls narrow its signature.
    pub is_sealed: bool,
    /// Whether the file takes its address.
    pub is_pointed_to: bool,
    /// For an unknown function, whether some call to it is followed by code that nothing else leads to.
    pub is_seen_to_return: bool,
    /// For an unknown function, whether some call counts on it to keep a register that the convention lets it change.
    pub keeps_registers: bool,
    /// Whether another definition, which may take and give other things, can take its place when it is linked.
    pub is_replaceable: bool,
    pub is_variadic: bool,
    /// Whether it is the program's `main`, whose signature is bounded by the language.
    pub is_main: bool,
    /// Whether it runs at start-up, so that all other code inherits the floating-point mode that it leaves.
    pub is_constructor: bool,
    /// Whether other files can call it by name.
    pub is_exported: bool,
    /// Whether its callers may all give it a float.
    pub is_given_float: bool,
    /// The registers that it reads although they carry no arguments.
    pub inputs: RegSet,
    pub clobbers: RegSet,
    pub stack_slots: u32,
    pub extended: ExtendedPairs,
    /// How many results it leaves on the x87's stack, and how many each call does if that stack is used.
    pub x87_results: u8,
    pub x87_results_of_calls: Vec<u8>,
    pub loses_x87_depth: bool,
    pub environment: EnvironmentUse,
    /// What the callees of it or of its callers do with the environment that it computes in.
    pub shared_environment: EnvironmentUse,
    /// The upper half of its result's register if that may hold something, and again if nothing else explains that.
    pub upper_result: (RegSet, RegSet),
    pub reads: RegUnits,
    /// What it reads for more than to pass it on to unknown code.
    pub own_reads: RegUnits,
    /// The registers that it reads before any spare argument counts.
    pub firm_reads: RegSet,
    pub results: RegUnits,
    /// What calls to it are seen to read of its results.
    pub read_results: RegUnits,
    /// How many stack slots every call to it writes, if there is one that is no tail call.
    pub written_slots: Option<u32>,
    pub outputs: Outputs,
    /// The registers that may hold more of its result for a caller out of sight, whatever those in sight read.
    pub unread_results: RegSet,
    /// The registers that hold no result of it, since they hold none of other functions of its type.
    pub refuted_results: RegSet,
    /// The most alignment that it may count on the stack to have.
    pub stack_align: u32,
    /// The argument registers that hold something at every call to it, and those that were written for every call.
    pub supplied: RegSet,
    pub written_for: RegSet,
    /// For an unknown function, the argument registers that some call to it writes.
    pub expected: RegSet,
    /// For each site: what is live after it, what the registers hold before it, and what it is passed if it is open.
    pub live_after: Vec<RegUnits>,
    /// What was live after each before spare arguments counted.
    pub certain_after: Vec<RegUnits>,
    pub before: Vec<Reaching>,
    pub passed: Vec<RegUnits>,
    /// For each block, what is live at its end for certain.
    pub live_out: Vec<RegUnits>,
}

impl Node<'_> {
    /// Whether what a call to it is passed has to be told from the call.
    pub fn is_open(&self) -> bool {
        self.is_variadic || (self.graph.is_none() && !self.has_trusted_parameters())
    }

    /// Whether it takes the address of its stack arguments and saves no register, so that `reads` has all that it takes in those.
    pub fn reads_no_optional_register(&self) -> bool {
        !self.is_replaceable && self.graph.is_some_and(|graph| graph.is_variadic && graph.saves_no_argument)
    }

    pub fn has_trusted_parameters(&self) -> bool {
        self.declared.as_ref().is_some_and(|declaration| declaration.lists_parameters())
    }

    /// Those of its inputs that become parameters, which they can where every call is printed with it.
    pub fn extra_parameters(&self, convention: &Convention) -> RegSet {
        if self.is_closed && !self.is_variadic { self.inputs & convention.caller_saved } else { RegSet::NONE }
    }

    /// As many of its results as C can return, those first that its callers are seen to read.
    pub fn returned(&self, convention: &Convention) -> RegUnits {
        // `main` gives an `int`, unless a call to it reads more.
        let unread =
            if self.is_main { convention.first_result(Class::Int).whole() - self.read_results } else { RegUnits::NONE };
        let results = self.results - unread;
        let read = results & self.read_results.registers().units();
        returnable(convention, [read & surely_read(self.read_results), read, self.outputs.certain & results, results])
    }

    /// No other result goes with a `long double`.
    pub fn return_on_x87(&mut self, count: u8) {
        (self.x87_results, self.results, self.outputs) = (count, RegUnits::NONE, Outputs::declared(RegUnits::NONE));
    }

    pub fn is_unknown(&self) -> bool {
        self.graph.is_none() && self.declared.is_none()
    }
}
