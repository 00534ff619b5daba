//! Follows a run of the machine code from block to block: its calls and returns, and the stand-in's part in them.

use std::ops::Range;
use std::sync::Arc;

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use minidec::Unit;
use minidec::binary::Format;
use minidec::ir::{Class, Width};
use minidec::recover::{CallSite, Signature};
use minidec::x86::{Place, Reg, Thunk};
use rustc_hash::FxHashMap;
use unicorn_engine::RegisterX86::{RAX, RDI, RIP, RSP};

use super::omissions::Leftovers;
use super::registers::{Engine, Registers};
use super::state::State;
use crate::emulator::input::Input;
use crate::emulator::library::{Compiled, Library};
use crate::emulator::memory::{AccessError, ENTRY_SP, Memory, STACK};
use crate::emulator::random::{HEAP, Random, mix};
use crate::emulator::record::{Discard, Ending, Event, Junk, OutsideCall, Record};

/// Where the function under test returns to.
const CALLER: u64 = 0x7ffd_dead_0000;
/// The deepest nest of calls. It bounds the interpreter's recursion too.
const MAX_DEPTH: usize = 48;
/// A call to the stand-in costs as much as so many blocks.
const STAND_IN_FUEL: usize = 20;

/// Why the emulator exits to the host.
pub(super) enum Exit {
    /// Control has come to an address at which nothing is run.
    Outside(u64),
    /// The block at this address needs hooks before it runs.
    Unhooked(u64),
    Restart,
    End(Result<Ending, Discard>),
}

impl From<Discard> for Exit {
    fn from(reason: Discard) -> Exit {
        Exit::End(Err(reason))
    }
}

impl From<AccessError> for Exit {
    fn from(_: AccessError) -> Exit {
        Discard::Fault.into()
    }
}

/// What lies where a call goes.
#[derive(Clone)]
enum Target {
    Function(Arc<Compiled>),
    /// A linker's stub, which jumps on.
    Stub,
    /// A retpoline or its like, which is stepped over.
    Thunk,
    /// A function that cannot be run on both sides.
    Unmodelled,
    Nothing,
}

struct Activation {
    function: Arc<Compiled>,
    /// The stack pointer at its entry.
    frame: u64,
    return_address: u64,
    /// Its stack arguments as they were passed, if its changes to them are to be undone.
    passed: Vec<u8>,
    /// The call that entered it.
    site: Option<CallSite>,
    /// The stack that has held arguments for its last call, and for those before it at the same stack pointer.
    arguments: Range<u64>,
}

pub(super) struct Monitor<'a> {
    pub unit: &'a Unit<'a>,
    pub memory: Memory<'a>,
    pub exit: Option<Exit>,
    pub allocations_to_watch: Vec<u64>,
    library: &'a Library,
    targets: FxHashMap<u64, Target>,
    junk: Junk,
    random: Random,
    stop_at: Option<usize>,
    activations: Vec<Activation>,
    /// The address of the last instruction that ran.
    last: u64,
    /// A call that is on its way through a stub.
    pending: Option<CallSite>,
    /// The lowest address in the frame of the function under test that none of its calls has used.
    floor: u64,
    /// The address below which the allocation that is under way has wiped the stack.
    allocating: Option<u64>,
    outside_calls: usize,
    steps: usize,
    events: Vec<Event>,
    path: Vec<Range<u64>>,
    leftovers: Leftovers,
    omissions: Vec<(Option<u64>, Vec<Place>)>,
}

impl<'a> Monitor<'a> {
    pub fn new(unit: &'a Unit<'a>, library: &'a Library) -> Self {
        Monitor {
            unit,
            memory: Memory::new(unit.binary()),
            exit: None,
            allocations_to_watch: Vec::new(),
            library,
            targets: FxHashMap::default(),
            junk: Junk::Everywhere,
            random: Random(0),
            stop_at: None,
            activations: Vec::new(),
            last: 0,
            pending: None,
            floor: 0,
            allocating: None,
            outside_calls: 0,
            steps: 0,
            events: Vec::new(),
            path: Vec::new(),
            leftovers: Leftovers::default(),
            omissions: Vec::new(),
        }
    }

    /// Sets up a call of the function, and gives the address to start at.
    pub fn start(
        &mut self,
        engine: &mut Engine,
        function: &Arc<Compiled>,
        input: &Input,
        junk: Junk,
        stop_at: Option<usize>,
    ) -> Result<u64, Exit> {
        self.memory.reset(input, function.area(ENTRY_SP));
        (self.junk, self.random, self.stop_at) = (junk, Random(input.seed), stop_at);
        (self.last, self.pending, self.floor, self.outside_calls, self.steps) = (u64::MAX, None, 0, 0, 0);
        self.allocating = None;
        self.events.clear();
        self.path.clear();
        self.omissions.clear();
        self.activations.clear();
        *engine.get_data_mut() = State::new(input.seed);
        for reg in Reg::all() {
            let is_junk =
                junk == Junk::Everywhere || (junk == Junk::InSignatures && self.unit.convention().passes_in(reg));
            engine.set(reg, if is_junk { self.random.wide() } else { 0 });
        }
        let signature = &function.findings.signature;
        for (&(place, width), &arg) in signature.params.iter().zip(&input.args) {
            match place {
                Place::Register(reg) => {
                    let (arg, width) = match signature.extension(reg) {
                        Some(true) => (width.signed(arg & width.mask()) as u128, Width::W32),
                        Some(false) => (arg & width.mask(), Width::W32),
                        None => (arg, width),
                    };
                    engine.set(reg, engine.get(reg) & !width.mask() | arg & width.mask())
                }
                Place::Stack(above) => {
                    // A copy of a `long double` may take its padding along, which is no part of the value.
                    let padded = if width == Width::W80 { Width::W128 } else { width };
                    self.memory.store(ENTRY_SP + 8 + u64::from(above), padded, arg)?
                }
            }
        }
        if signature.takes_vector_count {
            engine.set_word(RAX, engine.word(RAX) & !0xff | 8);
        }
        engine.set_word(RSP, ENTRY_SP);
        self.leftovers = Leftovers::at_entry(engine, signature);
        self.memory.store(ENTRY_SP, Width::W64, CALLER.into())?;
        self.activate(function.clone(), ENTRY_SP, None)?;
        Ok(function.lifted.address)
    }

    pub fn finish(&mut self, ending: Result<Ending, Discard>) -> Record {
        let memory = if ending.is_ok() { self.memory.digest(None) } else { 0 };
        Record {
            events: std::mem::take(&mut self.events),
            ending,
            memory,
            path: std::mem::take(&mut self.path),
            omissions: std::mem::take(&mut self.omissions),
            steps: self.steps,
        }
    }

    fn activate(&mut self, function: Arc<Compiled>, frame: u64, site: Option<CallSite>) -> Result<(), Exit> {
        if self.activations.len() >= MAX_DEPTH || !STACK.contains(&frame) {
            return Err(Discard::OutOfFuel.into());
        }
        let allocations = function.findings.allocations.iter();
        self.allocations_to_watch
            .extend(allocations.flat_map(|allocation| [allocation.instructions.start, allocation.instructions.end]));
        let return_address = self.memory.load(frame, Width::W64)? as u64;
        let end = site.as_ref().filter(|_| self.junk == Junk::Undone).map(|it| self.arguments_end(&it.signature));
        let mut passed = vec![0; end.unwrap_or(0) as usize];
        self.memory.read(frame + 8, &mut passed)?;
        self.activations.push(Activation { function, frame, return_address, passed, site, arguments: 0..0 });
        Ok(())
    }

    /// A value for a register that holds nothing.
    fn leftover(&mut self) -> u128 {
        if self.junk == Junk::Everywhere { self.random.wide() } else { 0 }
    }

    /// Notes that the block has been left after the instruction at an address, which a hook has run.
    pub fn cut_block(&mut self, last: u64) {
        self.last = last;
    }

    fn spend(&mut self, steps: usize) -> Result<(), Exit> {
        self.steps += steps;
        if self.steps > self.memory.input.fuel { Err(Discard::OutOfFuel.into()) } else { Ok(()) }
    }

    /// The call that brought control to this address, if one did.
    fn call_taken(&mut self, engine: &Engine, address: u64) -> Option<CallSite> {
        self.pending.take().or_else(|| {
            let site = self.activations.last()?.function.call_at(self.last)?;
            // A conditional jump that falls through makes no call, unless what follows is the function that it calls.
            let is_entry = || self.unit.function_at(address).is_some();
            let is_conditional = || {
                let raw = Decoder::new(64, self.unit.binary().bytes_at(self.last), DecoderOptions::NONE).decode();
                raw.flow_control() == FlowControl::ConditionalBranch
            };
            let site = (address != site.instruction.end || !site.is_tail || !is_conditional() || is_entry())
                .then(|| site.clone())?;
            if self.activations.len() == 1 {
                self.floor = if site.is_tail { u64::MAX } else { self.floor.max(engine.word(RSP).saturating_add(8)) };
            }
            let start = engine.word(RSP).wrapping_add(8);
            let end = start.saturating_add(self.arguments_end(&site.signature).into());
            let used = &mut self.activations.last_mut()?.arguments;
            *used = start..if used.start == start { used.end.max(end) } else { end };
            Some(site)
        })
    }

    fn target(&mut self, address: u64) -> Target {
        let look_up = || match self.unit.function_at(address).map(|routine| self.library.get(routine)) {
            Some(Ok(function)) if function.findings.unmodelled.is_empty() => Target::Function(function),
            Some(_) => Target::Unmodelled,
            None if self.unit.past_stub(address) != address => Target::Stub,
            None if self.unit.thunk_at(address).is_some() => Target::Thunk,
            None => Target::Nothing,
        };
        self.targets.entry(address).or_insert_with(look_up).clone()
    }

    /// `last` is the address of the block's last instruction.
    pub fn on_block(&mut self, engine: &mut Engine, block: Range<u64>, last: u64) -> Result<(), Exit> {
        self.spend(1)?;
        match self.call_taken(engine, block.start) {
            Some(site) => match self.target(block.start) {
                Target::Function(callee) if !self.memory.input.is_isolated => self.enter(engine, callee, site)?,
                Target::Stub => self.pending = Some(site),
                Target::Nothing => return Err(Discard::WildJump.into()),
                Target::Function(_) | Target::Unmodelled | Target::Thunk => {
                    self.pending = Some(site);
                    return Err(Exit::Outside(block.start));
                }
            },
            None if self.note_return(engine, block.start)? => {}
            None => self.note_helper_return(engine, block.start),
        }
        self.last = last;
        if self.activations.len() == 1 && self.pending.is_none() {
            self.path.push(block);
        }
        Ok(())
    }

    pub fn on_instruction(&mut self, engine: &Engine, address: u64) {
        let allocations = self.activations.last().map_or(&[][..], |active| &active.function.findings.allocations);
        let ending = allocations.iter().find(|allocation| allocation.instructions.end == address);
        if let Some((allocation, wiped)) = ending.zip(self.allocating.take_if(|_| ending.is_some())) {
            self.events.push(Event::Allocates { address: engine.word(RSP).wrapping_sub(allocation.below), wiped });
        }
        if allocations.iter().any(|allocation| allocation.instructions.start == address) {
            // Windows' room for arguments moves down, and what calls have left in it becomes part of the block.
            let (sp, has_room) = (engine.word(RSP), self.unit.convention().home_space() > 0);
            let room = self.activations.last().map(|active| &active.arguments).filter(|room| room.start == sp);
            let wiped = room.filter(|_| has_room).map_or(sp, |room| room.end);
            self.memory.clear_stack_below(*self.allocating.insert(wiped));
        }
    }

    /// How far above the return address a call's arguments reach.
    fn arguments_end(&self, signature: &Signature) -> u32 {
        let end = |&(place, width): &(Place, Width)| match place {
            Place::Stack(above) => above + width.bytes().next_multiple_of(8),
            Place::Register(_) => 0,
        };
        signature.params.iter().map(end).fold(self.unit.convention().home_space(), u32::max)
    }

    fn enter(&mut self, engine: &mut Engine, callee: Arc<Compiled>, site: CallSite) -> Result<(), Exit> {
        let frame = engine.word(RSP);
        self.memory.clear_stack_below(frame);
        if self.activations.len() == 1 {
            // A callee may change its stack arguments, where the IR has only values.
            let end = frame.saturating_add(8 + u64::from(self.arguments_end(&callee.findings.signature)));
            self.floor = self.floor.max(end);
        }
        if self.junk != Junk::Everywhere {
            let is_count =
                |reg: Reg| reg.index() == 0 && (callee.lifted.variadic || callee.findings.signature.takes_vector_count);
            for reg in Reg::all().filter(|&reg| site.signature.changes(reg) && !is_count(reg)) {
                let passed = site
                    .signature
                    .params
                    .iter()
                    .find(|&&(place, _)| place == Place::Register(reg) && site.passes(place));
                engine.set(reg, engine.get(reg) & passed.map_or(0, |(_, width)| width.mask()));
            }
        }
        self.events.push(Event::Enters { callee: callee.clone(), signature: site.signature.clone(), frame });
        self.activate(callee, frame, Some(site))
    }

    /// Closes the activations that return by coming to this address, and says whether there were any.
    fn note_return(&mut self, engine: &mut Engine, address: u64) -> Result<bool, Exit> {
        let depth = self.activations.len();
        let has_returned = |active: &mut Activation, engine: &Engine| {
            active.return_address == address && engine.word(RSP) == active.frame + 8
        };
        while let Some(Activation { function, site, frame, passed, .. }) =
            self.activations.pop_if(|active| has_returned(active, engine))
        {
            let results = &function.findings.signature.results;
            let Some(site) = site else {
                let omitted = self.leftovers.at_return(engine, self.unit.convention(), &function.findings.signature);
                self.omissions.push((None, omitted));
                let values = results.iter().map(|&(reg, width)| engine.get(reg) & width.mask());
                return Err(Exit::End(Ok(Ending::Returns(values.collect()))));
            };
            self.memory.clear_stack_below(frame + 8);
            self.memory.write(frame + 8, &passed)?;
            if !site.returns {
                return Err(Discard::UnexpectedReturn.into());
            }
            for reg in Reg::all().filter(|&reg| self.junk != Junk::Everywhere && site.signature.changes(reg)) {
                let mask = |results: &[(Reg, Width)]| {
                    results.iter().find(|result| result.0 == reg).map_or(0, |result| result.1.mask())
                };
                engine.set(reg, engine.get(reg) & mask(results) & mask(&site.signature.results));
            }
            self.note_results(engine, &site);
        }
        Ok(self.activations.len() < depth)
    }

    /// Notes what a call of the function under test has left in the registers.
    fn note_results(&mut self, engine: &Engine, site: &CallSite) {
        if self.activations.len() == 1 {
            self.leftovers.after_call(engine, self.unit.convention(), &site.signature);
        }
    }

    /// Notes what the function under test has ready for unknown code, and is not taken to pass.
    fn note_omitted_arguments(&mut self, engine: &Engine, site: &CallSite) -> Result<(), Exit> {
        let (convention, signature) = (self.unit.convention(), &site.signature);
        let mut omitted = self.leftovers.at_call(engine, convention, signature);
        let above = self.arguments_end(signature);
        let slot = engine.word(RSP) + 8 + u64::from(above);
        let is_own = slot < ENTRY_SP && !self.activations[0].function.area(ENTRY_SP).contains(&slot);
        if is_own
            && !self.leftovers.saved.contains(&self.memory.load(slot, Width::W64)?)
            && !self.memory.changes(Some(std::slice::from_ref(&(slot..slot + 8)))).is_empty()
        {
            omitted.push(Place::Stack(above));
        }
        self.omissions.push((Some(site.instruction.start), omitted));
        Ok(())
    }

    /// A helper is no call in the IR, so the traces of one that returns to this address are removed.
    fn note_helper_return(&mut self, engine: &mut Engine, address: u64) {
        let calls = self.activations.last().map_or(&[][..], |active| &active.function.findings.helper_calls);
        let Some(call) = calls.iter().find(|call| call.end == address) else { return };
        self.memory.restore_stack_below(engine.word(RSP));
        if let Some(reg) = call.clobbered {
            engine.set(reg, self.leftover());
        }
    }

    /// Does what the dynamic loader does for a call through the descriptor of a thread-local variable.
    fn resolve_thread_variable(&self, engine: &mut Engine) -> Result<(), Discard> {
        let binary = self.unit.binary();
        let (holder, base) = if binary.format() == Format::MachO { (RDI, 0) } else { (RAX, binary.thread_pointer()) };
        let variable = binary.thread_variable(engine.word(holder)).ok_or(Discard::WildJump)?;
        engine.set_word(RAX, variable.wrapping_sub(base));
        Ok(())
    }

    /// Handles control that has come to where nothing is run, and gives the address to go on at.
    pub fn leave(&mut self, engine: &mut Engine, target: u64) -> Result<u64, Exit> {
        let site = self.call_taken(engine, target);
        let is_call = site.is_some() && !self.unit.binary().is_identity(target);
        match site {
            _ if let Some(Thunk::Jump(reg)) = self.unit.thunk_at(target) => {
                (self.pending, self.last) = (site, u64::MAX);
                return Ok(engine.get(reg) as u64);
            }
            None if self.unit.thunk_at(target).is_some() => {}
            Some(_) if !is_call => engine.set_word(RAX, engine.word(RDI)),
            Some(site) => self.stand_in(engine, Some(target), &site)?,
            None if self.unit.is_named_helper(target) => {}
            None if self.unit.binary().is_thread_resolver(target) => self.resolve_thread_variable(engine)?,
            None => return self.note_return(engine, target).and(Err(Discard::WildJump.into())),
        }
        let stack_pointer = engine.word(RSP);
        engine.set_word(RSP, stack_pointer.wrapping_add(8));
        self.last = u64::MAX;
        let next = self.memory.load(stack_pointer, Width::W64)? as u64;
        if is_call {
            self.memory.clear_stack_below(stack_pointer.wrapping_add(8));
        }
        self.note_return(engine, next).map(|_| next)
    }

    /// Has the stand-in take the system call at an address. No real one is ever made.
    pub fn system_call(&mut self, engine: &mut Engine, address: u64) -> Result<(), Exit> {
        let sites = self.activations.last().map_or(&[][..], |active| &active.function.findings.system_calls);
        let site = sites.iter().find(|site| site.instruction.start == address).ok_or(Discard::WildJump)?.clone();
        self.stand_in(engine, None, &site)?;
        engine.set_word(RIP, site.instruction.end);
        self.cut_block(address);
        Ok(())
    }

    /// `target` is `None` for the kernel, which leaves the stack and the vector registers alone.
    fn stand_in(&mut self, engine: &mut Engine, target: Option<u64>, site: &CallSite) -> Result<(), Exit> {
        let (number, signature) = (self.outside_calls, &site.signature);
        self.spend(STAND_IN_FUEL)?;
        if self.stop_at == Some(number) {
            return Err(Exit::End(Ok(Ending::Exits)));
        }
        if !STACK.contains(&engine.word(RSP)) {
            return Err(Discard::OutsideFrame.into());
        }
        self.outside_calls += 1;
        if signature.is_guess && target.is_some() && self.activations.len() == 1 {
            self.note_omitted_arguments(engine, site)?;
        }
        let mut args = Vec::with_capacity(signature.params.len());
        for &(place, width) in &signature.params {
            let value = match place {
                Place::Register(reg) => engine.get(reg) & width.mask(),
                Place::Stack(above) => self.memory.load(engine.word(RSP).wrapping_add(8 + u64::from(above)), width)?,
            };
            args.push(site.passes(place).then_some(value));
        }
        let live_area: Vec<_> =
            self.activations[0].function.exposed(ENTRY_SP).map(|part| part.start.max(self.floor)..part.end).collect();
        let (memory, frame) = (self.memory.digest(None), self.memory.digest(Some(&live_area)));
        let sp = if target.is_some() { engine.word(RSP) + 8 } else { 0 };
        let stores = self.store_through(number, &args, sp)?;
        // An import may leave anything above a narrow result. What a function of this file leaves there is known.
        let is_import = target.is_none_or(|target| self.unit.function_at(target).is_none());
        for reg in Reg::all().filter(|&reg| signature.changes(reg)) {
            engine.set(reg, self.leftover());
        }
        for _ in signature.results.iter().filter(|result| result.0.class() == Class::Extended) {
            engine.get_data_mut().x87.push(0);
        }
        let mut results = Vec::with_capacity(signature.results.len());
        for (position, &(reg, width)) in signature.results.iter().enumerate() {
            results.push(self.memory.input.answer(number, position, reg.class(), width));
            engine.set(reg, results[position] | if is_import { engine.get(reg) & !width.mask() } else { 0 });
        }
        if target.is_some() {
            self.note_results(engine, site);
        }
        let (signature, frame, returns) = (signature.clone(), (live_area, frame), site.returns);
        self.events.push(Event::Leaves(Box::new(OutsideCall {
            number,
            target,
            sp,
            signature,
            args,
            memory,
            frame,
            results,
            stores,
            returns,
        })));
        if returns { Ok(()) } else { Err(Exit::End(Ok(Ending::Exits))) }
    }

    /// Writes a word through some of the arguments that point into a local area or the heap.
    fn store_through(
        &mut self,
        number: usize,
        args: &[Option<u128>],
        stack_pointer: u64,
    ) -> Result<Vec<(usize, u64, u64)>, Exit> {
        let mut stores = Vec::new();
        for (position, address) in
            (4..).zip(args).filter_map(|(position, arg)| Some((position, u64::try_from((*arg)?).ok()?)))
        {
            let holds = |range: Range<u64>| range.contains(&address) && range.contains(&(address + 7));
            let is_local = address >= stack_pointer
                && self.activations.iter().any(|active| active.function.exposed(active.frame).any(holds));
            let draw = mix(self.memory.input.seed, !(number << 16 | position) as u64) % 8;
            if (is_local && draw < 5) || (holds(HEAP) && draw == 0) {
                let value = self.memory.input.answer(number, position, Class::Int, Width::W64);
                self.memory.store(address, Width::W64, value)?;
                stores.push((position, address, value as u64));
            }
        }
        Ok(stores)
    }
}
