//! Builds the meaning of one instruction: reads and writes its operands, registers, flags and memory.

use std::cell::RefCell;

use iced_x86::{ConditionCode, Instruction, OpKind, Register};

use super::term::Term;
use crate::ir::Width::{self, *};
use crate::ir::{Callee, Class, Condition, Flag, Intrinsic, Operation, UnaryOp};
use crate::x86::meaning::{Call, Control, Field, Meaning, Op, Pattern, Write};
use crate::x86::registers::{RSP, Reg, RegSet};

pub(crate) struct Builder<'a> {
    pub raw: &'a Instruction,
    meaning: &'a RefCell<Meaning>,
}

/// The meaning that `describe` gives an instruction.
pub(crate) fn build(raw: &Instruction, describe: impl FnOnce(&Builder)) -> Meaning {
    let meaning = RefCell::default();
    describe(&Builder { raw, meaning: &meaning });
    // A meaning is kept, and a clone has no spare capacity.
    meaning.borrow().clone()
}

/// The width of a register or of a memory operand, up to that of an `xmm` register.
pub(super) fn width_of(bytes: usize) -> Width {
    Width::from_bits(8 * bytes as u32).unwrap_or(W128)
}

/// The lowest bit of a decoded register: 8 for `ah` and its kind.
pub(super) fn low_bit(register: Register) -> u8 {
    if matches!(register, Register::AH | Register::CH | Register::DH | Register::BH) { 8 } else { 0 }
}

/// Registers and flags.
impl<'a> Builder<'a> {
    pub fn node(&self, op: Op, width: Width) -> Term<'a> {
        Term::new(self.meaning, op, width)
    }

    pub fn constant(&self, pattern: u128, width: Width) -> Term<'a> {
        self.node(Op::Const(Pattern(pattern & width.mask())), width)
    }

    /// The low bits of a register.
    pub fn get(&self, reg: Reg, width: Width) -> Term<'a> {
        self.node(Op::Register(reg, 0), width)
    }

    /// Writes a register and clears the rest of it.
    pub fn set(&self, reg: Reg, value: Term<'a>) {
        self.meaning.borrow_mut().writes.push(Write { reg, low: 0, value: value.id, clears: true });
    }

    /// Writes the bits of a register from `low` up, and keeps the rest.
    pub fn merge(&self, reg: Reg, low: u8, value: Term<'a>) {
        self.meaning.borrow_mut().writes.push(Write { reg, low, value: value.id, clears: false });
    }

    /// Writes a register as an instruction of the value's width does: 32 bits or more clear the rest.
    pub fn put(&self, reg: Reg, value: Term<'a>) {
        if value.width() < W32 { self.merge(reg, 0, value) } else { self.set(reg, value) }
    }

    /// Makes a register zero, as a by-product.
    pub fn clear(&self, reg: Reg) {
        self.meaning.borrow_mut().cleared.push(reg);
    }

    /// Clears the upper half of each `xmm` register that is written without it, as the VEX encoding does.
    pub fn clear_upper_halves(&self) {
        let written: RegSet = self.meaning.borrow().writes.iter().map(|write| write.reg).collect();
        let uppers: RegSet = (written & RegSet::VECTOR).iter().map(Reg::upper_half).collect();
        (uppers - written).iter().for_each(|upper| self.clear(upper));
    }

    /// Pushes or pops the x87's stack, as the instruction does.
    pub fn shift_stack(&self) {
        self.meaning.borrow_mut().pops = self.raw.fpu_stack_increment_info().increment() as i8;
    }

    pub fn round_by_mode(&self) {
        self.meaning.borrow_mut().rounds_by_mode = true;
    }

    /// The flags of a comparison of floats. An unordered one is quiet.
    pub fn compare_floats(&self, a: Term<'a>, b: Term<'a>) -> Term<'a> {
        use iced_x86::Mnemonic::{Fucom, Fucomi, Fucomip, Fucomp, Fucompp, Ucomisd, Ucomiss};
        let is_quiet = matches!(self.sse_mnemonic(), Ucomiss | Ucomisd | Fucom | Fucomp | Fucompp | Fucomi | Fucomip);
        self.meaning.borrow_mut().signals = !is_quiet;
        a.binary(crate::ir::BinaryOp::FloatFlags, b)
    }

    /// The first node with this operation.
    pub fn find(&self, op: Op) -> Option<Term<'a>> {
        let found = self.meaning.borrow().ops().find(|&(_, other)| other == op);
        found.map(|(id, _)| Term::known(self.meaning, id))
    }

    pub fn flags(&self) -> Term<'a> {
        self.node(Op::Flags, W8)
    }

    /// A flags value in which none is set.
    pub fn no_flags(&self) -> Term<'a> {
        self.constant(0, W8)
    }

    pub fn carry(&self) -> Term<'a> {
        self.flags().flag(Flag::Carry)
    }

    pub fn set_flags(&self, flags: Term<'a>) {
        self.meaning.borrow_mut().flags = Some(flags.id);
    }

    /// Changes one flag and keeps the others.
    pub fn set_flag(&self, flag: Flag, value: Term<'a>) {
        self.set_flags(self.flags().with(flag, value));
    }

    /// The condition that the instruction tests.
    pub fn condition(&self) -> Term<'a> {
        use ConditionCode::*;
        let code = self.raw.condition_code();
        let condition = match code {
            o | no => Condition::Is(Flag::Overflow),
            b | ae => Condition::Is(Flag::Carry),
            e | ne | None => Condition::Is(Flag::Zero),
            be | a => Condition::BelowOrEqual,
            s | ns => Condition::Is(Flag::Sign),
            p | np => Condition::Is(Flag::Parity),
            l | ge => Condition::Less,
            le | g => Condition::LessOrEqual,
        };
        let holds = self.flags().unary(UnaryOp::Cond(condition));
        if matches!(code, no | ae | ne | a | ns | np | ge | g) { !holds } else { holds }
    }

    pub fn control(&self, control: Control) {
        self.meaning.borrow_mut().control = control;
    }

    pub fn leave_result_undefined(&self) {
        self.meaning.borrow_mut().has_undefined_result = true;
    }
}

/// Memory and calls.
impl<'a> Builder<'a> {
    pub fn load(&self, address: Term<'a>, width: Width) -> Term<'a> {
        self.node(Op::Load(address.id), width)
    }

    pub fn store(&self, address: Term<'a>, value: Term<'a>) {
        self.node(Op::Store(address.id, value.id), value.width());
    }

    pub fn push(&self, value: Term<'a>) {
        let top = self.get(RSP, W64) - 8;
        self.store(top, value);
        self.set(RSP, top);
    }

    pub fn pop(&self) -> Term<'a> {
        let top = self.get(RSP, W64);
        self.set(RSP, top + 8);
        self.load(top, W64)
    }

    /// Runs an intrinsic, or an operation that is not modelled. Its results have to be taken at once.
    pub fn call(&self, callee: Callee, args: impl IntoIterator<Item = (Term<'a>, Class)>) {
        self.node(Op::Call(self.add_call(callee, args)), W1);
    }

    fn add_call(&self, callee: Callee, args: impl IntoIterator<Item = (Term<'a>, Class)>) -> u8 {
        let args = args.into_iter().map(|(arg, class)| (arg.id, class)).collect();
        let calls = &mut self.meaning.borrow_mut().calls;
        calls.push(Call { callee, args });
        calls.len() as u8 - 1
    }

    /// The result of an operation that has no effect.
    pub fn apply(&self, operation: impl Into<Operation>, args: &[Term<'a>]) -> Term<'a> {
        let (operation, args) = (operation.into(), args.iter().map(|&arg| (arg, Class::default_for(arg.width()))));
        let call = self.add_call(Callee::Intrinsic(Intrinsic::Operation(operation)), args);
        self.node(Op::Apply(call), operation.kind.signature().1[0])
    }

    /// Runs an operation that has an effect, or that may answer differently each time.
    pub fn run(&self, operation: impl Into<Operation>, args: &[Term<'a>]) {
        self.intrinsic(Intrinsic::Operation(operation.into()), args);
    }

    /// The next result of the last call.
    pub fn result(&self, class: Class, width: Width) -> Term<'a> {
        self.node(Op::Result(class), width)
    }

    pub fn intrinsic(&self, intrinsic: Intrinsic, args: &[Term<'a>]) {
        self.call(Callee::Intrinsic(intrinsic), args.iter().map(|&arg| (arg, Class::Int)));
    }
}

/// Operands.
impl<'a> Builder<'a> {
    /// The register that an operand names.
    pub fn register(&self, operand: u32) -> Option<Reg> {
        (self.raw.op_kind(operand) == OpKind::Register).then(|| Reg::of(self.raw.op_register(operand)))?
    }

    /// Whether the first two operands are one register.
    pub fn repeats_register(&self) -> bool {
        self.register(0).and(self.register(1)).is_some() && self.raw.op0_register() == self.raw.op1_register()
    }

    pub fn is_memory(&self, operand: u32) -> bool {
        self.raw.op_kind(operand) == OpKind::Memory
    }

    pub fn width(&self, operand: u32) -> Width {
        match self.raw.op_kind(operand) {
            OpKind::Register => width_of(self.raw.op_register(operand).size()),
            OpKind::Immediate8 | OpKind::Immediate8_2nd => W8,
            OpKind::Immediate16 | OpKind::Immediate8to16 => W16,
            OpKind::Immediate32 | OpKind::Immediate8to32 => W32,
            OpKind::Immediate64 | OpKind::Immediate8to64 | OpKind::Immediate32to64 | OpKind::NearBranch64 => W64,
            _ => width_of(self.raw.memory_size().size()),
        }
    }

    pub fn read(&self, operand: u32) -> Term<'a> {
        self.read_low(operand, self.width(operand))
    }

    /// The low bits of an operand. Memory is loaded whole.
    pub fn read_low(&self, operand: u32, width: Width) -> Term<'a> {
        match self.raw.op_kind(operand) {
            _ if let Some(reg) = self.register(operand) => {
                self.node(Op::Register(reg, low_bit(self.raw.op_register(operand))), width)
            }
            OpKind::Memory => self.load(self.address(), self.width(operand)).resize(width),
            OpKind::NearBranch64 => self.node(Op::Field(Field::Relative), width),
            OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64 => {
                self.node(Op::Field(Field::Immediate), width)
            }
            _ => self.constant(self.raw.immediate(operand).into(), width),
        }
    }

    /// Writes an operand. A vector register is cleared above the value.
    pub fn write(&self, operand: u32, value: Term<'a>) {
        match self.register(operand) {
            Some(reg) if low_bit(self.raw.op_register(operand)) > 0 => self.merge(reg, 8, value),
            Some(reg) => self.put(reg, value),
            None => self.store(self.address(), value),
        }
    }

    /// Writes the first operand and the flags.
    pub fn write_with_flags(&self, result: Term<'a>, flags: Term<'a>) {
        self.write(0, result);
        self.set_flags(flags);
    }

    /// Writes the first operand, and sets the flags from that value.
    pub fn write_logical(&self, result: Term<'a>) {
        self.write_with_flags(result, result.flags());
    }

    /// The width at which the address of the memory operand wraps.
    pub fn address_width(&self) -> Width {
        let (base, index) = (self.raw.memory_base(), self.raw.memory_index());
        let is_absolute = base == Register::None && index == Register::None;
        let is_short = base.is_gpr32() || index.is_gpr32() || base == Register::EIP;
        if is_short || (is_absolute && self.raw.memory_displ_size() == 4) { W32 } else { W64 }
    }

    /// `base + index * scale + displacement`, computed at a width. A vector of indices is left out.
    pub fn effective_address(&self, width: Width) -> Term<'a> {
        let raw = self.raw;
        let base = Reg::of(raw.memory_base()).map(|base| self.get(base, width));
        let index =
            Reg::of(raw.memory_index()).filter(|_| !raw.is_vsib()).map(|index| match raw.memory_index_scale() {
                1 => self.get(index, width),
                scale => self.get(index, width) * u128::from(scale),
            });
        let field = if raw.is_ip_rel_memory_operand() { Field::Relative } else { Field::Displacement };
        let displacement = self.node(Op::Field(field), width);
        base.into_iter().chain(index).reduce(|base, index| base + index).map_or(displacement, |sum| sum + displacement)
    }

    /// The address that an effective address stands for in the instruction's segment.
    pub fn in_segment(&self, address: Term<'a>) -> Term<'a> {
        let address = address.resize(W64);
        match self.raw.segment_prefix() {
            Register::FS => self.node(Op::ThreadPointer, W64) + address,
            Register::GS => self.node(Op::SegmentBase, W64) + address,
            _ => address,
        }
    }

    /// The address of the memory operand.
    pub fn address(&self) -> Term<'a> {
        self.in_segment(self.effective_address(self.address_width()))
    }
}
