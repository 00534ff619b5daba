//! Bounds the accesses through pointers into one frame, by abstract interpretation over intervals.
//!
//! A function of the file is walked again for each call that gives it such a pointer. Each step gives `None` if the
//! pointer gets out of sight: stored, passed to unknown code, or used as a number.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::bytes::Bytes;
use super::domain::{Effects, Pointer, Value, Values, size_of};
use super::library;
use crate::analysis::{Cfg, Dominators, Ranges};
use crate::binary::Definition;
use crate::ir::{
    Arena, BinaryOp, BlockId, Call, Callee, Expr, ExprId, Function, Intrinsic, StmtKind, Symbol, Terminator, VarId,
    Width,
};
use crate::passes::{Options, Pass, run_passes};
use crate::recover::findings::Lifted;
use crate::recover::image::Image;
use crate::recover::lift;
use crate::recover::signatures::Summaries;

/// How many blocks and statements one trial may visit, and how many bytes of callees one function may have lifted.
const FUEL: usize = 1 << 15;
/// How deep calls are followed.
const MAX_DEPTH: usize = 4;
/// How many times strings may grow before they are taken to have no end.
const MAX_GROWTHS: usize = 4;

/// A function with its graph.
struct Subject {
    function: Function,
    cfg: Cfg,
    dominators: Dominators,
}

impl Subject {
    fn new(Lifted { mut function, findings }: Lifted) -> Option<Subject> {
        // That turns flags into comparisons. A pass that deletes or forwards stores would hide an access.
        let simplify = Pass::named("simplify").expect("the table has the simplifier");
        run_passes(&mut function, &[simplify], &Options::default(), None);
        let cfg = Cfg::new(&function);
        let is_plain = findings.unmodelled.is_empty() && !function.variadic;
        is_plain.then(|| Subject { dominators: Dominators::new(&cfg), cfg, function })
    }
}

pub(super) struct Walker<'a> {
    image: &'a Image<'a>,
    summaries: &'a Summaries,
    callees: FxHashMap<u64, Option<Rc<Subject>>>,
    lifted_bytes: usize,
    fuel: usize,
    effects: Effects,
}

/// One sweep over a function.
struct Sweep<'f> {
    exprs: &'f Arena,
    ranges: Ranges,
    pointers: Vec<Option<Pointer>>,
    /// How many calls lie between the frame's own function and this one.
    depth: usize,
}

impl Sweep<'_> {
    fn set(&mut self, var: VarId, value: Value) {
        self.pointers[var.index()] = value.pointer;
        self.ranges.bound(self.exprs, var, value.facts);
    }

    fn value(&mut self, effects: &mut Effects, id: ExprId) -> Value {
        Value { pointer: self.pointer(effects, id), facts: self.ranges.of(self.exprs, id) }
    }

    /// Where an expression may point. What is worked out from a pointer in any other way may point anywhere.
    fn pointer(&mut self, effects: &mut Effects, id: ExprId) -> Option<Pointer> {
        let expr = self.exprs[id];
        let operands: SmallVec<[_; 3]> = expr.operands().map(|operand| self.pointer(effects, operand)).collect();
        match (expr, &operands[..]) {
            (Expr::Frame(_), _) => (self.depth == 0).then_some(Pointer::FRAME),
            (Expr::Var(var), _) => self.pointers[var.index()],
            (Expr::Load(..), &[Some(at)]) => {
                effects.read(at, self.exprs.width(id).bytes().into());
                None
            }
            (Expr::Binary(BinaryOp::Add, _, by), &[Some(at), None])
            | (Expr::Binary(BinaryOp::Add, by, _), &[None, Some(at)]) => {
                let by = self.ranges.of(self.exprs, by);
                Some(at.plus(by.smin, by.smax))
            }
            (Expr::Binary(BinaryOp::Sub, _, by), &[Some(at), None]) => {
                let by = self.ranges.of(self.exprs, by);
                Some(at.plus(-by.smax, -by.smin))
            }
            (Expr::Select(..), &[None, a, b]) => Pointer::join(a, b),
            (Expr::Binary(..), _)
                if self.exprs.width(id) == Width::W1 && !operands.iter().flatten().any(Pointer::is_anywhere) =>
            {
                None
            }
            _ => operands.iter().flatten().next().map(|_| Pointer::ANYWHERE),
        }
    }

    fn symbol(&self, id: ExprId) -> Option<&Symbol> {
        let definition = |id: &ExprId| self.ranges.definition(self.exprs.as_var(*id)?);
        match self.exprs[std::iter::successors(Some(id), definition).last()?] {
            Expr::Symbol(symbol) => Some(&self.exprs[symbol]),
            _ => None,
        }
    }

    fn store(&mut self, effects: &mut Effects, address: ExprId, value: ExprId) -> Option<()> {
        let Value { pointer: None, facts } = self.value(effects, value) else { return None };
        if let Some(at) = self.pointer(effects, address) {
            let nonzero = (u128::BITS - facts.umax.leading_zeros()).div_ceil(8);
            effects.write(at, facts.width.bytes().into(), nonzero.into());
        }
        Some(())
    }
}

impl<'a> Walker<'a> {
    pub fn new(image: &'a Image, summaries: &'a Summaries) -> Self {
        Walker {
            image,
            summaries,
            callees: FxHashMap::default(),
            lifted_bytes: 0,
            fuel: 0,
            effects: Effects::default(),
        }
    }

    /// The bytes of its frame that a function accesses in memory, given those that something else may set.
    pub fn reach(&mut self, lifted: Lifted, nonzero: Bytes) -> Option<Bytes> {
        let subject = Subject::new(lifted)?;
        let function = &subject.function;
        let args: Vec<_> = function.params.iter().map(|it| Value::any(function.exprs.var_width(it.var))).collect();
        (self.effects, self.fuel) = (Effects { reached: Bytes::default(), nonzero }, FUEL);
        for growths in 0.. {
            if growths == MAX_GROWTHS {
                self.effects.nonzero.insert(i64::MIN..i64::MAX);
            }
            let before = self.effects.nonzero.clone();
            self.function(&subject, &args, 0)?;
            if self.effects.nonzero == before {
                break;
            }
        }
        Some(std::mem::take(&mut self.effects.reached))
    }

    /// Sweeps a function until its phis settle, and gives its results.
    fn function(&mut self, subject: &Subject, args: &[Value], depth: usize) -> Option<Values> {
        let (Subject { function, cfg, dominators }, mut phis) = (subject, FxHashMap::default());
        loop {
            let (exprs, ranges) = (&function.exprs, Ranges::on(function, cfg));
            let mut sweep = Sweep { exprs, ranges, pointers: vec![None; exprs.var_count()], depth };
            function.params.iter().zip(args).for_each(|(param, &arg)| sweep.set(param.var, arg));
            let (mut results, mut is_settled) = (Values::new(), true);
            for &id in cfg.reverse_postorder() {
                self.fuel = self.fuel.checked_sub(function[id].stmts.len() + function[id].phis.len() + 1)?;
                function[id].phis.iter().for_each(|phi| sweep.set(phi.dst, phis[&phi.dst]));
                sweep.ranges.assume_path(function, cfg, dominators, id);
                for stmt in &function[id].stmts {
                    match &stmt.kind {
                        &StmtKind::Assign { dst, value } => {
                            sweep.pointers[dst.index()] = sweep.pointer(&mut self.effects, value)
                        }
                        &StmtKind::Store { address, value } => sweep.store(&mut self.effects, address, value)?,
                        StmtKind::Call(call) => {
                            let values = self.call(&mut sweep, call)?;
                            call.results.iter().zip(values).for_each(|(result, value)| sweep.set(result.0, value));
                        }
                    }
                }
                let exits = function[id].terminator.exprs().iter();
                let values: Values = exits.map(|&exit| sweep.value(&mut self.effects, exit)).collect();
                match function[id].terminator {
                    Terminator::Return(_) if results.is_empty() => results = values,
                    Terminator::Return(_) => results.iter_mut().zip(values).for_each(|(all, one)| *all = all.join(one)),
                    _ => values.iter().all(|value| value.pointer.is_none()).then_some(())?,
                }
                is_settled &= self.leave(&mut sweep, subject, id, &mut phis);
                sweep.ranges.forget(0);
            }
            if is_settled {
                return Some(results);
            }
        }
    }

    /// Gives the phis after a block their values from it. Tells whether those of loops stay as they were.
    fn leave(
        &mut self,
        sweep: &mut Sweep,
        subject: &Subject,
        from: BlockId,
        phis: &mut FxHashMap<VarId, Value>,
    ) -> bool {
        let (Subject { function, cfg, .. }, mark, mut is_settled) = (subject, sweep.ranges.mark(), true);
        for &to in cfg.successors(from).iter().filter(|&&to| !function[to].phis.is_empty()) {
            sweep.ranges.assume_edge(function, from, to);
            for phi in &function[to].phis {
                let value = sweep.value(&mut self.effects, phi.source(from).expect("a phi has a source for each edge"));
                let known = phis.entry(phi.dst).or_insert(value);
                let new = if cfg.is_back_edge(from, to) { known.widen(value) } else { known.join(value) };
                is_settled &= new == *known || !cfg.is_back_edge(from, to);
                *known = new;
            }
            sweep.ranges.forget(mark);
        }
        is_settled
    }

    /// What is known of the first results of a call.
    fn call(&mut self, sweep: &mut Sweep, call: &Call) -> Option<Values> {
        let args: Vec<_> = call.args.iter().map(|&(arg, _)| sweep.value(&mut self.effects, arg)).collect();
        let passes_pointer = args.iter().any(|arg| arg.pointer.is_some());
        match (&call.callee, &args[..]) {
            (&Callee::Address(callee), _) if sweep.pointer(&mut self.effects, callee).is_some() => None,
            _ if !passes_pointer => Some(Values::new()),
            (&Callee::Address(callee), _) => {
                let address = self.image.past_stub(sweep.symbol(callee)?.address);
                if self.image.is_import(address) {
                    let symbols: Vec<_> = call.args.iter().map(|arg| sweep.symbol(arg.0)).collect();
                    let width = call.results.first().map(|result| sweep.exprs.var_width(result.0));
                    return library::apply(self.image, address, (call, &args, &symbols), width, &mut self.effects);
                }
                let callee = self.callee(address).filter(|_| sweep.depth < MAX_DEPTH)?;
                let Function { params, results, exprs, .. } = &callee.function;
                let taken = params.iter().map(|param| (exprs.var_width(param.var), param.class));
                let given = results.iter().map(|result| (result.width, result.class));
                let agrees = taken.eq(call.args.iter().map(|&(arg, class)| (sweep.exprs.width(arg), class)))
                    && given.eq(call.results.iter().map(|&(var, class)| (sweep.exprs.var_width(var), class)));
                agrees.then(|| self.function(&callee, &args, sweep.depth + 1))?
            }
            (Callee::Intrinsic(Intrinsic::Fill), &[to, Value { pointer: None, facts }, count]) => {
                let size = size_of(count.facts.umax, facts.width.bytes().into());
                self.effects.write(to.pointer?, size, if facts.umax == 0 { 0 } else { size });
                Some(Values::new())
            }
            (Callee::Intrinsic(Intrinsic::CopyForward(width)), &[to, from, count]) => {
                let size = size_of(count.facts.umax, width.bytes().into());
                to.pointer.into_iter().for_each(|at| self.effects.write(at, size, size));
                from.pointer.into_iter().for_each(|at| self.effects.read(at, size));
                Some(Values::new())
            }
            _ => None,
        }
    }

    /// The function of the file that a call to an address is sure to run.
    fn callee(&mut self, address: u64) -> Option<Rc<Subject>> {
        let (image, summaries) = (self.image, self.summaries);
        let lift = || {
            let extent = Some(image.extents[image.extent_index(address)?]).filter(|extent| !extent.is_fragment)?;
            let mut symbols = image.binary.symbols_at(address).iter();
            let is_chosen = symbols.any(|symbol| matches!(symbol.definition, Definition::Indirect { .. }));
            self.lifted_bytes += extent.size as usize;
            (self.lifted_bytes <= FUEL && !is_chosen && !image.is_replaceable(address)).then_some(())?;
            let summary = summaries.of_callee(image, address);
            Subject::new(lift::function(image, &summaries.body(image, address).ok()?, &summary)).map(Rc::new)
        };
        self.callees.entry(address).or_insert_with(lift).clone()
    }
}
