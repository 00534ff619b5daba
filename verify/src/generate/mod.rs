//! Valid functions, made or mutated as a stream of bytes directs. The property tests and the fuzzers share them.
//!
//! They have loops, irreducible ones too, aliasing loads and stores, stack slots, calls, handlers, volatile accesses,
//! repeated expressions, instances of
//! the simplifier's rules, and division idioms that are right or nearly so. Some start from a shape that a compiler's
//! back end leaves, such as a jump table or a rotated loop.

pub mod c;
mod expressions;
mod forgery;
mod idioms;
mod lowered;
mod obfuscated;
mod prune;
mod tampering;

use arbitrary::Unstructured;
use minidec::ir::{
    BinaryOp, BlockId, Call, Callee, Class, Condition, ExprId, Form, Function, Intrinsic, Param, Slot, StackSlot, Stmt,
    StmtKind, Symbol, SymbolKind, Terminator, UnaryOp, VarId, Width,
};

pub use self::forgery::{Forgery, forgery};
pub use self::obfuscated::{flattened, mba_pair, obfuscated};
pub use self::prune::prune;
pub use self::tampering::tamper;

const COMMON_WIDTHS: [Width; 10] = {
    use Width::*;
    [W32, W64, W32, W64, W32, W64, W8, W16, W1, W128]
};

/// A valid function before SSA.
pub fn function(bytes: &[u8]) -> Function {
    if let [rest @ .., kind] = bytes
        && kind % 6 == 5
    {
        return lowered(rest);
    }
    let stack_slots = [-32..0, -64..-32].map(StackSlot::covering).into();
    let mut function = Function { name: "generated".into(), stack_slots, ..Function::default() };
    Generator::new(&mut function, bytes).fill();
    function
}

/// A valid function before SSA, in a shape that `prepare_for_c` looks for or close to one. Every other one is mutated.
pub fn lowered(bytes: &[u8]) -> Function {
    let mut bytes = Unstructured::new(bytes);
    let mut function = lowered::function(&mut bytes);
    if bytes.arbitrary().unwrap_or(false) {
        mutate(&mut function, bytes.take_rest());
    }
    function
}

/// [`function`] from the bytes that a seed gives.
pub fn from_seed(seed: u64) -> Function {
    function(&seeded_bytes(seed))
}

/// Enough random bytes for one function.
pub fn seeded_bytes(seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; 4096];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Makes a few random changes to a valid function. It stays valid, but may leave SSA.
pub fn mutate(function: &mut Function, bytes: &[u8]) {
    let mut mutated = function.clone();
    mutated.form = Form::Mutable;
    let mut generator = Generator::new(&mut mutated, bytes);
    (0..=generator.below(4)).for_each(|_| generator.mutate());
    if mutated.validate().is_ok() {
        *function = mutated;
    }
}

fn intrinsic(intrinsic: Intrinsic, args: &[ExprId], results: &[VarId]) -> StmtKind {
    StmtKind::Call(Box::new(Call::new(Callee::Intrinsic(intrinsic), args, results)))
}

struct Generator<'a> {
    function: &'a mut Function,
    bytes: Unstructured<'a>,
    vars: Vec<VarId>,
    /// Expressions without loads, to be evaluated again.
    seen: Vec<ExprId>,
    /// Assignments that go before the statement that is being made.
    prelude: Vec<Stmt>,
}

impl<'a> Generator<'a> {
    fn new(function: &'a mut Function, bytes: &'a [u8]) -> Generator<'a> {
        let mut vars: Vec<_> = function.params.iter().map(|param| param.var).collect();
        let mut seen = Vec::new();
        for block in &function.blocks {
            vars.extend(block.phis.iter().map(|phi| phi.dst));
            block.stmts.iter().for_each(|stmt| stmt.for_each_def(|var| vars.push(var)));
            block.for_each_expr(|expr| seen.extend((!function.exprs.has_load(expr)).then_some(expr)));
        }
        Generator { function, bytes: Unstructured::new(bytes), vars, seen, prelude: Vec::new() }
    }

    /// Zero once the bytes run out, so the first choice everywhere is the one that ends the recursion.
    fn below(&mut self, count: usize) -> usize {
        self.bytes.choose_index(count).unwrap_or(0)
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn width(&mut self) -> Width {
        self.pick(&COMMON_WIDTHS)
    }

    fn fresh_var(&mut self, width: Width) -> VarId {
        let stem = self.function.exprs.stem("v");
        let var = self.function.exprs.new_var(stem, width);
        self.vars.push(var);
        var
    }

    fn existing_var(&mut self, width: Width) -> Option<VarId> {
        let fitting: Vec<_> =
            self.vars.iter().copied().filter(|&var| self.function.exprs.var_width(var) == width).collect();
        (!fitting.is_empty()).then(|| self.pick(&fitting))
    }

    fn destination(&mut self, width: Width) -> VarId {
        self.existing_var(width).filter(|_| !self.one_in(3)).unwrap_or_else(|| self.fresh_var(width))
    }

    /// Gives the value a statement of its own, and a variable.
    fn name(&mut self, value: ExprId) -> ExprId {
        let var = self.fresh_var(self.function.exprs.width(value));
        self.prelude.push(Stmt::assign(var, value, 0));
        self.function.exprs.var(var)
    }

    fn symbol(&mut self, kind: SymbolKind) -> ExprId {
        let index = self.below(2);
        let (name, base) = if kind == SymbolKind::Function { ("callee", 0x1000) } else { ("global", 0x8000) };
        let symbol = Symbol::new(format!("{name}{index}"), base + 0x100 * index as u64, kind);
        self.function.exprs.symbol(symbol)
    }

    fn fill(&mut self) {
        for index in 0..2 + self.below(4) {
            let width = COMMON_WIDTHS[..2].get(index).copied().unwrap_or_else(|| self.pick(&COMMON_WIDTHS[..8]));
            let var = self.function.exprs.var_called(&format!("p{index}"), width);
            self.function
                .params
                .push(Param { is_passed_on: index > 1 && width == Width::W64, ..Param::new(var, Class::Int) });
            self.vars.push(var);
        }
        let width = self.pick(&COMMON_WIDTHS[..8]);
        self.function.results.push(Slot { width, class: Class::Int });
        (0..=self.below(9)).for_each(|_| _ = self.function.add_block());
        // Nothing else writes this variable, so most loops end.
        let laps = self.function.exprs.var_called("laps", Width::W8);
        let zero = self.function.exprs.constant(0, Width::W8);
        self.prelude.push(Stmt::assign(laps, zero, 0));
        let flags = self.function.exprs.var_called("flags", Width::W8);
        let count = self.function.blocks.len();
        for block in self.function.block_ids() {
            if (block == BlockId::ENTRY || self.one_in(3))
                && let Some(value) = self.flags(Width::W8)
            {
                self.prelude.push(Stmt::assign(flags, value, 0));
            }
            (0..self.pick(&[0, 0, 1, 2, 3, 4, 5, 7])).for_each(|_| self.statement());
            self.function[block].terminator = self.terminator(block, count, laps, flags);
            self.function[block].stmts = std::mem::take(&mut self.prelude);
        }
    }

    fn statement(&mut self) {
        let (width, choice) = (self.width(), self.below(14));
        let width = if matches!(choice, 0 | 8 | 12) && self.one_in(5) { Width::W80 } else { width };
        let kind = match choice {
            0..=6 => {
                let value = self.expr(width, 3);
                StmtKind::Assign { dst: self.destination(width), value }
            }
            7 => return self.twin_counters(width.max(Width::W8)),
            8 | 9 => StmtKind::Store { address: self.address(), value: self.expr(width.max(Width::W8), 2) },
            12 => self.volatile_access(width.max(Width::W8)),
            13 if self.one_in(3) => return self.stack_scope(),
            _ => StmtKind::Call(Box::new(self.call(width.clamp(Width::W8, Width::W64)))),
        };
        self.prelude.push(Stmt { kind, origin: 0 });
    }

    fn volatile_access(&mut self, width: Width) -> StmtKind {
        match (self.address(), self.one_in(2)) {
            (address, true) => intrinsic(Intrinsic::VolatileLoad, &[address], &[self.destination(width)]),
            (address, false) => intrinsic(Intrinsic::VolatileStore, &[address, self.expr(width, 1)], &[]),
        }
    }

    /// A variable that no random expression reads.
    fn private_var(&mut self, width: Width) -> VarId {
        let stem = self.function.exprs.stem("own");
        self.function.exprs.new_var(stem, width)
    }

    /// A statement between a mark of the stack and its release.
    fn stack_scope(&mut self) {
        let mark = self.private_var(Width::W64);
        self.prelude.push(Stmt { kind: intrinsic(Intrinsic::StackSave, &[], &[mark]), origin: 0 });
        self.statement();
        let kind = intrinsic(Intrinsic::StackRestore, &[self.function.exprs.var(mark)], &[]);
        self.prelude.push(Stmt { kind, origin: 0 });
    }

    /// A call, and a branch to a new handler that goes on to `rejoin`.
    fn invoke(&mut self, normal: BlockId, rejoin: BlockId) -> Terminator {
        let call = self.function_call(Width::W32);
        let (threw, handler) = (self.private_var(Width::W1), self.function.add_block());
        let stmts = [StmtKind::Call(Box::new(call)), intrinsic(Intrinsic::Threw, &[], &[threw])];
        self.prelude.extend(stmts.map(|kind| Stmt { kind, origin: 0 }));
        let (pad, any) =
            (self.pick(&[Intrinsic::Catch, Intrinsic::Cleanup]), self.function.exprs.constant(0, Width::W64));
        // The exception is an address, which arithmetic on random values would not respect.
        let (exception, selector) = (self.private_var(Width::W64), self.destination(Width::W64));
        let stmts = [intrinsic(pad, &[any], &[exception]), intrinsic(Intrinsic::Selector, &[], &[selector])];
        self.function[handler].stmts = stmts.map(|kind| Stmt { kind, origin: 0 }).into();
        self.function[handler].terminator = Terminator::Jump(rejoin);
        Terminator::Branch { condition: self.function.exprs.var(threw), then: handler, otherwise: normal }
    }

    /// Gives two variables the same start, or the same step.
    fn twin_counters(&mut self, width: Width) {
        let (start, step, restart) = (self.constant(width), self.constant(width), self.one_in(3));
        for _ in 0..2 {
            let var = self.existing_var(width).unwrap_or_else(|| self.fresh_var(width));
            let exprs = &mut self.function.exprs;
            let value = if restart { start } else { exprs.binary(BinaryOp::Add, exprs.var(var), step) };
            self.prelude.push(Stmt::assign(var, value, 0));
        }
    }

    fn call(&mut self, width: Width) -> Call {
        let (intrinsic, args, width) = match self.below(12) {
            9 => (Intrinsic::SystemCall, [self.constant(Width::W64), self.address()], Width::W64),
            10 | 11 => {
                let atomic = self.pick(&[Intrinsic::AtomicAdd, Intrinsic::AtomicExchange, Intrinsic::AtomicOr]);
                (atomic, [self.address(), self.expr(width, 1)], width)
            }
            _ => return self.function_call(width),
        };
        Call::new(Callee::Intrinsic(intrinsic), &args, &[self.destination(width)])
    }

    fn function_call(&mut self, width: Width) -> Call {
        let args: Vec<_> =
            (0..self.below(4)).map(|_| if self.one_in(4) { self.address() } else { self.expr(width, 2) }).collect();
        let callee = Callee::Address(self.symbol(SymbolKind::Function));
        Call::new(callee, &args, self.one_in(2).then(|| self.destination(width)).as_slice())
    }

    fn terminator(&mut self, block: BlockId, count: usize, laps: VarId, flags: VarId) -> Terminator {
        let at = block.index();
        let later = |generator: &mut Self| BlockId::new(at + 1 + generator.below(count - at - 1));
        let next = BlockId::new(at + 1);
        match if at + 1 == count { 0 } else { 1 + self.below(22) } {
            1..=3 => Terminator::Jump(later(self)),
            4 | 5 => {
                let (asked, otherwise, exprs) = (self.pick(&Condition::all()), later(self), &mut self.function.exprs);
                Terminator::Branch {
                    condition: exprs.unary(UnaryOp::Cond(asked), exprs.var(flags)),
                    then: next,
                    otherwise,
                }
            }
            6..=11 => Terminator::Branch { condition: self.expr(Width::W1, 2), then: next, otherwise: later(self) },
            12..=15 => {
                let exprs = &mut self.function.exprs;
                let counted = exprs.binary_const(BinaryOp::Add, exprs.var(laps), 1);
                let condition = exprs.binary_const(BinaryOp::LtU, exprs.var(laps), 5);
                self.prelude.push(Stmt::assign(laps, counted, 0));
                Terminator::Branch { condition, then: BlockId::new(at - self.below(at.max(1))), otherwise: next }
            }
            16 => Terminator::Branch {
                condition: self.expr(Width::W1, 2),
                then: BlockId::new(self.below(count)),
                otherwise: next,
            },
            17 | 18 => {
                let width = self.pick(&COMMON_WIDTHS[..8]);
                let cases = (0..self.below(5) as u64).map(|case| (case, later(self))).collect();
                Terminator::Switch { value: self.expr(width, 1), cases, default: next }
            }
            19 if at > 0 => Terminator::Trap,
            21 | 22 => {
                let rejoin = later(self);
                self.invoke(next, rejoin)
            }
            _ => self.ret(),
        }
    }

    /// Returns a mix of a few variables, so that most of the function is live.
    fn ret(&mut self) -> Terminator {
        let slots = self.function.results.clone();
        let value = |slot: Slot| {
            (0..self.below(5)).fold(self.expr(slot.width, 2), |mix, _| {
                let Some(var) = self.integer_var() else { return mix };
                let exprs = &mut self.function.exprs;
                let more = exprs.resize(exprs.var(var), slot.width);
                exprs.binary(BinaryOp::Xor, mix, more)
            })
        };
        Terminator::Return(slots.into_iter().map(value).collect())
    }

    fn mutate(&mut self) {
        let block = BlockId::new(self.below(self.function.blocks.len()));
        let line = self.below(self.function[block].stmts.len() + 1);
        match self.below(8) {
            0..=2 => self.statement(),
            3..=5 => match self.function[block].stmts.get(line).cloned() {
                Some(mut stmt) => {
                    stmt.map_exprs(|expr| self.vary(expr));
                    self.function[block].stmts[line] = stmt;
                }
                None => {
                    let mut terminator = self.function[block].terminator.clone();
                    terminator.map_exprs(|expr| self.vary(expr));
                    self.function[block].terminator = terminator;
                }
            },
            6 if line < self.function[block].stmts.len() => _ = self.function[block].stmts.remove(line),
            _ => self.add_branch(block, line),
        }
        let (prelude, stmts) = (std::mem::take(&mut self.prelude), &mut self.function[block].stmts);
        stmts.splice(line.min(stmts.len())..line.min(stmts.len()), prelude);
    }

    /// Cuts a block in two, and lets the first half branch to the second or to some other block.
    fn add_branch(&mut self, block: BlockId, line: usize) {
        let rest = self.function.add_block();
        let (condition, then) = (self.expr(Width::W1, 2), BlockId::new(self.below(rest.index() + 1)));
        let function = &mut *self.function;
        function[rest].stmts = function[block].stmts.split_off(line);
        let branch = Terminator::Branch { condition, then, otherwise: rest };
        function[rest].terminator = std::mem::replace(&mut function[block].terminator, branch);
        for id in function.block_ids() {
            for phi in &mut function[id].phis {
                phi.sources.iter_mut().filter(|(from, _)| *from == block).for_each(|(from, _)| *from = rest);
                phi.sources.extend(phi.sources.first().filter(|_| id == then).map(|&(_, source)| (block, source)));
                phi.sources.sort_unstable_by_key(|&(from, _)| from);
            }
        }
    }
}
