//! The validator (IR verifier): widths, edges, names, and for SSA single definitions that dominate their uses.

use rustc_hash::FxHashSet;

use super::cfg::Cfg;
use super::dominators::Dominators;
use super::names::{is_free_name, is_identifier};
use super::{
    Arena, BlockId, Call, Callee, Class, Expr, ExprId, Form, Function, Intrinsic, LoadId, StackSlot, StmtKind,
    Terminator, VarId, Width,
};

/// The greatest height of one expression. It bounds every recursive walk.
pub const MAX_EXPR_DEPTH: usize = 200;
/// The most nodes in one expression, as printed.
pub const MAX_EXPR_SIZE: usize = 10_000;
/// The most blocks in one function.
pub const MAX_BLOCKS: usize = 500_000;

/// The first rule that a function breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Invalid {
    /// The block at fault.
    pub block: BlockId,
    /// The line at fault, counting the block's phis, statements and terminator from 0.
    pub line: usize,
    /// What is wrong.
    pub problem: String,
}

macro_rules! require {
    ($holds:expr, $($problem:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($problem)+));
        }
    };
}

impl Function {
    /// Checks every rule of the function's [`Form`]. Passes, printers and the interpreter expect a valid function.
    pub fn validate(&self) -> Result<(), Invalid> {
        let mut validator = Validator {
            function: self,
            at: (BlockId::ENTRY, 0),
            defined_at: vec![None; self.exprs.var_count()],
            loads: FxHashSet::default(),
        };
        let outcome = validator.run();
        outcome.map_err(|problem| Invalid { block: validator.at.0, line: validator.at.1, problem })
    }
}

impl Arena {
    /// Whether this is an expression of the arena that keeps the limits and the rules for widths.
    pub fn is_well_formed(&self, id: ExprId) -> bool {
        let mut holds =
            id.index() < self.expr_count() && self.depth(id) <= MAX_EXPR_DEPTH && self.size(id) <= MAX_EXPR_SIZE;
        if holds {
            self.walk(id, &mut |node| holds &= check_node(self, node).is_ok());
        }
        holds
    }
}

struct Validator<'a> {
    function: &'a Function,
    at: (BlockId, usize),
    /// Each variable's block, and the first line of it that may read the variable.
    defined_at: Vec<Option<(BlockId, usize)>>,
    loads: FxHashSet<LoadId>,
}

impl Validator<'_> {
    fn run(&mut self) -> Result<(), String> {
        let function = self.function;
        require!(!function.blocks.is_empty(), "the function has no block");
        require!(function.blocks.len() <= MAX_BLOCKS, "the function has more than {MAX_BLOCKS} blocks");
        check_stack_slots(&function.stack_slots)?;
        check_classes(function.params.iter().map(|param| (function.exprs.var_width(param.var), param.class)))?;
        check_results(function.results.iter().map(|slot| (slot.width, slot.class)))?;
        self.check_definitions()?;
        let cfg = Cfg::new(function);
        let dominators = Dominators::new(&cfg);
        for id in function.block_ids() {
            let block = &function[id];
            for (line, phi) in block.phis.iter().enumerate() {
                self.at = (id, line);
                require!(id != BlockId::ENTRY, "the entry block has a phi");
                let edges = phi.sources.iter().map(|(from, _)| from);
                require!(edges.eq(cfg.predecessors(id)), "a phi needs exactly one source for each predecessor");
                for &(from, source) in &phi.sources {
                    self.check_expr(source, (from, usize::MAX), &dominators)?;
                    require!(!function.exprs.may_fault(source), "a phi's source loads, or divides by a variable");
                    expect_width(&function.exprs, source, function.exprs.var_width(phi.dst))?;
                }
            }
            for (index, stmt) in block.stmts.iter().enumerate() {
                self.at = (id, block.phis.len() + index);
                let mut outcome = Ok(());
                stmt.for_each_expr(|expr| {
                    outcome = outcome.clone().and_then(|()| self.check_expr(expr, self.at, &dominators));
                });
                outcome?;
                check_stmt(&function.exprs, &stmt.kind)?;
                if stmt.as_intrinsic() == Some(Intrinsic::Threw) {
                    let last = block.stmts[..index].iter().rfind(|stmt| stmt.has_effect()).map(|stmt| &stmt.kind);
                    let may_throw =
                        matches!(last, Some(StmtKind::Call(call)) if matches!(call.callee, Callee::Address(_)));
                    require!(may_throw, "`threw` does not follow a call of a function");
                }
            }
            self.at = (id, block.phis.len() + block.stmts.len());
            block.terminator.exprs().iter().try_for_each(|&expr| self.check_expr(expr, self.at, &dominators))?;
            check_terminator(function, &block.terminator)?;
        }
        Ok(())
    }

    /// Finds the definitions, and checks the edges before any graph is built on them.
    fn check_definitions(&mut self) -> Result<(), String> {
        let function = self.function;
        let mut definitions: Vec<_> = function.params.iter().map(|param| (param.var, BlockId::ENTRY, 0)).collect();
        for id in function.block_ids() {
            let block = &function[id];
            definitions.extend(block.phis.iter().map(|phi| (phi.dst, id, 0)));
            for (index, stmt) in block.stmts.iter().enumerate() {
                stmt.for_each_def(|var| definitions.push((var, id, block.phis.len() + index + 1)));
            }
            self.at = (id, block.phis.len() + block.stmts.len());
            require!(block.terminator.successors().all(|to| to.index() < function.blocks.len()), "a target is missing");
        }
        let mut names = FxHashSet::default();
        for (count, (var, block, readable_from)) in definitions.into_iter().enumerate() {
            self.at = (block, readable_from.saturating_sub(1));
            let name = || function.exprs.var_name(var);
            if self.defined_at[var.index()].replace((block, readable_from)).is_some() {
                require!(
                    function.form == Form::Mutable && count >= function.params.len(),
                    "`{}` is defined twice",
                    name()
                );
            } else {
                let (stem, version) = function.exprs.var_name_parts(var);
                require!(version.is_some() || is_free_name(stem), "{stem:?} cannot name a variable");
                require!(is_identifier(stem), "{stem:?} cannot name a variable");
                require!(names.insert((stem, version)), "two variables are named `{}`", name());
            }
        }
        Ok(())
    }

    fn check_expr(&mut self, id: ExprId, at: (BlockId, usize), dominators: &Dominators) -> Result<(), String> {
        let exprs = &self.function.exprs;
        require!(exprs.depth(id) <= MAX_EXPR_DEPTH, "an expression is more than {MAX_EXPR_DEPTH} levels deep");
        require!(exprs.size(id) <= MAX_EXPR_SIZE, "an expression has more than {MAX_EXPR_SIZE} nodes");
        exprs[id].operands().try_for_each(|operand| self.check_expr(operand, at, dominators))?;
        match exprs[id] {
            Expr::Var(var) => self.check_use(var, at, dominators)?,
            Expr::Frame(slot) => {
                require!(
                    slot.index() < self.function.stack_slots.len().max(1),
                    "there is no stack slot {}",
                    slot.index()
                );
            }
            Expr::Load(_, load) => {
                require!(self.loads.insert(load), "one load occurs twice");
            }
            _ => {}
        }
        check_node(exprs, id)
    }

    fn check_use(&self, var: VarId, (block, line): (BlockId, usize), dominators: &Dominators) -> Result<(), String> {
        let name = || self.function.exprs.var_name(var);
        let (home, readable_from) =
            self.defined_at[var.index()].ok_or_else(|| format!("`{}` is never defined", name()))?;
        let reaches = if home == block { readable_from <= line } else { dominators.dominates(home, block) };
        let exempt = self.function.form == Form::Mutable || (home != block && !dominators.is_reachable(block));
        require!(reaches || exempt, "the definition of `{}` does not dominate this use", name());
        Ok(())
    }
}

fn check_stack_slots(slots: &[StackSlot]) -> Result<(), String> {
    require!(slots.iter().all(|slot| slot.align.is_power_of_two()), "an alignment is not a power of two");
    require!(
        slots.iter().all(|slot| slot.offset.checked_add_unsigned(slot.size).is_some()),
        "a stack slot is too large"
    );
    let mut ranges: Vec<_> = slots.iter().map(StackSlot::offsets).filter(|offsets| !offsets.is_empty()).collect();
    ranges.sort_unstable_by_key(|offsets| offsets.start);
    require!(ranges.is_sorted_by(|a, b| a.end <= b.start), "two stack slots overlap");
    Ok(())
}

fn check_classes(mut values: impl Iterator<Item = (Width, Class)>) -> Result<(), String> {
    let fits = values.all(|(width, class)| (width == Width::W80) == (class == Class::Extended));
    require!(fits, "a value of 80 bits, and no other, is passed as a `long double`");
    Ok(())
}

fn check_results(results: impl ExactSizeIterator<Item = (Width, Class)> + Clone) -> Result<(), String> {
    let extended = results.clone().filter(|&(_, class)| class == Class::Extended).count();
    require!(
        extended == 0 || extended == results.len() && extended <= 2,
        "a `long double` is returned alone, or with one more"
    );
    check_classes(results)
}

fn expect_width(exprs: &Arena, id: ExprId, wanted: Width) -> Result<(), String> {
    require!(exprs.width(id) == wanted, "a {}-bit value stands where {wanted} bits are needed", exprs.width(id));
    Ok(())
}

/// Checks the widths of one node against its operands'.
pub(super) fn check_node(exprs: &Arena, id: ExprId) -> Result<(), String> {
    let width = exprs.width(id);
    match exprs[id] {
        Expr::Var(_) | Expr::Undefined => {}
        Expr::Const(pattern) => {
            require!(pattern <= width.mask(), "a constant does not fit in {width} bits");
        }
        Expr::Symbol(_) | Expr::Frame(_) => expect_width(exprs, id, Width::W64)?,
        Expr::Load(address, _) => check_access(exprs, address, width)?,
        Expr::Unary(op, a) => {
            require!(op.accepts(exprs.width(a), width), "`{op}` does not go from {} to {width} bits", exprs.width(a));
        }
        Expr::Binary(op, a, b) => {
            let (left, right) = (exprs.width(a), exprs.width(b));
            require!(op.accepts(left, right), "`{op}` does not take operands of {left} and {right} bits");
            expect_width(exprs, id, op.result_width(right))?;
        }
        Expr::Ternary(op, a, b, c) => {
            require!(op.accepts(width), "`{op}` does not take operands of {width} bits");
            [a, b, c].into_iter().try_for_each(|operand| expect_width(exprs, operand, width))?;
        }
        Expr::Select(condition, a, b) => {
            expect_width(exprs, condition, Width::W1)?;
            expect_width(exprs, a, width)?;
            expect_width(exprs, b, width)?;
        }
    }
    Ok(())
}

fn check_access(exprs: &Arena, address: ExprId, width: Width) -> Result<(), String> {
    require!(width > Width::W1, "memory holds whole bytes, not single bits");
    expect_width(exprs, address, Width::W64)
}

fn check_stmt(exprs: &Arena, kind: &StmtKind) -> Result<(), String> {
    match kind {
        StmtKind::Assign { dst, value } => expect_width(exprs, *value, exprs.var_width(*dst)),
        StmtKind::Store { address, value } => check_access(exprs, *address, exprs.width(*value)),
        StmtKind::Call(call) => {
            require!(
                call.named_args.is_none_or(|named| usize::from(named) <= call.args.len()),
                "a named argument is missing"
            );
            if !matches!(call.callee, Callee::Intrinsic(_)) {
                check_classes(call.args.iter().map(|&(arg, class)| (exprs.width(arg), class)))?;
            }
            if let Callee::Address(_) = call.callee {
                check_results(call.results.iter().map(|&(result, class)| (exprs.var_width(result), class)))?;
            }
            match call.callee {
                Callee::Address(address) => expect_width(exprs, address, Width::W64),
                Callee::Intrinsic(intrinsic) => check_intrinsic(exprs, intrinsic, call),
                Callee::Opaque(_) => Ok(()),
            }
        }
    }
}

fn check_intrinsic(exprs: &Arena, intrinsic: Intrinsic, call: &Call) -> Result<(), String> {
    use Intrinsic::*;
    let (word, vector) = (Width::W64, Width::W128);
    let value = call.args.get(1).map_or(word, |&(arg, _)| exprs.width(arg)).max(Width::W8);
    let loaded = call.results.first().map_or(word, |&(result, _)| exprs.var_width(result)).max(Width::W8);
    let mut words = smallvec::SmallVec::<[Width; 8]>::from_elem(word, call.args.len());
    let (args, results): (&[Width], &[Width]) = match intrinsic {
        AtomicExchange | AtomicAdd | AtomicSubtractFrom | AtomicAnd | AtomicOr | AtomicXor => {
            (&[word, value], &[value])
        }
        AtomicCompareExchange => (&[word, value, value], &[value]),
        Fence => (&[], &[]),
        CopyForward(_) => (&[word, word, word], &[]),
        Fill => (&[word, value, word], &[]),
        Allocate => (&[word], &[word]),
        VariadicArea | StackSave | Selector => (&[], &[word]),
        StackRestore => (&[word], &[]),
        VolatileLoad => (&[word], &[loaded]),
        VolatileStore => (&[word, value], &[]),
        SystemCall => {
            let narrow = call.args.iter().map(|&(arg, _)| exprs.width(arg) == Width::W32).enumerate();
            words = narrow.map(|(at, is_narrow)| if is_narrow && at > 0 { Width::W32 } else { word }).collect();
            words.resize(words.len().clamp(1, 7), word);
            (&words, &[word])
        }
        Threw => (&[], &[Width::W1]),
        Catch | Cleanup => (&words, &[word]),
        MaskedLoad(_) => (&[word, vector], &[vector]),
        MaskedStore(_) => (&[word, vector, vector], &[]),
        Gather(..) => (&[word, vector, vector, word], &[vector]),
        Pin => (&[loaded], &[loaded]),
        Operation(operation) => operation.kind.signature(),
    };
    let fits = call.args.iter().map(|&(arg, _)| exprs.width(arg)).eq(args.iter().copied())
        && call.results.iter().map(|&(result, _)| exprs.var_width(result)).eq(results.iter().copied());
    let is_lane = |lane| (Width::W8..=word).contains(&lane);
    let is_integer = match intrinsic {
        CopyForward(width) => !matches!(width, Width::W1 | Width::W80),
        MaskedLoad(lane) | MaskedStore(lane) => is_lane(lane),
        Gather(lane, index) => is_lane(lane) && is_lane(index),
        VolatileStore | Operation(_) => true,
        _ => value != Width::W80,
    };
    require!(fits && is_integer, "`{intrinsic}` takes other arguments or gives other results");
    Ok(())
}

fn check_terminator(function: &Function, terminator: &Terminator) -> Result<(), String> {
    let exprs = &function.exprs;
    match terminator {
        Terminator::Branch { condition, .. } => expect_width(exprs, *condition, Width::W1)?,
        Terminator::Switch { value, cases, .. } => {
            let width = exprs.width(*value);
            require!(width <= Width::W64, "a switch takes at most 64 bits");
            require!(cases.is_sorted_by(|a, b| a.0 < b.0), "a switch's cases repeat or are out of order");
            require!(
                cases.iter().all(|&(case, _)| u128::from(case) <= width.mask()),
                "a case does not fit in {width} bits"
            );
        }
        Terminator::Return(values) => {
            require!(values.len() == function.results.len(), "the function returns {} values", function.results.len());
            values
                .iter()
                .zip(&function.results)
                .try_for_each(|(&value, slot)| expect_width(exprs, value, slot.width))?;
        }
        Terminator::Jump(_) | Terminator::Trap | Terminator::Unreachable => {}
    }
    Ok(())
}
