//! Leaves SSA: variables become locals, and phis become copies on edges.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::coalesce::Webs;
use super::{Block, Exit};
use crate::analysis::{Cfg, Uses};
use crate::c::tree::{Call, Callee, Kind, LocalId, NodeId, Offset, Param, Position, Region, Tree, Version};
use crate::ir::{self, BlockId, Expr, ExprId, Function, StmtKind, SymbolId, Terminator, UnaryOp, VarId, Width};

/// The largest statement that is moved into the next one.
const MAX_INLINED: usize = 24;
/// The most copies that are moved above a branch.
const MAX_HOISTED: usize = 16;
/// The largest step of a [`Version::Counter`].
const MAX_COUNTER_STEP: i128 = 16;

type Copies = SmallVec<[(LocalId, ExprId); 4]>;

pub fn lower(mut function: Function) -> (Tree, Vec<Block>) {
    super::prepare::prepare(&mut function);
    let cfg = Cfg::new(&function);
    let vars = function.exprs.var_count();
    let mut lowering = Lowering {
        function: &function,
        cfg: &cfg,
        webs: Webs::new(&function, &cfg),
        locals: vec![None; vars],
        versions: (0..vars as u32).map(Version::Opaque).collect(),
        uses: Uses::new(&function),
        symbols: FxHashMap::default(),
        edges: FxHashMap::default(),
        tree: Tree::default(),
        blocks: function.block_ids().map(|id| Block { stmts: Vec::new(), exit: Exit::Jump(id), twin: id }).collect(),
    };
    lowering.survey();
    lowering.tree.results.clone_from(&function.results);
    for param in &function.params {
        let local = lowering.local(param.var);
        lowering.tree.params.push(Param { local, class: param.class, name: param.source_name.clone() });
    }
    cfg.reverse_postorder().iter().for_each(|&block| lowering.block(block));
    (lowering.tree, lowering.blocks)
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
    /// The first block made for each set of copies on the way to a block.
    edges: FxHashMap<(BlockId, Copies), BlockId>,
    tree: Tree,
    blocks: Vec<Block>,
}

impl Lowering<'_> {
    /// Makes room for the nodes, and finds the counters.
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
            Expr::Frame => {
                self.tree.uses_frame = true;
                Some(Region::Frame)
            }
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
            (_, Expr::Undefined | Expr::Symbol(_) | Expr::Frame) => self.tree.undefined(),
            (_, Expr::Var(var)) => Kind::Local(self.local(var), self.versions[var.index()]),
            (_, Expr::Load(address, _)) => Kind::Load { address: self.expr(address), volatile: false },
            (_, Expr::Unary(op, a)) => Kind::Unary(op, self.expr(a)),
            (_, Expr::Binary(op, a, b)) => Kind::Binary(op, self.expr(a), self.expr(b)),
            (_, Expr::Select(a, b, c)) => Kind::Select(self.expr(a), self.expr(b), self.expr(c)),
        };
        self.tree.push(kind, exprs.width(id))
    }

    fn assign(&mut self, local: LocalId, value: NodeId) -> NodeId {
        self.tree.push(Kind::Assign(local, value), self.tree.width(value))
    }

    /// Lowers a statement, and gives the variable that it assigns.
    fn stmt(&mut self, stmt: &StmtKind) -> (NodeId, Option<VarId>) {
        let (value, dst) = match stmt {
            StmtKind::Assign { dst, value } => (self.expr(*value), Some(*dst)),
            StmtKind::Store { address, value } => {
                let (address, value) = (self.expr(*address), self.expr(*value));
                (self.tree.push(Kind::Store(address, value), self.tree.width(value)), None)
            }
            StmtKind::Call(call) => self.call(call),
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

    /// Moves the last statement into `user` if that is the only use of its variable.
    fn inline(&mut self, stmts: &mut Vec<NodeId>, assigned: Option<VarId>, user: NodeId) {
        if let Some(Kind::Assign(local, value)) = stmts.last().map(|&last| self.tree[last])
            && assigned.is_some_and(|var| self.uses[var] == 1)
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
        for stmt in &block.stmts {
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
            Terminator::Switch { value, cases, default } => Exit::Switch(self.expr(*value), cases.clone(), *default),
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
        if let Exit::Switch(value, cases, _) = &mut exit
            && let Kind::Binary(ir::BinaryOp::Add, unbiased, bias) = self.tree[*value]
            && let Some(bias) = self.tree.as_const(bias)
        {
            let mask = self.tree.width(unbiased).mask() as u64;
            cases.iter_mut().for_each(|case| case.0 = case.0.wrapping_sub(bias as u64) & mask);
            *value = unbiased;
        }
        let mut detours = FxHashMap::default();
        for &target in self.cfg.successors(id) {
            let copies = self.copies(id, target);
            if copies.is_empty() {
                continue;
            }
            let nodes = self.sequence(&copies);
            if exit.node().is_none() && !block.stmts.is_empty() || self.can_hoist(id, target, &exit, &copies) {
                stmts.extend(nodes);
            } else {
                let detour = BlockId::new(self.blocks.len());
                let twin = *self.edges.entry((target, copies)).or_insert(detour);
                self.blocks.push(Block { stmts: nodes, exit: Exit::Jump(target), twin });
                detours.insert(target, detour);
            }
        }
        exit.map_successors(|target| detours.get(&target).copied().unwrap_or(target));
        self.blocks[id.index()] = Block { stmts, exit, twin: id };
    }

    /// The copies that the phis of `to` need on the edge from `from`.
    fn copies(&mut self, from: BlockId, to: BlockId) -> Copies {
        let function = self.function;
        let copy = |phi: &ir::Phi| {
            let (local, source) = (self.local(phi.dst), phi.source(from)?);
            function.exprs.as_var(source).is_none_or(|var| self.local(var) != local).then_some((local, source))
        };
        function[to].phis.iter().filter_map(copy).collect()
    }

    /// Orders copies that happen at once, so that none overwrites what another has yet to read.
    fn sequence(&mut self, copies: &Copies) -> Vec<NodeId> {
        let mut values: SmallVec<[_; 4]> = copies.iter().map(|&(_, source)| self.expr(source)).collect();
        let written: FxHashMap<_, _> = copies.iter().enumerate().map(|(at, &(local, _))| (local, at)).collect();
        let mut readers = vec![0; copies.len()];
        let overwritten_reads = |tree: &Tree, at: usize, value: NodeId, visit: &mut dyn FnMut(usize)| {
            tree.walk(value, &mut |node| {
                if let Kind::Local(local, _) = tree[node] {
                    written.get(&local).filter(|&&other| other != at).into_iter().for_each(|&other| visit(other));
                }
            });
        };
        (0..copies.len())
            .for_each(|at| overwritten_reads(&self.tree, at, values[at], &mut |other| readers[other] += 1));
        let mut ready: Vec<_> = (0..copies.len()).rev().filter(|&at| readers[at] == 0).collect();
        let (mut nodes, mut stuck) = (Vec::new(), 0..copies.len());
        // When only cycles are left, one value goes to a temporary, which frees the locals that it reads.
        while let Some(at) = ready.pop().or_else(|| stuck.find(|&at| readers[at] > 0)) {
            let (value, mut local) = (values[at], copies[at].0);
            if readers[at] > 0 {
                local = self.tree.new_local(self.tree.width(value));
                values[at] = self.tree.push(Kind::Local(local, Version::Opaque(u32::MAX)), self.tree.width(value));
            }
            nodes.push(self.assign(local, value));
            overwritten_reads(&self.tree, at, value, &mut |other| {
                readers[other] -= 1;
                ready.extend((readers[other] == 0).then_some(other));
            });
        }
        nodes
    }

    /// Whether the copies on a back edge can come before the branch, so that the loop ends with its test.
    fn can_hoist(&mut self, from: BlockId, to: BlockId, exit: &Exit, copies: &Copies) -> bool {
        let &Exit::Branch(condition, then, otherwise) = exit else { return false };
        let other = if then == to { otherwise } else { then };
        if copies.len() > MAX_HOISTED || !self.cfg.is_back_edge(from, to) || self.cfg.is_back_edge(from, other) {
            return false;
        }
        let (function, other_copies) = (self.function, self.copies(from, other));
        let mut read = SmallVec::<[VarId; 8]>::new();
        other_copies
            .iter()
            .for_each(|copy| function.exprs.for_each_var(copy.1, &mut |var| read.push(self.webs.leader(var))));
        function[to].phis.iter().all(|phi| {
            let local = self.local(phi.dst);
            copies.iter().all(|copy| copy.0 != local)
                || !self.webs.is_live_in(phi.dst, other)
                    && !read.contains(&self.webs.leader(phi.dst))
                    && self.tree.reads(condition, local) == 0
        })
    }
}
