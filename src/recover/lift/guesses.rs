//! Puts a function's guesses into words.

use std::sync::Arc;

use super::environment::hides_comparison;
use crate::binary::{Binding, SectionKind, Symbol};
use crate::ir::{BinaryOp, Class, StackSlot, Width};
use crate::prototypes::is_arithmetic_routine;
use crate::recover::body::Body;
use crate::recover::code::{Code, Flow, Inst};
use crate::recover::image::{EnvironmentUse, Image};
use crate::recover::signatures::{Guess, Summary};
use crate::recover::slice::{Operand, Origin, Slicer};
use crate::recover::stack::{Allocation, Role, is_dynamic, is_realigned};
use crate::x86::meaning::{Control, Op, Write};
use crate::x86::{Convention, Idiom, RegSet, RegUnits};

/// So many callees are named in one guess.
const MAX_NAMED: usize = 3;
/// The fewest stack slots of an argument that is aligned to more than 16 bytes.
const OVERALIGNED_SLOTS: u32 = 4;
const SIGFPE: u64 = 8;
const SIGSEGV: u64 = 11;

fn names(registers: RegSet) -> String {
    registers.iter().map(|reg| reg.name(reg.width())).collect::<Vec<_>>().join(" or ")
}

/// The first few of the callees that a guess is about, and whether there are others.
fn listed(callees: impl Iterator<Item = String>) -> Option<String> {
    let mut named = Vec::new();
    for callee in callees {
        named.extend(Some(callee).filter(|name| named.len() <= MAX_NAMED && !named.contains(name)));
    }
    if let Some(last) = named.get_mut(MAX_NAMED) {
        *last = "others".into();
    }
    (!named.is_empty()).then(|| named.join(", "))
}

/// The registers that carry no result, and in which a function that fills all that do computes something just to return.
fn further_results(image: &Image, code: &Code, summary: &Summary) -> RegSet {
    let (convention, mut found) = (image.convention, RegSet::NONE);
    let results = convention.result_set & RegSet::GENERAL;
    if convention.positional || !(results - summary.signature.result_units().registers()).is_empty() {
        return found;
    }
    for block in code.block_ids().filter(|&block| code.last_of(block).flow == Flow::Return) {
        let (mut unused, mut are_flags_read) = ((convention.argument_set & RegSet::GENERAL) - results, false);
        for inst in code.insts_of(block).iter().rev().take_while(|inst| !inst.flow.is_call()) {
            let (meaning, effects) = (inst.meaning(), inst.effects());
            let is_computed = |write: &&Write| !matches!(meaning[write.value], Op::Load(_) | Op::ZERO | Op::Undefined);
            let computed: RegSet = meaning.writes.iter().filter(is_computed).map(|write| write.reg).collect();
            if !(effects.has_by_products || are_flags_read || inst.idiom != Idiom::None) {
                found |= computed & unused;
            }
            are_flags_read |= effects.use_def.uses.meets(RegUnits::FLAGS);
            unused -= effects.read | effects.written;
        }
    }
    found
}

/// Whether a function gives a handler to a signal that a load or a division raises.
fn handles_faults(image: &Image, code: &Code) -> bool {
    let is_setter = |name: &str| matches!(name.trim_start_matches('_'), "signal" | "sysv_signal" | "sigaction");
    code.calls().any(|(at, call)| {
        let Flow::Call { target: Some(target), .. } = call.flow else { return false };
        let argument = |index: usize, width| {
            Slicer::new(image, code).constant_in(image.convention.int_arguments[index], width, at)
        };
        let bus_error = if image.binary.is_linux() { 7 } else { 10 };
        // Zero and one are the default action, and ignoring.
        image.is_import(target)
            && image.given_name(target).is_some_and(is_setter)
            && argument(0, Width::W32).is_some_and(|signal| [SIGFPE, SIGSEGV, bus_error].contains(&signal))
            && !matches!(argument(1, Width::W64), Some(0 | 1))
    })
}

/// Whether a function is the routine that other files call for a division of 128 bits, and itself divides so many.
fn may_call_itself(image: &Image, code: &Code) -> bool {
    let is_routine = |symbol: &Symbol| symbol.binding != Binding::Local && is_arithmetic_routine(&symbol.name);
    let divides = |inst: &Inst| {
        inst.meaning().ops().any(|(_, op)| matches!(op, Op::Binary(BinaryOp::WideDivU | BinaryOp::WideDivS, ..)))
    };
    image.binary.symbols_at(code.insts[0].address()).iter().any(is_routine) && code.insts.iter().any(divides)
}

/// Whether an allocation is rounded to keep more than the convention's alignment, and does not align its address.
fn counts_on_aligned_stack(image: &Image, Body { code, stack, .. }: &Body) -> bool {
    stack.roles.iter().any(|&(at, role)| {
        let Role::Allocates(Allocation { size, align: ..=4, .. }) = role else { return false };
        let slicer = Slicer::new(image, code);
        let (Origin::Computed(source), _) = slicer.origin(Operand { at, value: size }) else { return false };
        let Op::Binary(BinaryOp::And, _, mask) = slicer.op(source) else { return false };
        code.insts[source.at].constant(mask).is_some_and(|mask| mask.trailing_zeros() > StackSlot::STACK_ALIGN.ilog2())
    })
}

/// Whether a `float` may be returned as it was loaded from a variable. The load zeroes the next lane, so that the same
/// code returns the pair `{*p, 0}`.
fn returns_loaded_float(image: &Image, Body { code, stack, .. }: &Body) -> bool {
    let result = image.convention.first_result(Class::Float);
    code.last_writes(result).into_iter().any(|at| {
        let (inst, meaning) = (&code.insts[at], code.insts[at].meaning());
        let is_constant = |address| image.binary.section_at(address).is_some_and(|it| it.kind == SectionKind::Constant);
        let is_variable = |value| stack.addresses(at).is_empty() && !inst.loaded_from(value).is_some_and(is_constant);
        let loaded =
            meaning.write_to(result).filter(|write| write.clears && matches!(meaning[write.value], Op::Load(_)));
        loaded.is_some_and(|write| is_variable(write.value))
    })
}

/// Whether a call to unknown code looks like one in Microsoft's convention, where the file has another: it sets no first
/// argument, and leaves the callee a home space that the C would not.
fn leaves_home_space(image: &Image, Body { code, stack, frame }: &Body, at: usize) -> bool {
    let Flow::Call { target, tail: false, .. } = code.insts[at].flow else { return false };
    let (convention, sp) = (image.convention, stack.sp(at));
    let has_room = !is_dynamic(sp) && !is_realigned(sp) && sp + Convention::MICROSOFT.home_space as i32 <= frame.floor;
    let before = code.insts[code.range_of(code.insts[at].block).start..at].iter().rev();
    let mut written = before.take_while(|inst| !inst.flow.is_call()).map(|inst| inst.effects().written);
    has_room
        && !convention.positional
        && target.is_none_or(|target| image.extent_index(target).is_none() && image.description(target).is_none())
        && !written.any(|registers| registers.has(convention.int_arguments[0]))
}

/// The calls that reach a function of the file through a register, with another call after them. gcc knows which
/// registers such a callee spares, and may leave the next call's arguments there.
fn calls_through_registers(image: &Image, Body { code, frame, .. }: &Body) -> Vec<u64> {
    let (mut slicer, last) = (None, code.calls().map(|(at, _)| at).last());
    let target = |(at, call): (usize, &Inst)| {
        let (Flow::Call { target: None, tail: false, .. }, Control::Call(value)) = (call.flow, call.meaning().control)
        else {
            return None;
        };
        call.meaning().register(value).filter(|_| Some(at) != last && !frame.is_unoptimized)?;
        let target = slicer.get_or_insert_with(|| Slicer::new(image, code)).constant(Operand { at, value })?;
        image.extent_index(target).map(|_| target)
    };
    code.calls().filter_map(target).collect()
}

/// One line for each kind of guess, which names the declaration that would settle it.
pub(super) fn describe(image: &Image, body: &Body, summary: &Summary) -> Vec<Arc<str>> {
    let Body { code, stack, frame } = body;
    let own = || image.name(code.insts[0].address());
    let callee = |at: usize| match code.insts[at].flow {
        Flow::Call { target: Some(target), .. } => image.name(target).into_owned(),
        _ => format!("the call at {:#x}", code.insts[at].address()),
    };
    let (mut lines, mut callees, mut unpassed, mut tail) = (Vec::new(), Vec::new(), RegSet::NONE, None);
    let (mut keepers, mut kept) = (Vec::new(), RegSet::NONE);
    let (mut leavers, mut left) = (Vec::new(), RegSet::NONE);
    let mut unreturned = RegSet::NONE;
    for &guess in &summary.guesses {
        match guess {
            Guess::Results(registers) => unreturned |= registers,
            Guess::Arguments(at, registers) => {
                callees.push(at);
                unpassed |= registers;
            }
            Guess::Padding => {
                lines.push(format!("only padding follows a long double argument; declare {} to settle it", own()))
            }
            Guess::Clobbers(at, registers) => {
                keepers.push(at);
                kept |= registers;
            }
            Guess::Leftovers(at, registers) => {
                leavers.push(at);
                left |= registers;
            }
            Guess::Parameters(registers) => {
                lines.push(format!("no parameter is in {}; declare {} to settle it", names(registers), own()))
            }
            Guess::VectorParameter => {
                lines.push("its C is not compiled for Windows, where no register passes a vector".into())
            }
            Guess::StartingMode => lines.push(format!(
                "the floating-point mode that {} sets at start-up changes no arithmetic that a compiler can fold",
                own()
            )),
            Guess::TailDepth => {
                lines.push("its tail calls do not recur deeply, or the compiler makes them jumps".into())
            }
            Guess::StackArguments(at) => tail = tail.or(Some(at)),
        }
    }
    let float = image.convention.first_result(Class::Float);
    let has_lone_float = summary.signature.results.contains(&(float, Width::W32)) && !image.convention.positional;
    if summary.has_unseen_readers && has_lone_float && !frame.is_unoptimized && returns_loaded_float(image, body) {
        unreturned |= RegSet::of(float);
    }
    if !unreturned.is_empty() {
        lines.insert(0, format!("no more of a result is in {}; declare {} to settle it", names(unreturned), own()));
    }
    let further = further_results(image, code, summary);
    lines.extend(
        (!further.is_empty())
            .then(|| format!("no more of a result is in {}, as in another convention", names(further))),
    );
    if let Some(callees) = listed(callees.into_iter().map(callee)) {
        let registers = names(unpassed);
        lines.push(format!(
            "no more is passed in {registers} to {callees}; declare {} and its callees to settle it",
            own()
        ));
    }
    let keepers = listed(keepers.into_iter().map(callee));
    lines.extend(keepers.map(|callees| format!("nothing counts on {callees} to keep {}", names(kept))));
    let hidden = listed(calls_through_registers(image, body).into_iter().map(|it| image.name(it).into_owned()));
    lines.extend(hidden.map(|callees| format!("no argument waits in a register across a computed call to {callees}")));
    let leavers = listed(leavers.into_iter().map(callee));
    lines.extend(leavers.map(|callees| format!("nothing reads what is left in {} by {callees}", names(left))));
    lines.extend(
        tail.map(|at| format!("nothing on the stack is passed on to {}; declare {} to settle it", callee(at), own())),
    );
    let is_cut_short = |(_, call): &(usize, &Inst)| {
        matches!(call.flow, Flow::Call { target: Some(target), returns: false, .. } if image.seems_final(target))
            && !image.is_past_end(call.end(), &image.range_around(call.address()))
    };
    let mut imports: Vec<_> = code.calls().filter(is_cut_short).map(|(at, _)| callee(at)).collect();
    imports.sort_unstable();
    imports.dedup();
    lines.extend(imports.iter().map(|name| format!("{name} does not return; declare it to settle it")));
    // C has no way to align the stack for one call, and a frame may as well be aligned for its locals.
    let is_aligned = |&(at, _): &(usize, &Inst)| {
        is_realigned(stack.sp(at)) && frame.passed.get(&at).is_some_and(|&slots| slots >= OVERALIGNED_SLOTS)
    };
    let aligned = listed(code.calls().filter(is_aligned).map(|(at, _)| callee(at)));
    lines.extend(aligned.map(|callees| format!("no stack argument is aligned to more than 16 bytes for {callees}")));
    let allocations = "nothing that is allocated on the stack needs more than 16 bytes of alignment";
    lines.extend(counts_on_aligned_stack(image, body).then(|| allocations.into()));
    // That convention starts with the register of the result, which unoptimized code only seems to spill.
    let others =
        code.calls().filter_map(|(_, call)| if let Flow::Call { target, .. } = call.flow { target } else { None });
    let symbols = others.chain([code.insts[0].address()]).filter_map(|address| image.binary.symbol_at(address));
    let regcalls = listed(symbols.filter(|it| it.name.starts_with("__regcall")).map(|it| it.name.to_string()));
    lines.extend(regcalls.map(|names| format!("{names} follows the usual convention, whatever its name")));
    let homed = listed(code.calls().filter(|&(at, _)| leaves_home_space(image, body, at)).map(|(at, _)| callee(at)));
    lines.extend(homed.map(|callees| format!("{callees} does not use the stack that is left free, as under ms_abi")));
    let faults = "no handler of a fault counts on where a load or a division happens, or on one whose result is unused";
    lines.extend(handles_faults(image, code).then(|| faults.into()));
    let compares = |inst: &Inst| inst.meaning().ops().any(|(value, _)| hides_comparison(inst.meaning(), value));
    let may_flush = summary.environment.has(EnvironmentUse::DENORMALS) && code.insts.iter().any(compares);
    lines.extend(may_flush.then(|| "no denormal counts as zero in a minimum, a maximum or a mask".into()));
    lines.extend(may_call_itself(image, code).then(|| format!("the compiler does not call {} to divide in it", own())));
    let in_row = "its C is compiled for Windows, where all of its variable arguments lie in a row";
    lines.extend((frame.is_variadic && image.convention.positional).then(|| in_row.into()));
    let area = if frame.is_variadic { "stack arguments" } else { "locals" };
    lines.extend(frame.is_area_guessed.then(|| format!("an index near the return address leads to the {area}")));
    lines.into_iter().map(Arc::from).collect()
}
