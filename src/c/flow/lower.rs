//! SSA destruction: webs become locals, and phis become copies on edges, which are split where they are critical.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::choices::kept_choices;
use super::graph::{Block, Exit};
use super::numbers::numeric_phis;
use crate::analysis::{Cfg, Copies, Move, Uses, Webs};
use crate::c::tree::{Call, Callee, Kind, LocalId, NodeId, Offset, Param, Position, Region, Tree, Version};
use crate::ir::{
    self, BlockId, Expr, ExprId, Function, Intrinsic, StackSlot, StackSlotId, StmtKind, SymbolId, Terminator, UnaryOp,
    VarId, Width,
};
use crate::passes::ByteRun;

/// The largest statement that is moved into the next one.
const MAX_INLINED: usize = 24;
/// The largest step of a [`Version::Counter`].
const MAX_COUNTER_STEP: i128 = 16;

pub fn lower(function: Function, webs: Option<Webs>) -> (Tree, Vec<Block>) {
    let cfg = Cfg::new(&function);
    let vars = function.exprs.var_count();
    let mut lowering = Lowering {
        function: &function,
        cfg: &cfg,
        webs: webs.unwrap_or_else(|| Webs::new(&function, &cfg)),
        locals: vec![None; vars],
        versions: (0..vars as u32).map(Version::Opaque).collect(),
        uses: Uses::new(&function),
        symbols: FxHashMap::default(),
        stack_slots: FxHashMap::default(),
        edges: FxHashMap::default(),
        tree: Tree::default(),
        blocks: function
            .block_ids()
            .map(|id| Block { stmts: Vec::new(), exit: Exit::Jump(id), canonical: id })
            .collect(),
    };
    lowering.survey();
    lowering.tree.results.clone_from(&function.results);
    for param in &function.params {
        let local = lowering.local(param.var);
        let ir::Param { class, is_passed_on, .. } = *param;
        lowering.tree.params.push(Param { local, class, name: param.source_name.clone(), is_passed_on });
    }
    cfg.reverse_postorder().iter().for_each(|&block| lowering.block(block));
    let mut named: Vec<_> = function.exprs.source.variables.iter().collect();
    named.sort_unstable_by_key(|(var, source)| (source.is_parameter, **var));
    let local = |(&var, source): (&VarId, &std::sync::Arc<crate::ir::SourceVariable>)| {
        Some((lowering.locals[lowering.webs.leader(var).index()]?, source.clone()))
    };
    let mut sources: Vec<_> = named.into_iter().filter_map(local).collect();
    sources.sort_by_key(|source| source.0);
    sources.dedup_by_key(|source| source.0);
    let Lowering { mut tree, blocks, .. } = lowering;
    (tree.sources, tree.source) = (sources, function.exprs.source);
    (tree, blocks)
}

struct Lowering<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    webs: Webs,
    /// The local of each web.
    locals: Vec<Option<LocalId>>,
    versions: Vec<Version>,
    uses: Uses,
    symbols: FxHashMap<SymbolId, u32>,
    stack_slots: FxHashMap<StackSlotId, u32>,
    /// The first block made for each set of copies on the way to a block.
    edges: FxHashMap<(BlockId, Copies), BlockId>,
    tree: Tree,
    blocks: Vec<Block>,
}

impl Lowering<'_> {
    /// Makes room for the nodes, and finds the counters and the other phis that are numbers.
    fn survey(&mut self) {
        let (function, exprs) = (self.function, &self.function.exprs);
        let blocks = || self.cfg.reverse_postorder().iter().map(|&block| &function[block]);
        let (mut definitions, mut nodes) = (vec![None; exprs.var_count()], 0);
        for block in blocks() {
            let mut count = |expr| nodes += exprs.size(expr) + 1;
            block.phis.iter().flat_map(|phi| &phi.sources).for_each(|&(_, source)| count(source));
            block.for_each_expr(count);
            let assignments = block.stmts.iter().filter_map(ir::Stmt::as_assign);
            assignments.for_each(|(dst, value)| definitions[dst.index()] = Some(value));
        }
        self.tree.reserve(nodes);
        self.tree.numeric_phis = numeric_phis(exprs, blocks().flat_map(|block| &block.phis), &definitions);
        blocks()
            .flat_map(|block| &block.phis)
            .for_each(|phi| self.versions[phi.dst.index()] = Version::Joined(phi.dst.index() as u32));
        for phi in blocks().flat_map(|block| &block.phis).filter(|phi| exprs.var_width(phi.dst) == Width::W64) {
            let counts = |&(_, source): &(BlockId, ExprId)| {
                let value = exprs.as_var(source).and_then(|var| definitions[var.index()]).unwrap_or(source);
                let (base, step) = exprs.split_offset(value);
                match exprs[base] {
                    _ if !(0..=MAX_COUNTER_STEP).contains(&step) => false,
                    Expr::Const(start) => start <= Width::W32.mask(),
                    Expr::Unary(UnaryOp::Zext, _) => true,
                    Expr::Var(var) => var == phi.dst,
                    _ => false,
                }
            };
            if phi.sources.iter().all(counts) {
                self.versions[phi.dst.index()] = Version::Counter;
            }
        }
    }

    fn local(&mut self, var: VarId) -> LocalId {
        let width = self.function.exprs.var_width(var);
        *self.locals[self.webs.leader(var).index()].get_or_insert_with(|| self.tree.new_local(width))
    }

    fn region(&mut self, expr: ExprId) -> Option<Region> {
        match self.function.exprs[expr] {
            Expr::Frame(slot) => Some(Region::Frame(*self.stack_slots.entry(slot).or_insert_with(|| {
                let declared = self.function.stack_slots.get(slot.index()).cloned();
                self.tree.stack_slots.push(declared.unwrap_or(StackSlot::covering(0..0)));
                self.tree.stack_slots.len() as u32 - 1
            }))),
            Expr::Symbol(symbol) => Some(Region::Symbol(*self.symbols.entry(symbol).or_insert_with(|| {
                self.tree.symbols.push(self.function.exprs[symbol].clone());
                self.tree.symbols.len() as u32 - 1
            }))),
            _ => None,
        }
    }

    fn expr(&mut self, id: ExprId) -> NodeId {
        let exprs = &self.function.exprs;
        let (base, offset) = exprs.split_offset(id);
        let kind = match (self.region(base), exprs[id]) {
            (Some(region), _) => Kind::Address(region, Offset(offset as i64)),
            (_, Expr::Const(pattern)) => self.tree.constant(pattern),
            (_, Expr::Undefined | Expr::Symbol(_) | Expr::Frame(_)) => self.tree.undefined(),
            (_, Expr::Var(var)) => Kind::Local(self.local(var), self.versions[var.index()]),
            (_, Expr::Load(address, _)) => Kind::Load { address: self.expr(address), volatile: false },
            (_, Expr::Unary(op, a)) => Kind::Unary(op, self.expr(a)),
            (_, Expr::Binary(op, a, b)) => Kind::Binary(op, self.expr(a), self.expr(b)),
            (_, Expr::Ternary(op, a, b, c)) => Kind::Ternary(op, self.expr(a), self.expr(b), self.expr(c)),
            (_, Expr::Select(a, b, c)) => Kind::Select(self.expr(a), self.expr(b), self.expr(c)),
        };
        self.tree.push(kind, exprs.width(id))
    }

    fn assign(&mut self, local: LocalId, value: NodeId) -> NodeId {
        self.tree.push(Kind::Assign(local, value), self.tree.width(value))
    }

    fn store(&mut self, address: ExprId, value: ExprId, volatile: bool) -> NodeId {
        let (address, value) = (self.expr(address), self.expr(value));
        self.tree.push(Kind::Store { address, value, volatile }, self.tree.width(value))
    }

    /// Lowers a statement, and gives the variable that it assigns.
    fn stmt(&mut self, stmt: &StmtKind) -> (NodeId, Option<VarId>) {
        let (value, dst) = match stmt {
            StmtKind::Assign { dst, value } => (self.expr(*value), Some(*dst)),
            StmtKind::Store { address, value } => (self.store(*address, *value, false), None),
            StmtKind::Call(call) => match call.callee {
                ir::Callee::Intrinsic(Intrinsic::VolatileStore) => {
                    (self.store(call.args[0].0, call.args[1].0, true), None)
                }
                ir::Callee::Intrinsic(Intrinsic::VolatileLoad) => {
                    let (address, dst) = (self.expr(call.args[0].0), call.results[0].0);
                    let load =
                        self.tree.push(Kind::Load { address, volatile: true }, self.function.exprs.var_width(dst));
                    (load, (self.uses[dst] > 0).then_some(dst))
                }
                _ => self.call(call),
            },
        };
        let Some(dst) = dst else { return (value, None) };
        self.versions[dst.index()] = Version::Of(value);
        let local = self.local(dst);
        (self.assign(local, value), Some(dst))
    }

    fn call(&mut self, call: &ir::Call) -> (NodeId, Option<VarId>) {
        let callee = match &call.callee {
            ir::Callee::Address(address) => Callee::Address(self.expr(*address)),
            ir::Callee::Intrinsic(intrinsic) => Callee::Intrinsic(*intrinsic),
            ir::Callee::Opaque(name) => Callee::Opaque(name.clone()),
        };
        let args = call.args.iter().map(|&(arg, class)| (self.expr(arg), class)).collect();
        let results = Position::of(call.results.iter().map(|result| result.1)).zip(call.results.iter().map(|r| r.0));
        let used: SmallVec<[_; 2]> = results.filter(|(_, var)| self.uses[*var] > 0).collect();
        let (only, outputs) = match used[..] {
            [only] => (Some(only), Vec::new()),
            _ => (None, used.iter().map(|&(position, var)| (position, self.local(var))).collect()),
        };
        let (value, dst) = only.unzip();
        let results = call
            .results
            .iter()
            .map(|&(var, class)| ir::Slot { width: self.function.exprs.var_width(var), class })
            .collect();
        self.tree.calls.push(Call { callee, args, named_args: call.named_args, results, value, outputs });
        let width = dst.map_or(Width::W1, |var| self.function.exprs.var_width(var));
        (self.tree.push(Kind::Call(self.tree.calls.len() as u32 - 1), width), dst)
    }

    fn byte_run(&mut self, address: ExprId, run: ByteRun) -> NodeId {
        let (args, results, outputs) = (smallvec![(self.expr(address), ir::Class::Int)], SmallVec::new(), Vec::new());
        let callee = Callee::Write(Box::new(run));
        self.tree.calls.push(Call { callee, args, named_args: None, results, value: None, outputs });
        self.tree.push(Kind::Call(self.tree.calls.len() as u32 - 1), Width::W1)
    }

    /// Moves the last statement into `user` if that is the only use of its variable. What will be an `if` that assigns
    /// keeps its statement and its operands.
    fn inline(&mut self, stmts: &mut Vec<NodeId>, assigned: Option<VarId>, user: NodeId) {
        let is_read = |node: NodeId, local| matches!(self.tree[node], Kind::Local(read, _) if read == local);
        // Unlike a call, `va_arg` is in no order with a store around it.
        let is_fetch = |kind| matches!(kind, Kind::Call(at) if matches!(self.tree.calls[at as usize].callee, Callee::Intrinsic(Intrinsic::VariadicArea)));
        if let Some(&last) = stmts.last()
            && let Kind::Assign(local, value) = self.tree[last]
            && !(matches!(self.tree[user], Kind::Store { .. }) && self.tree.count(value, is_fetch) > 0)
            && kept_choices(&self.tree, last).is_none()
            && !kept_choices(&self.tree, user).is_some_and(|arms| arms.iter().any(|&arm| is_read(arm, local)))
            && assigned.is_some_and(|var| self.uses[var] == 1 && !self.function.exprs.source.is_local(var))
            && (matches!(self.tree[user], Kind::Return(_)) || self.tree.size(value) <= MAX_INLINED)
            && let Some(place) = self.tree.place_for(value, local, user)
        {
            self.tree.replace(place, self.tree[value]);
            stmts.pop();
        }
    }

    fn block(&mut self, id: BlockId) {
        let block = &self.function[id];
        let (mut stmts, mut assigned) = (Vec::with_capacity(block.stmts.len()), None);
        let mut rest = &block.stmts[..];
        while let [stmt, ..] = rest {
            if let StmtKind::Store { address, .. } = stmt.kind
                && !self.function.exprs.source.has_own_string_functions
                && let Some((run, count)) = ByteRun::at(&self.function.exprs, rest)
            {
                self.tree.set_origin(stmt.origin);
                stmts.push(self.byte_run(address, run));
                (rest, assigned) = (&rest[count..], None);
                continue;
            }
            rest = &rest[1..];
            if let Some((dst, value)) = stmt.as_assign()
                && let Some(source) = self.function.exprs.as_var(value)
                && self.webs.leader(source) == self.webs.leader(dst)
            {
                // The copy is coalesced. Its source lives on under the other name, so it is not inlined either.
                (self.versions[dst.index()], assigned) = (self.versions[source.index()], None);
                continue;
            }
            match (stmt.as_intrinsic(), &stmt.kind) {
                (Some(Intrinsic::Selector), StmtKind::Call(call)) if self.uses[call.results[0].0] == 0 => continue,
                (Some(Intrinsic::Threw), _) => self.tree.has_handler = true,
                _ => {}
            }
            self.tree.set_origin(stmt.origin);
            let (node, dst) = self.stmt(&stmt.kind);
            self.inline(&mut stmts, std::mem::replace(&mut assigned, dst), node);
            stmts.push(node);
        }
        self.tree.set_origin(block.terminator_origin);
        let mut stop = |kind| Exit::Stop(self.tree.push(kind, Width::W1));
        let mut exit = match &block.terminator {
            Terminator::Trap => stop(Kind::Trap),
            Terminator::Unreachable => stop(Kind::Unreachable),
            Terminator::Jump(target) => Exit::Jump(*target),
            &Terminator::Branch { condition, then, otherwise } => Exit::Branch(self.expr(condition), then, otherwise),
            Terminator::Switch { value, cases, default } => {
                Exit::Switch(self.expr(*value), in_source_order(cases, self.function.exprs.width(*value)), *default)
            }
            Terminator::Return(values) => {
                let values = values.iter().map(|&value| self.expr(value)).collect();
                self.tree.returns.push(values);
                Exit::Stop(self.tree.push(Kind::Return(self.tree.returns.len() as u32 - 1), Width::W1))
            }
        };
        self.tree.has_switch |= matches!(exit, Exit::Switch(..));
        if let Some(node) = exit.node() {
            self.inline(&mut stmts, assigned, node);
        }
        let mut split_edges = FxHashMap::default();
        for &target in self.cfg.successors(id) {
            let copies = self.webs.copies(self.function, id, target);
            if copies.is_empty() {
                continue;
            }
            let nodes = self.parallel_copy(&copies);
            if exit.node().is_none() && (!block.stmts.is_empty() || self.function.exprs.source.is_unoptimized) {
                if let Some(&first) = nodes.first() {
                    self.inline(&mut stmts, assigned, first);
                }
                stmts.extend(nodes);
            } else {
                let split = BlockId::new(self.blocks.len());
                let canonical = *self.edges.entry((target, copies)).or_insert(split);
                self.blocks.push(Block { stmts: nodes, exit: Exit::Jump(target), canonical });
                split_edges.insert(target, split);
            }
        }
        exit.map_successors(|target| split_edges.get(&target).copied().unwrap_or(target));
        self.blocks[id.index()] = Block { stmts, exit, canonical: id };
    }

    /// The assignments that do a parallel copy.
    fn parallel_copy(&mut self, copies: &Copies) -> Vec<NodeId> {
        let mut values: SmallVec<[_; 4]> = copies.iter().map(|&(_, source)| self.expr(source)).collect();
        let moves = self.webs.sequentialize(&self.function.exprs, copies);
        let assignment = |step| match step {
            Move::Assign(at) => {
                let local = self.local(copies[at].0);
                self.assign(local, values[at])
            }
            Move::Save(at) => {
                let width = self.tree.width(values[at]);
                let temporary = self.tree.new_local(width);
                let saved = self.tree.push(Kind::Local(temporary, Version::Opaque(u32::MAX)), width);
                self.assign(temporary, std::mem::replace(&mut values[at], saved))
            }
        };
        moves.into_iter().map(assignment).collect()
    }
}

/// A switch's cases from the widest gap between them on, so that negative ones come before zero.
fn in_source_order(cases: &[(u64, BlockId)], width: Width) -> Vec<(u64, BlockId)> {
    let gap_before =
        |&at: &usize| cases[at].0.wrapping_sub(cases[(at + cases.len() - 1) % cases.len()].0) & width.mask() as u64;
    let (low, high) = cases.split_at((0..cases.len()).rev().max_by_key(gap_before).unwrap_or(0));
    [high, low].concat()
}
