//! The interpreter: it runs a function against an [`Environment`] that supplies memory and calls.

use smallvec::SmallVec;

use super::{Arena, BlockId, Call, Callee, Expr, ExprId, Function, Intrinsic, Stmt, StmtKind, Terminator, Width};

/// Why a run ended without a return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// A deliberate trap.
    #[error("the function traps")]
    Trap,
    /// A call did not return.
    #[error("a call does not return")]
    Exit,
    /// A call ended with an exception, which [`Intrinsic::Threw`] would have stopped.
    #[error("an exception leaves the function")]
    Unwind,
    /// A division by zero, or one that overflows.
    #[error("a division faults")]
    DivideFault,
    /// A load, store or call at an address that the environment refuses.
    #[error("the access at {0:#x} faults")]
    MemoryFault(u64),
    /// Control reached [`Terminator::Unreachable`].
    #[error("control reaches a point marked unreachable")]
    Unreachable,
    /// The environment's budget is spent.
    #[error("the run takes too long")]
    OutOfFuel,
    /// The environment cannot run an operation.
    #[error("the run reaches an operation that is not modelled")]
    Unsupported,
}

/// What a call hands to the environment to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallTarget<'a> {
    /// The code at an address.
    Address(u64),
    /// An operation on the stack, a system call, or a handler's. The interpreter runs those on memory itself.
    Intrinsic(Intrinsic),
    /// An instruction that is not modelled.
    Opaque(&'a str),
}

/// A call, with its operands evaluated.
#[derive(Clone, Copy, Debug)]
pub struct CallEvent<'a> {
    /// What to run.
    pub target: CallTarget<'a>,
    /// The arguments' values.
    pub args: &'a [u128],
    /// The call, for its classes.
    pub call: &'a Call,
    /// The calling function, for the widths of the arguments and results.
    pub caller: &'a Function,
    /// The address of the instruction that the call came from.
    pub origin: u64,
}

/// The world around a running function.
pub trait Environment {
    /// Reads little-endian memory.
    fn load(&mut self, address: u64, width: Width) -> Result<u128, Stop>;

    /// Writes little-endian memory.
    fn store(&mut self, address: u64, width: Width, value: u128) -> Result<(), Stop>;

    /// Learns that the next load or store is volatile.
    fn volatile(&mut self, _address: u64, _width: Width) {}

    /// Runs a call and fills in its results, which the interpreter wraps to their widths.
    fn call(&mut self, event: &CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop>;

    /// Charges for a block or for one element of a string operation, and ends a run that goes on too long.
    fn spend(&mut self, steps: usize) -> Result<(), Stop>;
}

/// Runs a valid function on these arguments, with [`Expr::Frame`] at `frame`, and gives its results.
pub fn interpret(
    function: &Function,
    args: &[u128],
    frame: u64,
    env: &mut impl Environment,
) -> Result<Vec<u128>, Stop> {
    let mut machine = Machine { function, vars: vec![0; function.exprs.var_count()], frame, threw: false, env };
    for (param, arg) in function.params.iter().zip(args) {
        machine.vars[param.var.index()] = arg & function.exprs.var_width(param.var).mask();
    }
    machine.run()
}

/// Evaluates one expression. `leaf` gives the value of each variable, symbol, frame address and load. `None` is a
/// fault, or a leaf without a value.
#[inline]
pub fn evaluate(exprs: &Arena, id: ExprId, leaf: &mut impl FnMut(ExprId) -> Option<u128>) -> Option<u128> {
    match exprs[id] {
        Expr::Const(pattern) => Some(pattern),
        Expr::Undefined => Some(0),
        Expr::Var(_) | Expr::Symbol(_) | Expr::Frame(_) | Expr::Load(..) => leaf(id),
        _ => apply(exprs, id, leaf),
    }
}

/// Evaluates an operator. Most nodes are leaves, and with this apart they cost no call.
#[inline(never)]
fn apply(exprs: &Arena, id: ExprId, leaf: &mut impl FnMut(ExprId) -> Option<u128>) -> Option<u128> {
    match exprs[id] {
        Expr::Unary(op, a) => Some(op.eval(evaluate(exprs, a, leaf)?, exprs.width(a), exprs.width(id))),
        Expr::Binary(op, a, b) => op.eval(evaluate(exprs, a, leaf)?, evaluate(exprs, b, leaf)?, exprs.width(a)),
        Expr::Ternary(op, a, b, c) => {
            let operands = [evaluate(exprs, a, leaf)?, evaluate(exprs, b, leaf)?, evaluate(exprs, c, leaf)?];
            Some(op.eval(operands, exprs.width(id)))
        }
        Expr::Select(condition, a, b) => {
            let (condition, a, b) =
                (evaluate(exprs, condition, leaf)?, evaluate(exprs, a, leaf)?, evaluate(exprs, b, leaf)?);
            Some(if condition != 0 { a } else { b })
        }
        _ => unreachable!("a leaf has no operator"),
    }
}

/// The lowest bit and the address of each lane that a masked access or a gather reaches, given its arguments.
pub fn masked_lanes(intrinsic: Intrinsic, args: &[u128]) -> impl Iterator<Item = (u32, u64)> {
    let (lane, index) = match intrinsic {
        Intrinsic::Gather(lane, index) => (lane, Some(index)),
        Intrinsic::MaskedLoad(lane) | Intrinsic::MaskedStore(lane) => (lane, None),
        _ => unreachable!("`{intrinsic}` has no mask"),
    };
    let offset = move |at: u32| match index {
        Some(index) => (index.signed(args[2] >> (at * index.bits())) as u64).wrapping_mul(args[3] as u64),
        None => (at * lane.bytes()).into(),
    };
    (0..128 / index.map_or(lane, |index| index.max(lane)).bits())
        .filter(move |at| args[1] >> (at * lane.bits()) & lane.sign_bit() != 0)
        .map(move |at| (at * lane.bits(), (args[0] as u64).wrapping_add(offset(at))))
}

/// Whether the statements after a call ask if it threw.
fn has_handler(rest: &[Stmt]) -> bool {
    rest.iter().find(|stmt| stmt.has_effect()).and_then(Stmt::as_intrinsic) == Some(Intrinsic::Threw)
}

struct Machine<'a, E> {
    function: &'a Function,
    vars: Vec<u128>,
    frame: u64,
    /// Whether an exception waits for [`Intrinsic::Threw`].
    threw: bool,
    env: &'a mut E,
}

impl<E: Environment> Machine<'_, E> {
    fn run(&mut self) -> Result<Vec<u128>, Stop> {
        let function = self.function;
        let mut at = BlockId::ENTRY;
        let mut incoming = Vec::new();
        loop {
            let block = &function[at];
            self.env.spend(block.stmts.len() + 1)?;
            for (line, stmt) in block.stmts.iter().enumerate() {
                match &stmt.kind {
                    StmtKind::Assign { dst, value } => self.vars[dst.index()] = self.value(*value)?,
                    StmtKind::Store { address, value } => {
                        let (address, pattern) = (self.value(*address)?, self.value(*value)?);
                        self.env.store(address as u64, function.exprs.width(*value), pattern)?;
                    }
                    StmtKind::Call(call) => match self.call(call, stmt.origin) {
                        Err(Stop::Unwind) if has_handler(&block.stmts[line + 1..]) => {
                            self.threw = true;
                            stmt.for_each_def(|result| self.vars[result.index()] = 0);
                        }
                        outcome => outcome?,
                    },
                }
            }
            let operand = match &block.terminator {
                Terminator::Return(values) => return values.iter().map(|&value| self.value(value)).collect(),
                Terminator::Trap => return Err(Stop::Trap),
                Terminator::Branch { condition: value, .. } | Terminator::Switch { value, .. } => self.value(*value)?,
                Terminator::Jump(_) | Terminator::Unreachable => 0,
            };
            let next = block.terminator.target_for(operand).ok_or(Stop::Unreachable)?;
            for phi in &function[next].phis {
                incoming.push((phi.dst, self.value(phi.source(at).ok_or(Stop::Unreachable)?)?));
            }
            incoming.drain(..).for_each(|(dst, value)| self.vars[dst.index()] = value);
            at = next;
        }
    }

    fn value(&mut self, id: ExprId) -> Result<u128, Stop> {
        let exprs = &self.function.exprs;
        let mut stop = Stop::DivideFault;
        let value = evaluate(exprs, id, &mut |leaf| match exprs[leaf] {
            Expr::Var(var) => Some(self.vars[var.index()]),
            Expr::Symbol(symbol) => Some(exprs[symbol].address.into()),
            Expr::Load(address, _) => self.load(address, exprs.width(leaf)).map_err(|why| stop = why).ok(),
            _ => Some(self.frame.into()),
        });
        value.ok_or(stop)
    }

    #[inline(never)]
    fn load(&mut self, address: ExprId, width: Width) -> Result<u128, Stop> {
        let address = self.value(address)?;
        self.env.load(address as u64, width)
    }

    fn call(&mut self, call: &Call, origin: u64) -> Result<(), Stop> {
        let exprs = &self.function.exprs;
        let target = match &call.callee {
            Callee::Address(address) => CallTarget::Address(self.value(*address)? as u64),
            Callee::Intrinsic(intrinsic) => CallTarget::Intrinsic(*intrinsic),
            Callee::Opaque(name) => CallTarget::Opaque(name),
        };
        let args = call.args.iter().map(|&(arg, _)| self.value(arg)).collect::<Result<SmallVec<[u128; 8]>, Stop>>()?;
        let mut results: SmallVec<[u128; 2]> = smallvec::smallvec![0; call.results.len()];
        let event = CallEvent { target, args: &args, call, caller: self.function, origin };
        match target {
            CallTarget::Intrinsic(intrinsic) => self.intrinsic(intrinsic, &event, &mut results)?,
            _ => self.env.call(&event, &mut results)?,
        }
        for (&(dst, _), result) in call.results.iter().zip(results) {
            self.vars[dst.index()] = result & exprs.var_width(dst).mask();
        }
        Ok(())
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, event: &CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop> {
        let args = event.args;
        let value_width = || self.function.exprs.width(event.call.args[1].0);
        let update: fn(u128, &[u128]) -> u128 = match intrinsic {
            Intrinsic::AtomicExchange => |_, args| args[1],
            Intrinsic::AtomicAdd => |old, args| old.wrapping_add(args[1]),
            Intrinsic::AtomicSubtractFrom => |old, args| args[1].wrapping_sub(old),
            Intrinsic::AtomicAnd => |old, args| old & args[1],
            Intrinsic::AtomicOr => |old, args| old | args[1],
            Intrinsic::AtomicXor => |old, args| old ^ args[1],
            Intrinsic::AtomicCompareExchange => |old, args| if old == args[1] { args[2] } else { old },
            Intrinsic::Fence => return Ok(()),
            Intrinsic::Fill => return self.repeat(args, value_width(), |_, _| Ok(args[1])),
            Intrinsic::CopyForward(width) => {
                return self.repeat(args, width, |env, offset| env.load((args[1] as u64).wrapping_add(offset), width));
            }
            Intrinsic::VolatileLoad => {
                let width = self.function.exprs.var_width(event.call.results[0].0);
                self.env.volatile(args[0] as u64, width);
                return self.env.load(args[0] as u64, width).map(|value| results[0] = value);
            }
            Intrinsic::VolatileStore => {
                self.env.volatile(args[0] as u64, value_width());
                return self.env.store(args[0] as u64, value_width(), args[1]);
            }
            Intrinsic::Threw => {
                results[0] = std::mem::take(&mut self.threw).into();
                return Ok(());
            }
            Intrinsic::Pin => {
                results[0] = args[0];
                return Ok(());
            }
            Intrinsic::MaskedLoad(lane) | Intrinsic::Gather(lane, _) => {
                return masked_lanes(intrinsic, args).try_for_each(|(low, address)| {
                    self.env.load(address, lane).map(|value| results[0] |= value << low)
                });
            }
            Intrinsic::MaskedStore(lane) => {
                return masked_lanes(intrinsic, args)
                    .try_for_each(|(low, address)| self.env.store(address, lane, args[2] >> low & lane.mask()));
            }
            Intrinsic::Operation(_)
            | Intrinsic::Allocate
            | Intrinsic::StackSave
            | Intrinsic::StackRestore
            | Intrinsic::VariadicArea
            | Intrinsic::SystemCall
            | Intrinsic::Catch
            | Intrinsic::Cleanup
            | Intrinsic::Selector => return self.env.call(event, results),
        };
        let (address, width) = (args[0] as u64, value_width());
        results[0] = self.env.load(address, width)?;
        self.env.store(address, width, update(results[0], args) & width.mask())
    }

    /// Stores `args[2]` elements from `args[0]` up.
    fn repeat(
        &mut self,
        args: &[u128],
        width: Width,
        element: impl Fn(&mut E, u64) -> Result<u128, Stop>,
    ) -> Result<(), Stop> {
        (0..args[2] as u64).try_for_each(|index| {
            let offset = index.wrapping_mul(width.bytes().into());
            self.env.spend(1)?;
            let value = element(self.env, offset)?;
            self.env.store((args[0] as u64).wrapping_add(offset), width, value)
        })
    }
}
