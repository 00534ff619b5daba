//! Builds a function a statement at a time.

use std::ops::{Deref, DerefMut};

use super::{
    Arena, BlockId, Call, Callee, Class, ExprId, Function, Intrinsic, Invalid, Param, Slot, Stmt, StmtKind, Terminator,
    VarId, Width,
};

/// Builds a function whose names may be reassigned; [`to_ssa`](crate::passes::to_ssa) then places the phis.
///
/// It dereferences to the function's [`Arena`], which builds the expressions.
///
/// ```
/// use minidec::ir::{BinaryOp, Builder, Width};
///
/// let mut build = Builder::new("twice", &[Width::W32]);
/// let x = build.param("x", Width::W32);
/// let x = build.var(x);
/// let sum = build.binary(BinaryOp::Add, x, x);
/// build.ret(&[sum]);
/// assert!(build.finish()?.to_string().contains("return x + x"));
/// # Ok::<(), minidec::ir::Invalid>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    function: Function,
    current: BlockId,
    origin: u64,
}

impl Builder {
    /// Starts a function with results of these widths, at its entry block.
    pub fn new(name: &str, results: &[Width]) -> Builder {
        let results = results.iter().map(|&width| Slot { width, class: Class::default_for(width) }).collect();
        let mut function = Function { name: name.into(), results, ..Function::default() };
        let current = function.add_block();
        Builder { function, current, origin: 0 }
    }

    /// Declares a variable.
    pub fn local(&mut self, name: &str, width: Width) -> VarId {
        self.function.exprs.var_called(name, width)
    }

    /// Declares the next parameter: an integer, or at 80 bits a `long double`.
    pub fn param(&mut self, name: &str, width: Width) -> VarId {
        let var = self.local(name, width);
        self.function.params.push(Param::new(var, Class::default_for(width)));
        var
    }

    /// Adds a block, and stays in the current one.
    pub fn add_block(&mut self) -> BlockId {
        self.function.add_block()
    }

    /// Sends what follows to this block.
    pub fn switch_to(&mut self, block: BlockId) {
        self.current = block;
    }

    /// Marks what follows as coming from the instruction at this address.
    pub fn set_origin(&mut self, address: u64) {
        self.origin = address;
    }

    fn push(&mut self, kind: StmtKind) {
        self.function[self.current].stmts.push(Stmt { kind, origin: self.origin });
    }

    /// Appends `dst = value`.
    pub fn assign(&mut self, dst: VarId, value: ExprId) {
        self.push(StmtKind::Assign { dst, value });
    }

    /// Appends a store.
    pub fn store(&mut self, address: ExprId, value: ExprId) {
        self.push(StmtKind::Store { address, value });
    }

    /// Appends a call whose arguments and results have the [default class](Class::default_for).
    pub fn call(&mut self, callee: Callee, args: &[ExprId], results: &[VarId]) {
        let mut call = Call::new(callee, args, results);
        call.args.iter_mut().for_each(|(arg, class)| *class = Class::default_for(self.width(*arg)));
        call.results.iter_mut().for_each(|(result, class)| *class = Class::default_for(self.var_width(*result)));
        self.push(StmtKind::Call(Box::new(call)));
    }

    /// Appends a volatile load into `dst`.
    pub fn volatile_load(&mut self, dst: VarId, address: ExprId) {
        self.call(Callee::Intrinsic(Intrinsic::VolatileLoad), &[address], &[dst]);
    }

    /// Appends a volatile store.
    pub fn volatile_store(&mut self, address: ExprId, value: ExprId) {
        self.call(Callee::Intrinsic(Intrinsic::VolatileStore), &[address, value], &[]);
    }

    /// Ends the current block with a call that goes to `handler` if it throws, and there leaves `results` as they were.
    /// What follows goes to a new block, where it has returned. The handler starts with [`Intrinsic::Catch`] or
    /// [`Intrinsic::Cleanup`].
    pub fn invoke(&mut self, callee: Callee, args: &[ExprId], results: &[VarId], handler: BlockId) {
        let (stem, normal) = (self.stem("invoked"), self.add_block());
        let exprs = &mut self.function.exprs;
        let returned: Vec<_> = results.iter().map(|&result| exprs.new_var(stem, exprs.var_width(result))).collect();
        let threw = self.new_var(stem, Width::W1);
        self.call(callee, args, &returned);
        self.call(Callee::Intrinsic(Intrinsic::Threw), &[], &[threw]);
        self.terminate(Terminator::Branch { condition: self.var(threw), then: handler, otherwise: normal });
        self.switch_to(normal);
        results.iter().zip(returned).for_each(|(&result, value)| self.assign(result, self.var(value)));
    }

    /// Ends the current block.
    pub fn terminate(&mut self, terminator: Terminator) {
        let block = &mut self.function[self.current];
        block.terminator = terminator;
        block.terminator_origin = self.origin;
    }

    /// Ends the current block with a return.
    pub fn ret(&mut self, values: &[ExprId]) {
        self.terminate(Terminator::Return(values.into()));
    }

    /// Gives the function, if it is valid.
    pub fn finish(self) -> Result<Function, Invalid> {
        self.function.validate().map(|()| self.function)
    }
}

impl Deref for Builder {
    type Target = Arena;

    fn deref(&self) -> &Arena {
        &self.function.exprs
    }
}

impl DerefMut for Builder {
    fn deref_mut(&mut self) -> &mut Arena {
        &mut self.function.exprs
    }
}
