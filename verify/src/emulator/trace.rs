//! Concolic execution: runs the IR while noting how each decision came from the input, so that a later input can
//! decide it otherwise.
//!
//! This only steers the search. Nothing that it computes is compared.

use minidec::ir::{
    BinaryOp, BlockId, Call, CallEvent, CallTarget, Callee, Environment, Expr, ExprId, Function, Intrinsic, StmtKind,
    Stop, Terminator, UnaryOp, VarId, Width,
};
use rustc_hash::FxHashMap;

use super::input::Source;
use super::memory::ENTRY_SP;
use super::replay::{Called, Replay};

/// How many statements are traced. What a run does later is seldom in the power of one change to its input.
const MAX_STEPS: usize = 4000;

/// A bit pattern, with the position of its [`Symbolic`] if it depends on the input.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value {
    pub bits: u128,
    pub width: Width,
    pub origin: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Symbolic {
    Input(Source),
    Unary(UnaryOp, Value),
    Binary(BinaryOp, Value, Value),
    Select(Value, Value, Value),
    /// A constant that was chosen by a decision on this value, or read from a table at this address.
    Chosen(Value),
}

/// A branch or a switch that was taken.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decision {
    /// Its block, if it is in the function under test.
    pub block: Option<BlockId>,
    pub value: Value,
}

#[derive(Default)]
pub(super) struct Trace {
    pub origins: Vec<Symbolic>,
    pub decisions: Vec<Decision>,
    /// The address of the access at which the run stopped.
    pub bad_address: Option<Value>,
}

struct Tracer<'w, 'r, 'a> {
    replay: &'w mut Replay<'r, 'a>,
    trace: Trace,
    /// What was last stored at each address.
    stored: FxHashMap<u64, Value>,
    last_decided: Option<Value>,
    steps: usize,
    depth: usize,
}

pub(super) fn trace(replay: &mut Replay, function: &Function) -> Trace {
    replay.is_unchecked = true;
    let args = replay.memory.input.args.clone();
    let mut tracer = Tracer {
        replay,
        trace: Trace::default(),
        stored: FxHashMap::default(),
        last_decided: None,
        steps: 0,
        depth: 0,
    };
    let args: Vec<_> = (args.into_iter().zip(&function.params).enumerate())
        .map(|(position, (bits, param))| {
            tracer.derived(bits, function.exprs.var_width(param.var), Symbolic::Input(Source::Argument(position)))
        })
        .collect();
    _ = tracer.run(function, &args, ENTRY_SP);
    tracer.trace
}

fn fixed(bits: u128, width: Width) -> Value {
    Value { bits: bits & width.mask(), width, origin: None }
}

struct Activation<'f> {
    function: &'f Function,
    /// Sparse, since a trace reaches only a part of a large function.
    vars: FxHashMap<VarId, Value>,
    frame: u64,
}

impl Tracer<'_, '_, '_> {
    fn derived(&mut self, bits: u128, width: Width, origin: Symbolic) -> Value {
        let is_fixed = match origin {
            Symbolic::Input(_) => false,
            Symbolic::Unary(_, a) | Symbolic::Chosen(a) => a.origin.is_none(),
            Symbolic::Binary(_, a, b) => a.origin.or(b.origin).is_none(),
            Symbolic::Select(a, b, c) => a.origin.or(b.origin).or(c.origin).is_none(),
        };
        self.trace.origins.extend((!is_fixed).then_some(origin));
        Value { origin: (!is_fixed).then(|| self.trace.origins.len() as u32 - 1), ..fixed(bits, width) }
    }

    fn resized(&mut self, value: Value, width: Width) -> Value {
        if value.width == width {
            value
        } else {
            self.derived(
                value.bits,
                width,
                Symbolic::Unary(if width < value.width { UnaryOp::Trunc } else { UnaryOp::Zext }, value),
            )
        }
    }

    /// A constant that control flow has picked depends on the decision that led to it.
    fn chosen(&mut self, value: Value) -> Value {
        match self.last_decided {
            Some(decided) if value.origin.is_none() => self.derived(value.bits, value.width, Symbolic::Chosen(decided)),
            _ => value,
        }
    }

    fn run(&mut self, function: &Function, args: &[Value], frame: u64) -> Result<Vec<Value>, Stop> {
        let exprs = &function.exprs;
        let mut active = Activation { function, vars: FxHashMap::default(), frame };
        for (param, &arg) in function.params.iter().zip(args) {
            active.vars.insert(param.var, self.resized(arg, exprs.var_width(param.var)));
        }
        let (mut at, mut incoming) = (BlockId::ENTRY, Vec::new());
        loop {
            let block = &function[at];
            self.steps += block.stmts.len() + 1;
            if self.steps > MAX_STEPS {
                return Err(Stop::OutOfFuel);
            }
            for stmt in &block.stmts {
                match &stmt.kind {
                    StmtKind::Assign { dst, value } => _ = active.vars.insert(*dst, self.value(&active, *value)?),
                    StmtKind::Store { address, value } => {
                        let (address, value) = (self.value(&active, *address)?, self.value(&active, *value)?);
                        self.store(address, value)?;
                    }
                    StmtKind::Call(call) => {
                        let results = self.call(&active, call, stmt.origin)?;
                        for (&(dst, _), result) in call.results.iter().zip(results) {
                            active.vars.insert(dst, self.resized(result, exprs.var_width(dst)));
                        }
                    }
                }
            }
            let values = block
                .terminator
                .exprs()
                .iter()
                .map(|&expr| self.value(&active, expr))
                .collect::<Result<Vec<_>, _>>()?;
            if let Terminator::Return(_) = block.terminator {
                return Ok(values.into_iter().map(|value| self.chosen(value)).collect());
            }
            if let [value] = values[..] {
                self.trace.decisions.push(Decision { block: (self.depth == 0).then_some(at), value });
                self.last_decided = value.origin.map(|_| value).or(self.last_decided);
            }
            let next =
                block.terminator.target_for(values.first().map_or(0, |value| value.bits)).ok_or(Stop::Unreachable)?;
            for phi in &function[next].phis {
                let value = self.value(&active, phi.source(at).ok_or(Stop::Unreachable)?)?;
                incoming.push((phi.dst, self.chosen(value)));
            }
            active.vars.extend(incoming.drain(..));
            at = next;
        }
    }

    fn value(&mut self, active: &Activation, id: ExprId) -> Result<Value, Stop> {
        let exprs = &active.function.exprs;
        let width = exprs.width(id);
        Ok(match exprs[id] {
            Expr::Const(pattern) => fixed(pattern, width),
            Expr::Var(var) => active.vars.get(&var).copied().unwrap_or(fixed(0, Width::W1)),
            Expr::Symbol(symbol) => fixed(exprs[symbol].address.into(), width),
            Expr::Frame(_) => fixed(active.frame.into(), width),
            Expr::Undefined => fixed(0, width),
            Expr::Load(address, _) => {
                let address = self.value(active, address)?;
                self.load(address, width)?
            }
            Expr::Unary(op, a) => {
                let a = self.value(active, a)?;
                self.derived(op.eval(a.bits, a.width, width), width, Symbolic::Unary(op, a))
            }
            Expr::Binary(op, a, b) => {
                let (a, b) = (self.value(active, a)?, self.value(active, b)?);
                let bits = op
                    .eval(a.bits, b.bits, a.width)
                    .ok_or(Stop::DivideFault)
                    .inspect_err(|_| self.trace.bad_address = Some(b))?;
                self.derived(bits, width, Symbolic::Binary(op, a, b))
            }
            // Nothing steers through one.
            Expr::Ternary(op, a, b, c) => {
                let operands = [self.value(active, a)?, self.value(active, b)?, self.value(active, c)?];
                fixed(op.eval(operands.map(|operand| operand.bits), width), width)
            }
            Expr::Select(condition, a, b) => {
                let (condition, a, b) =
                    (self.value(active, condition)?, self.value(active, a)?, self.value(active, b)?);
                self.derived(
                    if condition.bits != 0 { a.bits } else { b.bits },
                    width,
                    Symbolic::Select(condition, a, b),
                )
            }
        })
    }

    fn load(&mut self, address: Value, width: Width) -> Result<Value, Stop> {
        let at = address.bits as u64;
        let bits = self.replay.load(at, width).inspect_err(|_| self.trace.bad_address = Some(address))?;
        let is_constant = || self.replay.unit.binary().section_at(at).is_some_and(|section| !section.is_writable());
        Ok(match self.stored.get(&at).copied() {
            Some(stored) => Value { bits, ..self.resized(stored, width) },
            None if is_constant() => self.derived(bits, width, Symbolic::Chosen(address)),
            None => self.derived(bits, width, Symbolic::Input(Source::Memory(at, width))),
        })
    }

    fn store(&mut self, address: Value, value: Value) -> Result<(), Stop> {
        self.stored.insert(address.bits as u64, value);
        self.replay
            .store(address.bits as u64, value.width, value.bits)
            .inspect_err(|_| self.trace.bad_address = Some(address))
    }

    fn call(&mut self, active: &Activation, call: &Call, origin: u64) -> Result<Vec<Value>, Stop> {
        let args = call.args.iter().map(|&(arg, _)| self.value(active, arg)).collect::<Result<Vec<_>, _>>()?;
        let mut address = None;
        let target = match &call.callee {
            Callee::Address(callee) => CallTarget::Address(address.insert(self.value(active, *callee)?).bits as u64),
            Callee::Intrinsic(intrinsic @ (Intrinsic::Allocate | Intrinsic::VariadicArea | Intrinsic::SystemCall)) => {
                CallTarget::Intrinsic(*intrinsic)
            }
            Callee::Intrinsic(intrinsic @ Intrinsic::Operation(_)) => CallTarget::Intrinsic(*intrinsic),
            Callee::Intrinsic(Intrinsic::VolatileLoad) => {
                return Ok(vec![self.load(args[0], active.function.exprs.var_width(call.results[0].0))?]);
            }
            Callee::Intrinsic(intrinsic) => return self.intrinsic(*intrinsic, &args),
            Callee::Opaque(_) => return Err(Stop::Unsupported),
        };
        let (bits, mut results): (Vec<_>, _) = (args.iter().map(|arg| arg.bits).collect(), vec![0; call.results.len()]);
        let event = CallEvent { target, args: &bits, call, caller: active.function, origin };
        Ok(match self.replay.begin_call(&event, &mut results).inspect_err(|_| self.trace.bad_address = address)? {
            Called::Intrinsic => {
                let widths = call.results.iter().map(|result| active.function.exprs.var_width(result.0));
                results.into_iter().zip(widths).map(|(bits, width)| fixed(bits & width.mask(), width)).collect()
            }
            Called::Outside(outside) => {
                let answer = |position| Symbolic::Input(Source::Answer(outside.number, position));
                for &(position, address, word) in &outside.stores {
                    let value = self.derived(word.into(), Width::W64, answer(position));
                    self.stored.insert(address, value);
                }
                let results = results.into_iter().zip(&outside.signature.results).enumerate();
                results.map(|(position, (bits, &(_, width)))| self.derived(bits, width, answer(position))).collect()
            }
            Called::Inside(call_frame) => {
                let take = |sources: &[Option<usize>], values: &[Value]| {
                    sources.iter().map(|at| at.map_or(fixed(0, Width::W64), |at| values[at])).collect::<Vec<_>>()
                };
                self.depth += 1;
                let values = self.run(call_frame.callee, &take(&call_frame.sources, &args), call_frame.frame)?;
                self.depth -= 1;
                self.replay.end_call(&call_frame);
                take(&call_frame.results, &values)
            }
        })
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, args: &[Value]) -> Result<Vec<Value>, Stop> {
        let op = match intrinsic {
            Intrinsic::Fill | Intrinsic::CopyForward(_) => {
                let is_left =
                    self.derived(1, Width::W1, Symbolic::Binary(BinaryOp::LtU, fixed(2, Width::W64), args[2]));
                self.trace.decisions.push(Decision { block: None, value: is_left });
                let width = if let Intrinsic::CopyForward(width) = intrinsic { width } else { args[1].width };
                for offset in (0..args[2].bits.min(MAX_STEPS as u128)).map(|index| index * u128::from(width.bytes())) {
                    let element = |start: Value| Value { bits: start.bits + offset, ..start };
                    let value =
                        if intrinsic == Intrinsic::Fill { args[1] } else { self.load(element(args[1]), width)? };
                    self.store(element(args[0]), value)?;
                    self.steps += 1;
                }
                return Ok(Vec::new());
            }
            Intrinsic::Pin => return Ok(args.to_vec()),
            Intrinsic::MaskedLoad(lane) | Intrinsic::MaskedStore(lane) | Intrinsic::Gather(lane, _) => {
                let (bits, mut loaded): (Vec<_>, _) = (args.iter().map(|arg| arg.bits).collect(), 0);
                for (low, address) in minidec::ir::masked_lanes(intrinsic, &bits) {
                    let address = Value { bits: address.into(), ..args[0] };
                    match intrinsic {
                        Intrinsic::MaskedStore(_) => self.store(address, fixed(bits[2] >> low & lane.mask(), lane))?,
                        _ => loaded |= self.load(address, lane)?.bits << low,
                    }
                }
                return Ok(vec![fixed(loaded, Width::W128)]);
            }
            Intrinsic::AtomicAdd => Some(BinaryOp::Add),
            Intrinsic::AtomicSubtractFrom => Some(BinaryOp::Sub),
            Intrinsic::AtomicAnd => Some(BinaryOp::And),
            Intrinsic::AtomicOr => Some(BinaryOp::Or),
            Intrinsic::AtomicXor => Some(BinaryOp::Xor),
            Intrinsic::AtomicExchange | Intrinsic::AtomicCompareExchange => None,
            Intrinsic::VolatileStore => return self.store(args[0], args[1]).map(|()| Vec::new()),
            Intrinsic::Fence | Intrinsic::StackRestore => return Ok(Vec::new()),
            Intrinsic::StackSave | Intrinsic::Threw => return Ok(vec![fixed(0, Width::W64)]),
            _ => return Err(Stop::Unsupported),
        };
        let old = self.load(args[0], args[1].width)?;
        let new = match args {
            [_, expected, new] => {
                if expected.bits == old.bits {
                    *new
                } else {
                    old
                }
            }
            _ => op
                .and_then(|op| op.eval(args[1].bits, old.bits, old.width))
                .map_or(args[1], |bits| fixed(bits, old.width)),
        };
        self.store(args[0], new).map(|()| vec![old])
    }
}
