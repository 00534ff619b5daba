//! Runs the original bytes in unicorn.
//!
//! One engine serves every run in a unit. Its addresses are virtual: a hook maps each page as it is first touched,
//! and refuses to fetch from outside the code, which is how a run comes back here for a stand-in and at its end.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use minidec::Unit;
use minidec::binary::{Binary, SectionKind};
use rustc_hash::FxHashMap;
use unicorn_engine::{Arch, Context, MemType, Mode, Prot, RegisterX86, TlbEntry, TlbType, uc_error};

use super::corrections;
use super::delegation::{self, Stretch};
use super::monitor::{Exit, Monitor};
use super::processor::Missing;
use super::registers::{Engine, Registers};
use super::state::{DEFAULT_MXCSR, State};
use crate::emulator::input::Input;
use crate::emulator::library::{Compiled, Library};
use crate::emulator::memory::{MAX_PAGES, Memory, PAGE, overlay_sections};
use crate::emulator::record::{Discard, Ending, Junk, Record};

/// Where the pages of data and the copies of the code lie in unicorn's physical memory.
const DATA: u64 = 0;
const CODE: u64 = 1 << 30;
const MAX_CODE_PAGES: usize = 1 << 15;
/// Each hook on an instruction slows every other, so an engine with this many is replaced.
const MAX_HOOKS: usize = 256;

/// What a hook does in the place of an instruction.
enum Action {
    Correct(Instruction),
    Delegate(Stretch),
    Refuse(Missing),
    SystemCall,
}

struct Shared<'a> {
    monitor: Monitor<'a>,
    code_pages: FxHashMap<u64, u64>,
    hidden_features: &'a [String],
    /// Each of unicorn's blocks that has been looked through, with where it really ends and its last instruction starts.
    inspected: FxHashMap<Range<u64>, (u64, u64)>,
    /// The addresses that have a hook, each with what it does if the instruction there is suspect.
    watched: FxHashMap<u64, Option<Action>>,
    /// Addresses that need a hook before the run can go on.
    unwatched: Vec<u64>,
    /// Whether the last page that was refused was to be fetched from.
    refused_fetch: Option<bool>,
}

pub(in crate::emulator) struct Machine<'a> {
    // The engine points into the shared memory, so it is dropped first.
    engine: Engine<'a>,
    clean: Context,
    shared: Rc<RefCell<Shared<'a>>>,
    pub unit: &'a Unit<'a>,
}

fn decode<'a>(binary: &'a Binary, address: u64) -> impl Iterator<Item = Instruction> + 'a {
    Decoder::with_ip(64, binary.bytes_at(address), address, DecoderOptions::NONE).into_iter()
}

impl Shared<'_> {
    fn map(&mut self, engine: &mut Engine, base: u64, access: MemType) -> Option<TlbEntry> {
        if access != MemType::FETCH {
            let memory = &mut self.monitor.memory;
            let page = memory.page(base, access == MemType::WRITE).ok()?;
            let perms = if memory.is_dirty(page) { Prot::READ | Prot::WRITE } else { Prot::READ };
            return Some(TlbEntry { paddr: DATA + (page * PAGE) as u64, perms });
        }
        if !self.code_pages.contains_key(&base) {
            let binary = self.monitor.unit.binary();
            let mut code = binary.sections().iter().filter(|section| section.kind == SectionKind::Code);
            code.find(|section| section.address & !(PAGE as u64 - 1) <= base && base < section.range().end)?;
            let (mut page, paddr) = ([0; PAGE], CODE + (self.code_pages.len() * PAGE) as u64);
            overlay_sections(binary, base, &mut page, false);
            engine.mem_write(paddr, &page).ok()?;
            self.code_pages.insert(base, paddr);
        }
        Some(TlbEntry { paddr: self.code_pages[&base], perms: Prot::EXEC })
    }

    fn watch(&mut self, address: u64) -> &mut Option<Action> {
        self.watched.entry(address).or_insert_with(|| {
            self.unwatched.push(address);
            None
        })
    }

    fn action(&self, raw: Instruction) -> Option<Action> {
        let binary = self.monitor.unit.binary();
        let is_delegated = delegation::is_delegated(&raw);
        if raw.mnemonic() == Mnemonic::Syscall {
            return Some(Action::SystemCall);
        } else if !is_delegated && !delegation::is_float_arithmetic(&raw) {
            return corrections::is_suspect(&raw, binary.bytes_at(raw.ip())).then_some(Action::Correct(raw));
        }
        let code = decode(binary, raw.ip()).map(|raw| (raw, binary.bytes_at(raw.ip())));
        Some(match Stretch::new(code, self.hidden_features) {
            Ok(stretch) => Action::Delegate(stretch),
            Err(missing) if is_delegated => Action::Refuse(missing),
            Err(_) => Action::Correct(raw),
        })
    }

    /// Watches a block's suspect instructions, and gives its end and the address of its last instruction. It ends with
    /// the first stretch that the processor runs, since unicorn may not even know how long those instructions are.
    fn inspect(&mut self, block: Range<u64>) -> (u64, u64) {
        let mut extent = (block.end, block.start);
        for raw in decode(self.monitor.unit.binary(), block.start).take_while(|raw| raw.ip() < block.end) {
            extent.1 = raw.ip();
            let Some(action) = self.action(raw) else { continue };
            if let Action::Delegate(stretch) = self.watch(raw.ip()).insert(action) {
                extent = (stretch.last().next_ip(), stretch.last().ip());
                break;
            }
        }
        self.inspected.insert(block, extent);
        extent
    }

    fn on_block(&mut self, engine: &mut Engine, address: u64, size: u32) -> Result<(), Exit> {
        let block = address..address + u64::from(size);
        let (end, last) = self.inspected.get(&block).copied().unwrap_or_else(|| self.inspect(block));
        if !self.unwatched.is_empty() {
            return Err(Exit::Unhooked(address));
        }
        self.monitor.on_block(engine, address..end, last)?;
        while let Some(address) = self.monitor.allocations_to_watch.pop() {
            self.watch(address);
        }
        if self.unwatched.is_empty() { Ok(()) } else { Err(Exit::Restart) }
    }

    fn on_instruction(&mut self, engine: &mut Engine, address: u64) -> Result<(), Exit> {
        self.monitor.on_instruction(engine, address);
        let (bytes, memory) = (|| self.monitor.unit.binary().bytes_at(address), &mut self.monitor.memory);
        match self.watched.get(&address).and_then(Option::as_ref) {
            Some(Action::Correct(raw)) if corrections::correct(raw, bytes(), engine, memory)? => {
                self.monitor.cut_block(address);
            }
            Some(Action::Delegate(stretch)) => stretch.run(engine, memory)?,
            Some(&Action::Refuse(missing)) => return Err(Discard::Missing(missing).into()),
            Some(Action::SystemCall) => self.monitor.system_call(engine, address)?,
            Some(Action::Correct(_)) | None => {}
        }
        Ok(())
    }

    fn exit_unless(&mut self, engine: &mut Engine, outcome: Result<(), Exit>) {
        if let Err(exit) = outcome {
            self.monitor.exit.get_or_insert(exit);
            _ = engine.emu_stop();
        }
    }
}

impl<'a> Machine<'a> {
    pub fn new(unit: &'a Unit<'a>, library: &'a Library, hidden_features: &'a [String]) -> Result<Self, uc_error> {
        let monitor = Monitor::new(unit, library);
        let (code_pages, inspected, watched, unwatched) = Default::default();
        let shared = Rc::new(RefCell::new(Shared {
            monitor,
            code_pages,
            hidden_features,
            inspected,
            watched,
            unwatched,
            refused_fetch: None,
        }));
        let mut engine = Engine::new_with_data(Arch::X86, Mode::MODE_64, State::new(0))?;
        engine.ctl_set_tlb_type(TlbType::VIRTUAL)?;
        engine.ctl_exits_enable()?;
        let pages = shared.borrow_mut().monitor.memory.as_mut_ptr();
        // SAFETY: there is room for this many pages, which never move and outlive the engine, whose hooks hold `shared`.
        unsafe { engine.mem_map_ptr(DATA, (MAX_PAGES * PAGE) as u64, Prot::READ | Prot::WRITE, pages.cast())? };
        engine.mem_map(CODE, (MAX_CODE_PAGES * PAGE) as u64, Prot::ALL)?;
        let state = shared.clone();
        engine.add_tlb_hook(1, 0, move |engine, base, access| {
            let state = &mut *state.borrow_mut();
            let entry = state.map(engine, base, access);
            state.refused_fetch = entry.is_none().then_some(access == MemType::FETCH);
            entry
        })?;
        let state = shared.clone();
        engine.add_block_hook(1, 0, move |engine, address, size| {
            let state = &mut *state.borrow_mut();
            let outcome = state.on_block(engine, address, size);
            state.exit_unless(engine, outcome);
        })?;
        let state = shared.clone();
        engine.add_intr_hook(move |engine, vector| {
            let ending = if vector == 3 { Ok(Ending::Traps) } else { Err(Discard::Fault) };
            state.borrow_mut().exit_unless(engine, Err(Exit::End(ending)));
        })?;
        engine.set_word(RegisterX86::MXCSR, DEFAULT_MXCSR.into());
        engine.set_word(RegisterX86::FS_BASE, unit.binary().thread_pointer());
        engine.set_word(RegisterX86::GS_BASE, unit.binary().segment_base());
        Ok(Machine { clean: engine.context_init()?, engine, shared, unit })
    }

    pub fn is_full(&self) -> bool {
        let shared = self.shared.borrow();
        shared.watched.len() > MAX_HOOKS || shared.code_pages.len() > MAX_CODE_PAGES / 2
    }

    /// Looks at the memory as the last run left it.
    pub fn with_memory<T>(&self, look: impl FnOnce(&mut Memory<'a>) -> T) -> T {
        look(&mut self.shared.borrow_mut().monitor.memory)
    }

    /// Runs a function to its end, or until it is about to make its call to the stand-in with the number `stop_at`.
    pub fn run(&mut self, function: &Arc<Compiled>, input: &Input, junk: Junk, stop_at: Option<usize>) -> Record {
        loop {
            match self.attempt(function, input, junk, stop_at) {
                Ok(Some(ending)) => return self.shared.borrow_mut().monitor.finish(ending),
                Ok(None) => {}
                Err(_) => return self.shared.borrow_mut().monitor.finish(Err(Discard::Emulator)),
            }
        }
    }

    /// Gives `None` if the run met an instruction that needed a hook, and has to be done again.
    fn attempt(
        &mut self,
        function: &Arc<Compiled>,
        input: &Input,
        junk: Junk,
        stop_at: Option<usize>,
    ) -> Result<Option<Result<Ending, Discard>>, uc_error> {
        self.engine.context_restore(&self.clean)?;
        self.engine.ctl_flush_tlb()?;
        let mut next = self.shared.borrow_mut().monitor.start(&mut self.engine, function, input, junk, stop_at);
        loop {
            next = match next {
                Ok(address) => Err(self.resume(address)),
                Err(Exit::Outside(target)) => self.shared.borrow_mut().monitor.leave(&mut self.engine, target),
                Err(Exit::Unhooked(address)) => self.add_hooks().map(|()| Ok(address))?,
                Err(Exit::Restart) => return self.add_hooks().map(|()| None),
                Err(Exit::End(ending)) => return Ok(Some(ending)),
            };
        }
    }

    fn resume(&mut self, address: u64) -> Exit {
        self.shared.borrow_mut().refused_fetch = None;
        let outcome = self.engine.emu_start(address, 0, 0, 0);
        let (shared, stopped_at) = (&mut *self.shared.borrow_mut(), self.engine.word(RegisterX86::RIP));
        let mnemonic_at = |address| decode(self.unit.binary(), address).next().map(|raw| raw.mnemonic());
        shared.monitor.exit.take().unwrap_or_else(|| match (outcome, shared.refused_fetch) {
            (_, Some(true)) => Exit::Outside(stopped_at),
            (_, Some(false)) => Discard::Fault.into(),
            (Ok(()), _) if mnemonic_at(stopped_at.wrapping_sub(1)) == Some(Mnemonic::Hlt) => {
                Exit::End(Ok(Ending::Traps))
            }
            _ if matches!(mnemonic_at(stopped_at), Some(Mnemonic::Ud0 | Mnemonic::Ud1 | Mnemonic::Ud2)) => {
                Exit::End(Ok(Ending::Traps))
            }
            _ => Discard::Emulator.into(),
        })
    }

    fn add_hooks(&mut self) -> Result<(), uc_error> {
        let addresses = std::mem::take(&mut self.shared.borrow_mut().unwatched);
        for address in addresses {
            let state = self.shared.clone();
            self.engine.add_code_hook(address, address, move |engine, address, _| {
                let state = &mut *state.borrow_mut();
                let outcome = state.on_instruction(engine, address);
                state.exit_unless(engine, outcome);
            })?;
            self.engine.ctl_remove_cache(address, address + 1)?;
        }
        Ok(())
    }
}
