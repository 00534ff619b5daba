//! An instruction's literal meaning as a function of the IR, which the interpreter can run and the prover can read.

use super::decode::Instruction;
use super::meaning::{Control, Op, Pattern};
use super::registers::{RSP, Reg};
use crate::ir::Width::{W8, W64, W80, W128};
use crate::ir::{BinaryOp, Builder, ExprId, Function, Symbol, SymbolKind, Terminator, UnaryOp, VarId};

impl Instruction {
    /// Its meaning as a function on the whole state of the machine.
    ///
    /// The parameters are every register, the flags and the thread pointer. The results are every register, the flags
    /// and the address of the instruction to run next. Those of the x87 come and go as their bits.
    pub fn to_ir(&self) -> Function {
        let bits = |reg: Reg| if reg.width() == W80 { W128 } else { reg.width() };
        let widths: Vec<_> = Reg::all().map(bits).chain([W8, W64]).collect();
        let mut build = Builder::new("instruction", &widths);
        build.set_origin(self.address());
        let names = Reg::all().map(|reg| reg.name(reg.width())).chain(["flags", "thread_pointer"]);
        let params: Vec<_> = names.zip(widths).map(|(name, width)| build.param(name, width)).collect();
        let mut state: Vec<_> = params.iter().map(|&param| build.var(param)).collect();
        let (meaning, end) = (self.meaning(), build.constant(self.end().into(), W64));
        let mut values = Vec::new();
        if let Control::Repeat { enters, .. } = meaning.control {
            self.evaluate(&mut build, &state, &mut values, enters.index() + 1);
            let (then, otherwise) = (build.add_block(), build.add_block());
            build.terminate(Terminator::Branch { condition: values[enters.index()], then, otherwise });
            build.switch_to(otherwise);
            build.ret(&[&state[..=Reg::COUNT], &[end]].concat());
            build.switch_to(then);
        }
        self.evaluate(&mut build, &state, &mut values, meaning.nodes.len());
        for write in &meaning.writes {
            let (value, old) = (values[write.value.index()], &mut state[write.reg.index()]);
            let kept = !(build.width(value).mask() << write.low);
            let mut new = match build.width(value) {
                W80 => build.convert(UnaryOp::Bitcast, value, W128),
                _ => build.resize(value, write.reg.width()),
            };
            if !write.clears {
                let placed = build.binary_const(BinaryOp::Shl, new, write.low.into());
                let rest = build.binary_const(BinaryOp::And, *old, kept);
                new = build.binary(BinaryOp::Or, rest, placed);
            }
            *old = new;
        }
        meaning.cleared.iter().for_each(|reg| state[reg.index()] = build.constant(0, reg.width()));
        state[Reg::X87_STACK].rotate_left(meaning.pops.rem_euclid(8) as usize);
        state[Reg::COUNT] = meaning.flags.map_or(state[Reg::COUNT], |flags| values[flags.index()]);
        let mut branch = |condition: ExprId, target: u64| {
            let target = build.constant(target.into(), W64);
            build.select(condition, target, end)
        };
        let stack_pointer = state[RSP.index()];
        state[Reg::COUNT + 1] = match meaning.control {
            Control::Next => end,
            Control::Jump(target) => values[target.index()],
            Control::Branch(condition) => branch(values[condition.index()], self.displacement),
            Control::Repeat { again, .. } => branch(values[again.index()], self.address()),
            Control::Call(target) => {
                state[RSP.index()] = build.binary_const(BinaryOp::Sub, stack_pointer, 8);
                build.store(state[RSP.index()], end);
                values[target.index()]
            }
            Control::Return => {
                state[RSP.index()] = build.binary_const(BinaryOp::Add, stack_pointer, 8);
                build.load(stack_pointer, W64)
            }
            Control::Trap | Control::Unknown => end,
        };
        match meaning.control {
            Control::Trap => build.terminate(Terminator::Trap),
            Control::Unknown => build.terminate(Terminator::Unreachable),
            _ => build.ret(&state),
        }
        build.finish().expect("a meaning is well typed")
    }

    /// Adds the values of the nodes up to `end`.
    fn evaluate(&self, build: &mut Builder, state: &[ExprId], values: &mut Vec<ExprId>, end: usize) {
        let meaning = self.meaning();
        let local = |build: &mut Builder, at: usize| build.local(&format!("t{at}"), meaning.nodes[at].width);
        while let Some(node) = meaning.nodes[..end].get(values.len()) {
            let (at, width) = (values.len(), node.width);
            let value = match node.op {
                Op::Const(Pattern(pattern)) => build.constant(pattern, width),
                Op::Field(field) => build.constant(self.field(field).into(), width),
                Op::Register(reg, _) if width == W80 => build.convert(UnaryOp::Bitcast, state[reg.index()], W80),
                Op::Register(reg, 0) => build.resize(state[reg.index()], width),
                Op::Register(reg, low) => {
                    let shifted = build.binary_const(BinaryOp::ShrU, state[reg.index()], low.into());
                    build.resize(shifted, width)
                }
                Op::Flags => state[Reg::COUNT],
                Op::ThreadPointer => state[Reg::COUNT + 1],
                Op::SegmentBase => build.symbol(Symbol::new("gs_base", 0, SymbolKind::ThreadLocal)),
                Op::Undefined | Op::Result(_) => build.undefined(width),
                Op::Unary(op, a) => build.convert(op, values[a.index()], width),
                Op::Binary(op, a, b) => build.binary(op, values[a.index()], values[b.index()]),
                Op::Ternary(op, a, b, c) => build.ternary(op, [a, b, c].map(|operand| values[operand.index()])),
                Op::Apply(call) => {
                    let (call, result) = (&meaning.calls[usize::from(call)], local(build, at));
                    let args: Vec<_> = call.args.iter().map(|(arg, _)| values[arg.index()]).collect();
                    build.call(call.callee.clone(), &args, &[result]);
                    build.var(result)
                }
                Op::Select(condition, a, b) => {
                    build.select(values[condition.index()], values[a.index()], values[b.index()])
                }
                Op::Load(address) => {
                    let (dst, value) = (local(build, at), build.load(values[address.index()], width));
                    build.assign(dst, value);
                    build.var(dst)
                }
                Op::Store(address, value) => {
                    build.store(values[address.index()], values[value.index()]);
                    values[value.index()]
                }
                Op::Call(call) => {
                    let call = &meaning.calls[usize::from(call)];
                    let args: Vec<_> = call.args.iter().map(|(arg, _)| values[arg.index()]).collect();
                    let count =
                        meaning.nodes[at + 1..].iter().take_while(|next| matches!(next.op, Op::Result(_))).count();
                    let results: Vec<VarId> = (1..=count).map(|after| local(build, at + after)).collect();
                    build.call(call.callee.clone(), &args, &results);
                    values.push(build.undefined(width));
                    values.extend(results.iter().map(|&result| build.var(result)));
                    continue;
                }
            };
            values.push(value);
        }
    }
}
