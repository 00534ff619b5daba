//! Instrumentation that lets the interpreter, which reads `undefined` as zero, test refinement.
//!
//! The result gets junk for each `undefined`. The original gets a shadow bit for each variable, as in MemorySanitizer,
//! which says that its value may depend on one. Such an argument or result is not compared, and once such a value is
//! stored or decides an address, a fault or a branch, nothing more is. So a difference is one that no choice in the
//! original explains. The instrumented code talks to its environment by loads from a few reserved addresses.

use minidec::ir::{
    Arena, BinaryOp, Callee, Class, Expr, ExprId, Form, Function, Param, Phi, Stmt, StmtKind, Terminator, VarId, Width,
};

const PORTS: u64 = 0x6a09_e667_f3bc_c900;

/// What a load from a reserved address means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Port {
    /// It asks for any value.
    Junk,
    /// The next argument or result does not depend on `undefined`.
    DefinedOperand,
    /// It may.
    UndefinedOperand,
    /// What the function does next does not depend on `undefined`.
    DefinedStep,
    /// It may.
    UndefinedStep,
}

impl Port {
    pub fn at(address: u64) -> Option<Port> {
        use Port::*;
        let index = usize::try_from(address.wrapping_sub(PORTS)).ok()?;
        [Junk, DefinedOperand, UndefinedOperand, DefinedStep, UndefinedStep].get(index).copied()
    }

    fn address(self, exprs: &mut Arena) -> ExprId {
        exprs.constant((PORTS + self as u64).into(), Width::W64)
    }
}

/// Whether a run can evaluate `undefined`, or read a variable that is not assigned.
pub(super) fn may_occur(function: &Function) -> bool {
    let mut found = function.form == Form::Mutable;
    function.for_each_expr(|root| found |= function.exprs.has_undefined(root));
    found
}

/// The variables that a run could read before they are assigned.
fn unassigned(function: &Function) -> Vec<VarId> {
    let vars = (0..function.exprs.var_count()).map(VarId::new).filter(|_| function.form == Form::Mutable);
    vars.filter(|&var| function.params.iter().all(|param| param.var != var)).collect()
}

/// The function with junk for `undefined`. Its extra parameters are its unassigned variables, and take junk too.
pub(super) fn with_junk(function: &Function) -> Function {
    let mut probed = function.clone();
    probed.params.extend(unassigned(function).into_iter().map(|var| Param::new(var, Class::Int)));
    let port = Port::Junk.address(&mut probed.exprs);
    probed.map_exprs(|exprs, root| {
        exprs.rewrite(root, &mut |exprs, id| {
            if exprs[id] == Expr::Undefined { exprs.load(port, exprs.width(id)) } else { id }
        })
    });
    probed
}

/// The function with shadow bits. Its extra parameters are those of its unassigned variables, and take 1.
pub(super) fn with_shadows(function: &Function) -> Function {
    let mut probed = function.clone();
    let Function { params, blocks, exprs, .. } = &mut probed;
    let (stem, count) = (exprs.stem("shadow"), exprs.var_count());
    let (bits, sink) = ((0..count).map(|_| exprs.new_var(stem, Width::W1)).collect(), exprs.new_var(stem, Width::W8));
    let mut shadows = Shadows { exprs, bits, sink, stmts: Vec::new() };
    params.extend(unassigned(function).iter().map(|var| Param::new(shadows.bits[var.index()], Class::Int)));
    for block in blocks {
        for phi in block.phis.clone() {
            let sources = phi.sources.iter().map(|&(from, source)| (from, shadows.of(&[source]))).collect();
            block.phis.push(Phi { dst: shadows.bits[phi.dst.index()], sources });
        }
        std::mem::take(&mut block.stmts).into_iter().for_each(|stmt| shadows.statement(stmt));
        match &block.terminator {
            Terminator::Return(results) => shadows.evaluate(&[], results),
            terminator => shadows.evaluate(terminator.exprs(), &[]),
        }
        block.stmts = std::mem::take(&mut shadows.stmts);
    }
    probed
}

struct Shadows<'a> {
    exprs: &'a mut Arena,
    /// The shadow of each variable.
    bits: Vec<VarId>,
    /// Takes what the ports give.
    sink: VarId,
    /// The instrumented block so far.
    stmts: Vec<Stmt>,
}

impl Shadows<'_> {
    /// Whether any of these values may depend on `undefined`.
    fn of(&mut self, values: &[ExprId]) -> ExprId {
        let mut read = Vec::new();
        values.iter().for_each(|&value| self.exprs.for_each_var(value, &mut |var| read.push(self.bits[var.index()])));
        read.sort_unstable();
        read.dedup();
        let own = self.exprs.constant(values.iter().any(|&value| self.exprs.has_undefined(value)).into(), Width::W1);
        read.into_iter().fold(own, |any, bit| self.exprs.binary(BinaryOp::Or, any, self.exprs.var(bit)))
    }

    fn report(&mut self, values: &[ExprId], ports: [Port; 2]) {
        let (shadow, [defined, undefined]) = (self.of(values), ports.map(|port| port.address(self.exprs)));
        let port = self.exprs.select(shadow, undefined, defined);
        self.stmts.push(Stmt::assign(self.sink, self.exprs.load(port, Width::W8), 0));
    }

    /// Reports on the values that decide what happens, with the addresses and the divisions in `others`.
    fn decide(&mut self, deciding: &[ExprId], others: &[ExprId]) {
        let (exprs, mut deciding) = (&*self.exprs, deciding.to_vec());
        for &root in others.iter().filter(|&&root| exprs.may_fault(root)) {
            exprs.walk(root, &mut |id| match exprs[id] {
                Expr::Load(address, _) => deciding.push(address),
                Expr::Binary(op, ..) if op.divides() && exprs.may_fault(id) => deciding.push(id),
                _ => {}
            });
        }
        if !deciding.is_empty() {
            self.report(&deciding, [Port::DefinedStep, Port::UndefinedStep]);
        }
    }

    /// The same, and then on each of the arguments or results that are `handed_on`.
    fn evaluate(&mut self, deciding: &[ExprId], handed_on: &[ExprId]) {
        self.decide(deciding, handed_on);
        handed_on.iter().for_each(|&value| self.report(&[value], [Port::DefinedOperand, Port::UndefinedOperand]));
    }

    fn statement(&mut self, stmt: Stmt) {
        let mut operands = Vec::new();
        stmt.for_each_expr(|operand| operands.push(operand));
        let mut shadow = self.of(&[]);
        match &stmt.kind {
            StmtKind::Assign { .. } => {
                self.decide(&[], &operands);
                shadow = self.of(&operands);
            }
            StmtKind::Call(call) if !matches!(call.callee, Callee::Intrinsic(_)) => {
                let (address, args) = operands.split_at(operands.len() - call.args.len());
                self.evaluate(address, args);
            }
            StmtKind::Call(_) | StmtKind::Store { .. } => self.decide(&operands, &[]),
        }
        stmt.for_each_def(|var| self.stmts.push(Stmt::assign(self.bits[var.index()], shadow, 0)));
        self.stmts.push(stmt);
    }
}
