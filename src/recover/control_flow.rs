//! Finds the control flow of one function by recursive descent, and cuts it into basic blocks.
//!
//! Decoding and the search for jump tables take turns, since each table leads to more code. The graph is still growing
//! then, which is why this fixed point is not one for `analysis::solve`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::code::{Block, Code, Flow, Inst, Table};
use super::error::{Failure, Guess, LiftError, MAX_INSTRUCTIONS};
use super::handlers::{Landing, Landings};
use super::image::Image;
use super::slice::Slicer;
use super::tables::{Tables, labels};
use crate::analysis::Cfg;
use crate::ir::{BlockId, Width};
use crate::x86::meaning::Control;
use crate::x86::{Idiom, Instruction, Thunk};

/// Each round of decoding finds the tables that the last one led to. After this many, a linear sweep looks for all.
const ROUNDS_BEFORE_SWEEP: usize = 8;
/// A function that needs more rounds even then is too large.
const MAX_ROUNDS: usize = 200;

/// The code of the function at `entry`. `wrong` are the guesses that earlier attempts have refuted.
pub(super) fn explore(image: &Image, entry: u64, wrong: &[Guess]) -> Result<Code, Failure> {
    let mut explorer = Explorer::new(image, entry, wrong);
    let tables = Tables::new(image, explorer.home.clone());
    explorer.reach(entry);
    for round in 0..MAX_ROUNDS {
        if round == ROUNDS_BEFORE_SWEEP {
            explorer.predicted = Explorer::new(image, entry, wrong).sweep(&tables)?;
        }
        explorer.decode_pending()?;
        let mut code = explorer.cut();
        let (mut found, mut has_grown) = explorer.resolve(&code, &tables)?;
        if !has_grown && explorer.strays.is_empty() {
            explorer.strays = tables.strays(&found);
            if !explorer.strays.is_empty() {
                (found, has_grown) = explorer.resolve(&code, &tables)?;
            }
        }
        if !has_grown {
            if let Some(call) = explorer.doubtful_exit(&code) {
                return Err(Failure::WrongGuess(Guess::Exits(call)));
            }
            found.iter().enumerate().for_each(|(index, (jump, table))| code.insts[*jump].flow = table.flow(index));
            code.has_unread_handlers |= explorer.guards_faults();
            code.tables = found.into_iter().map(|(_, table)| table).collect();
            return Ok(code);
        }
        (explorer.cases, explorer.case_count) = (Vec::new(), 0);
        for (jump, table) in found {
            code.insts[jump].flow = explorer.add_table(table)?;
        }
        explorer.insts = code.insts;
        explorer.insts.truncate(code.decoded);
    }
    Err(LiftError::TooLarge.into())
}

/// The jumps whose targets are computed, with their positions.
fn computed_jumps(code: &Code) -> impl Iterator<Item = (usize, &Inst)> {
    let last = code.blocks.iter().map(|block| block.insts.end - 1).filter(|&at| at < code.decoded);
    last.map(|at| (at, &code.insts[at])).filter(|(_, inst)| inst.flow == Flow::Computed || inst.flow.table().is_some())
}

struct Explorer<'a> {
    image: &'a Image<'a>,
    entry: u64,
    home: Range<u64>,
    wrong: &'a [Guess],
    insts: Vec<Inst>,
    /// The cases of each table, and their number in all.
    cases: Vec<Vec<(u64, u64)>>,
    case_count: usize,
    /// Tables that were found before their jumps were reached.
    predicted: FxHashMap<u64, Table>,
    /// Pointers to labels that any table without a guard may reach. They are known once the tables stop growing.
    strays: Vec<(u64, u64)>,
    handlers: Landings,
    /// The landing of each call that has one, by the call's address.
    landings: FxHashMap<u64, Landing>,
    /// The calls that are taken to exit, for the status that they pass.
    exits: FxHashSet<u64>,
    pending: BinaryHeap<Reverse<u64>>,
    leaders: Vec<u64>,
    seen_at_home: FixedBitSet,
    seen_elsewhere: FxHashSet<u64>,
}

impl<'a> Explorer<'a> {
    fn new(image: &'a Image, entry: u64, wrong: &'a [Guess]) -> Self {
        let home = image.range_around(entry);
        let size = (home.end - home.start) as usize;
        Explorer {
            image,
            entry,
            home,
            wrong,
            insts: Vec::with_capacity((size / 4 + 4).min(MAX_INSTRUCTIONS)),
            cases: Vec::new(),
            case_count: 0,
            predicted: FxHashMap::default(),
            strays: Vec::new(),
            handlers: Landings::default(),
            landings: FxHashMap::default(),
            exits: FxHashSet::default(),
            pending: BinaryHeap::new(),
            leaders: Vec::new(),
            seen_at_home: FixedBitSet::with_capacity(size),
            seen_elsewhere: FxHashSet::default(),
        }
    }

    /// The table of each computed jump that has one, by the jump's position, and whether any has new cases.
    ///
    /// The cases of a table may lead back to its jump with an index of their own, so a known one is read again.
    fn resolve(&self, code: &Code, tables: &Tables) -> Result<(Vec<(usize, Table)>, bool), Failure> {
        let (slicer, mut found, mut others) = (Slicer::for_temporaries(self.image, code), Vec::new(), Vec::new());
        for (jump, inst) in computed_jumps(code) {
            slicer.top_up();
            let may_have_table =
                !self.wrong.contains(&Guess::Table(inst.address())) && !matches!(inst.flow, Flow::Goto(_));
            match (may_have_table.then(|| tables.find(&slicer, jump)).transpose()?.flatten(), inst.flow) {
                (Some(table), _) => found.push((jump, table)),
                (None, Flow::Table(_)) => return Err(Failure::WrongGuess(Guess::Table(inst.address()))),
                (None, _) => others.extend((!self.wrong.contains(&Guess::Goto(inst.address()))).then_some(jump)),
            }
        }
        found.iter_mut().for_each(|(_, table)| table.add_cases(&self.strays));
        let known = |jump: usize| code.insts[jump].flow.table().map_or(&[][..], |index| &self.cases[index]);
        // Until a table is found, its entries look like labels whose addresses are taken.
        if found.iter().any(|(jump, table)| table.cases.len() > known(*jump).len()) {
            others.retain(|&jump| !known(jump).is_empty());
        }
        let mut taken = if others.is_empty() { Vec::new() } else { labels::taken(tables, code, &found) };
        taken.extend(others.iter().flat_map(|&jump| known(jump)).map(|&(_, label)| label));
        taken.sort_unstable();
        taken.dedup();
        for jump in others {
            slicer.top_up();
            match labels::switch(&slicer, jump, self.entry, &taken) {
                Some(table) => found.push((jump, table)),
                None if code.insts[jump].flow == Flow::Computed => {}
                None => return Err(Failure::WrongGuess(Guess::Goto(code.insts[jump].address()))),
            }
        }
        let mut has_grown = false;
        for (inst, known, table) in found.iter().map(|(jump, table)| (&code.insts[*jump], known(*jump), table)) {
            let guess = if table.flow(0) == Flow::Goto(0) { Guess::Goto } else { Guess::Table };
            if !known.iter().all(|case| table.cases.binary_search(case).is_ok()) {
                return Err(Failure::WrongGuess(guess(inst.address())));
            }
            has_grown |= table.cases.len() > known.len();
        }
        Ok((found, has_grown))
    }

    /// The tables of all the code in the function's extent, whether it can be reached or not, by their jumps.
    fn sweep(mut self, tables: &Tables) -> Result<FxHashMap<u64, Table>, LiftError> {
        let (home, mut starts_block) = (self.home.clone(), true);
        let insts = self.image.decoder(home.start).take_while(|inst| inst.address() < home.end).take(MAX_INSTRUCTIONS);
        for inst in insts.filter(|inst| !inst.is_padding()) {
            let ends_block = matches!(inst.meaning().control, Control::Jump(_) | Control::Return);
            if std::mem::replace(&mut starts_block, ends_block) {
                self.reach(inst.address());
            }
        }
        self.decode_pending()?;
        let code = self.cut();
        let slicer = Slicer::for_temporaries(self.image, &code);
        let table = |(jump, inst): (usize, &Inst)| Some((inst.address(), tables.find(&slicer, jump).ok()??));
        Ok(computed_jumps(&code)
            .filter(|(_, inst)| !self.wrong.contains(&Guess::Table(inst.address())))
            .filter_map(table)
            .collect())
    }

    /// Whether some code has a landing pad that no call leads to, as with `-fnon-call-exceptions`.
    fn guards_faults(&mut self) -> bool {
        let is_decoded =
            |address: u64| self.home.contains(&address) && self.seen_at_home[(address - self.home.start) as usize];
        let reached: FxHashSet<_> = self.landings.values().map(|landing| landing.pad).collect();
        let mut sites = self.handlers.sites(self.image, self.entry).iter();
        sites.any(|site| site.pad.is_some() && is_decoded(site.calls.start) && !reached.contains(&site.pad))
    }

    fn add_table(&mut self, table: Table) -> Result<Flow, LiftError> {
        let flow = table.flow(self.cases.len());
        table.cases.iter().for_each(|&(_, target)| self.reach(target));
        self.case_count += table.cases.len();
        self.cases.push(table.cases);
        if self.case_count > 4 * MAX_INSTRUCTIONS { Err(LiftError::TooLarge) } else { Ok(flow) }
    }

    fn reach(&mut self, address: u64) {
        self.leaders.push(address);
        self.pending.push(Reverse(address));
    }

    /// Marks an address as decoded, and says whether it already was.
    fn visit(&mut self, address: u64) -> bool {
        if self.home.contains(&address) {
            self.seen_at_home.put((address - self.home.start) as usize)
        } else {
            !self.seen_elsewhere.insert(address)
        }
    }

    /// Whether no code of the function can lie at its end.
    fn ends_in_nothing(&self) -> bool {
        let (image, end) = (self.image, self.home.end);
        let is_nothing = match image.extent_index(end) {
            // A jump to a function that starts right there has first to prove not to be a tail call.
            Some(next) => !image.extents[next].is_fragment && !self.wrong.is_empty(),
            None => image.decoder(end).next().is_none_or(|inst| inst.is_padding()),
        };
        is_nothing && image.extent_around(self.entry).is_some_and(|extent| extent.is_size_known)
    }

    fn decode_pending(&mut self) -> Result<(), LiftError> {
        while let Some(Reverse(start)) = self.pending.pop() {
            if self.visit(start) {
                continue;
            } else if start == self.home.end && self.ends_in_nothing() {
                self.insts.push(Inst::new(Instruction::empty(start, 0), Flow::Impossible));
            } else {
                self.decode_from(start)?;
            }
        }
        Ok(())
    }

    fn decode_from(&mut self, start: u64) -> Result<(), LiftError> {
        let image = self.image;
        let extent = if self.home.contains(&start) { self.home.clone() } else { image.range_around(start) };
        let (mut decoder, first) = (image.decoder(start), self.insts.len());
        while self.insts.len() < MAX_INSTRUCTIONS {
            self.insts.push(Inst::new(decoder.decode(), Flow::Next));
            image.runtime.recognize(&image.binary, &mut self.insts[first..]);
            self.take_literally(&extent);
            let at = self.insts.len() - 1;
            let Range { start: address, end } = self.insts[at].range();
            let flow = match self.flow(&self.insts[at], &extent) {
                Flow::Computed if let Some(table) = self.predicted.remove(&address) => self.add_table(table)?,
                Flow::Call { target: Some(target), tail: false, returns: true }
                    if self.passes_status(target, first) =>
                {
                    self.exits.insert(address);
                    Flow::Call { target: Some(target), tail: false, returns: false }
                }
                flow => flow,
            };
            self.insts[at].flow = flow;
            if let Flow::Jump(target) | Flow::Branch(target) = flow {
                self.reach(target);
            }
            if let Flow::Call { tail: false, returns, .. } = flow
                && let Some(landing) = self.handlers.of(image, end)
                && !self.wrong.contains(&Guess::Throws(address))
            {
                landing.pad.into_iter().for_each(|pad| self.reach(pad));
                self.leaders.extend(returns.then_some(end));
                self.landings.insert(address, landing);
            }
            if !flow.falls_through() {
                return Ok(());
            }
            if self.visit(end) {
                self.leaders.push(end);
                return Ok(());
            }
        }
        Err(LiftError::TooLarge)
    }

    /// Whether the last instruction calls a function like `error`, and the run from `first` on has set a status for it.
    fn passes_status(&self, callee: u64, first: usize) -> bool {
        let (Some((call, before)), status) = (self.insts[first..].split_last(), self.image.convention.int_arguments[0])
        else {
            return false;
        };
        let sets_status = || {
            let setter = before.iter().rfind(|inst| inst.flow.is_call() || inst.effects().written.has(status))?;
            setter.constant(setter.meaning().write_to(status).filter(|write| write.clears)?.value)
        };
        sets_status().is_some_and(|status| status as u32 != 0)
            && self.image.binary.exits_with_status(callee)
            && !self.wrong.contains(&Guess::Exits(call.address()))
    }

    /// A call that is taken to exit, and that some way reaches without such a status.
    fn doubtful_exit(&self, code: &Code) -> Option<u64> {
        let (slicer, status) = (Slicer::new(self.image, code), self.image.convention.int_arguments[0]);
        let calls = code.blocks.iter().map(|block| block.insts.end - 1).filter(|_| !self.exits.is_empty());
        let mut exits = calls.filter(|&at| self.exits.contains(&code.insts[at].address()));
        let doubtful = exits.find(|&at| slicer.constant_in(status, Width::W32, at).is_none_or(|status| status == 0));
        doubtful.map(|at| code.insts[at].address())
    }

    /// Makes the last instruction a jump, if it is a call to a label of the function or a return to what that has pushed.
    #[inline]
    fn take_literally(&mut self, extent: &Range<u64>) {
        let at = self.insts.len() - 1;
        let inst = &mut self.insts[at];
        match inst.meaning().control {
            Control::Call(_) if let Some(label) = self.image.called_label(inst, extent) => {
                inst.make_push_and_jump(label)
            }
            Control::Return if self.wrong.contains(&Guess::Return(inst.address())) => {
                let pop = inst.make_pop_and_jump();
                self.insts.insert(at, Inst::new(pop, Flow::Next));
            }
            _ => {}
        }
    }

    #[inline]
    fn flow(&self, inst: &Instruction, extent: &Range<u64>) -> Flow {
        let image = self.image;
        let is_wrong = |guess: fn(u64) -> Guess| self.wrong.contains(&guess(inst.address()));
        let leaves = |target: u64| !self.home.contains(&target) && image.is_entry(target) && !is_wrong(Guess::TailCall);
        let target = || inst.target().filter(|target| self.home.contains(target)).or_else(|| image.destination(inst));
        match inst.meaning().control {
            Control::Next if is_wrong(Guess::Returns) && inst.is_system_call() => Flow::Exit,
            Control::Next | Control::Repeat { .. } => Flow::Next,
            Control::Trap if image.is_breakpoint(inst, extent) => Flow::Next,
            Control::Trap => Flow::Trap,
            Control::Return => Flow::Return,
            Control::Unknown => Flow::Unknown,
            Control::Call(_) => {
                let (target, is_last) = (image.destination(inst), image.is_past_end(inst.end(), extent));
                let returns =
                    !is_last && !is_wrong(Guess::Returns) && target.is_none_or(|target| image.returns(target));
                Flow::Call { target, tail: false, returns }
            }
            Control::Jump(_) => match target() {
                Some(target) if leaves(target) && inst.idiom != Idiom::CanaryBranch => {
                    Flow::Call { target: Some(target), tail: true, returns: image.returns(target) }
                }
                Some(target) => Flow::Jump(target),
                None => Flow::Computed,
            },
            Control::Branch(_) => match target() {
                // In a stripped file a fragment can look like a function, and to follow a jump is never wrong.
                Some(target) if leaves(target) && (image.given_name(target).is_some() || target == self.home.end) => {
                    Flow::BranchOut(target)
                }
                target => target.map_or(Flow::Unknown, Flow::Branch),
            },
        }
    }

    /// Moves what has been decoded into blocks.
    fn cut(&mut self) -> Code {
        let mut insts = std::mem::take(&mut self.insts);
        // Addresses count from the entry, and wrap round, so that its block comes first.
        let key = |address: u64| address.wrapping_sub(self.entry);
        if !insts.is_sorted_by_key(|inst| key(inst.address())) {
            insts.sort_by_key(|inst| key(inst.address()));
        }
        self.leaders.sort_unstable_by_key(|&leader| key(leader));
        self.leaders.dedup();
        let mut leaders = self.leaders.iter().peekable();
        let (mut blocks, mut starts) = (Vec::<Block>::new(), Vec::new());
        let mut continues_at = None;
        for (index, inst) in insts.iter_mut().enumerate() {
            let is_leader = leaders.next_if_eq(&&inst.address()).is_some();
            match blocks.last_mut() {
                Some(block) if !is_leader && continues_at == Some(inst.address()) => block.insts.end += 1,
                _ => {
                    blocks.push(Block::new(index));
                    starts.push(key(inst.address()));
                }
            }
            inst.block = BlockId::new(blocks.len() - 1);
            continues_at = (!inst.flow.ends_block()).then(|| inst.end());
        }
        let decoded = insts.len();
        let block_at = |address: u64| BlockId::new(starts.partition_point(|&start| start < key(address)));
        let (mut landings, mut landing_blocks) = (Vec::new(), FxHashMap::default());
        for index in 0..starts.len() {
            let last = &insts[blocks[index].insts.end - 1];
            let (flow, range, mut successors) = (last.flow, last.range(), SmallVec::new());
            let mut way_out = None;
            match flow {
                Flow::Jump(target) | Flow::Branch(target) => successors.push(block_at(target)),
                Flow::Table(table) => successors.extend(self.cases[table as usize].iter().map(|&(_, to)| block_at(to))),
                Flow::Goto(table) => {
                    successors.extend(self.cases[table as usize].iter().map(|&(_, to)| block_at(to)));
                    way_out = Some(Inst::new(last.instruction.clone(), Flow::Computed));
                }
                Flow::BranchOut(target) => {
                    let mut instruction = Instruction::empty(range.start, range.end.wrapping_sub(range.start) as u8);
                    let flow = match self.image.thunk_at(target).inspect(|thunk| thunk.apply(&mut instruction, false)) {
                        Some(Thunk::Return) => Flow::Return,
                        Some(Thunk::Jump(_)) => Flow::Call { target: None, tail: true, returns: true },
                        None => Flow::Call { target: Some(target), tail: true, returns: self.image.returns(target) },
                    };
                    way_out = Some(Inst::new(instruction, flow));
                }
                Flow::Call { .. } if let Some(landing) = self.landings.get(&range.start) => {
                    blocks[index].has_handler = true;
                    successors.push(*landing_blocks.entry(landing).or_insert_with(|| {
                        landings.push((insts.len(), landing.actions.clone()));
                        let instruction = Instruction::landing(range.clone(), landing.pushed);
                        let inst = Inst::new(instruction, landing.pad.map_or(Flow::Trap, Flow::Jump));
                        let block = add_block(&mut blocks, &mut insts, inst);
                        blocks[block.index()].successors.extend(landing.pad.map(block_at));
                        block
                    }));
                }
                _ => {}
            }
            successors.extend(way_out.map(|inst| add_block(&mut blocks, &mut insts, inst)));
            successors.extend(flow.falls_through().then(|| block_at(range.end)));
            blocks[index].successors = successors;
        }
        let cfg = Cfg::from_successors(blocks.len(), |block| blocks[block.index()].successors.iter().copied());
        Code {
            insts,
            blocks,
            cfg,
            tables: Vec::new(),
            decoded,
            landings,
            has_unread_handlers: self.handlers.has_unread,
        }
    }
}

/// Adds a block of one instruction that was not decoded.
fn add_block(blocks: &mut Vec<Block>, insts: &mut Vec<Inst>, inst: Inst) -> BlockId {
    let block = BlockId::new(blocks.len());
    blocks.push(Block::new(insts.len()));
    insts.push(Inst { block, ..inst });
    block
}
