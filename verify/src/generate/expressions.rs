//! Random expressions.

use std::sync::LazyLock;

use minidec::ir::{
    Arena, BinaryOp, Condition, Expr, ExprId, StackSlot, StackSlotId, SymbolKind, TernaryOp, UnaryOp, VarId, Width,
    evaluate,
};
use minidec::passes::{Rule, RuleInstance};

use super::Generator;

static UNARY: LazyLock<Vec<UnaryOp>> = LazyLock::new(UnaryOp::all);
static BINARY: LazyLock<Vec<BinaryOp>> = LazyLock::new(BinaryOp::all);

/// For each width of result, the instances of each rule.
static RULES: LazyLock<[Vec<Vec<RuleInstance>>; 6]> = LazyLock::new(|| {
    let mut by_width: [Vec<Vec<RuleInstance>>; 6] = Default::default();
    for rule in Rule::table() {
        let mut instances = rule.instances();
        for width in Width::ALL {
            let fitting: Vec<_> =
                instances.extract_if(.., |instance| instance.exprs.width(instance.pattern) == width).collect();
            by_width[width as usize].extend((!fitting.is_empty()).then_some(fitting));
        }
    }
    by_width
});

impl Generator<'_> {
    pub(super) fn pattern(&mut self, width: Width) -> u128 {
        let bits = u128::from(width.bits());
        let part = self.pick(&Width::ALL[..5]);
        let pattern = match self.below(9) {
            0..=2 => self.below(6) as u128,
            3 => (self.below(5) as u128).wrapping_neg(),
            4 => self.pick(&[bits - 1, bits / 2, bits, 8, 16, 24, 32, 48, 56]),
            5 => self.pick(&[
                part.mask(),
                !part.mask(),
                part.sign_bit(),
                width.sign_bit(),
                width.sign_bit() - 1,
                !0xff00,
            ]),
            6 => 1 << self.below(width.bits() as usize),
            7 => self.below(256) as u128,
            _ => self.bytes.arbitrary().unwrap_or(0),
        };
        pattern & width.mask()
    }

    pub(super) fn constant(&mut self, width: Width) -> ExprId {
        let pattern = self.pattern(width);
        self.function.exprs.constant(pattern, width)
    }

    /// A variable, or a cast of one.
    pub(super) fn variable(&mut self, width: Width) -> ExprId {
        let (var, any) = (self.existing_var(width).filter(|_| !self.one_in(6)), self.integer_var());
        let Some(var) = var.or(any) else { return self.constant(width) };
        let (value, signed) = (self.function.exprs.var(var), self.one_in(3));
        let exprs = &mut self.function.exprs;
        if signed { exprs.resize_signed(value, width) } else { exprs.resize(value, width) }
    }

    /// Few bases and small offsets, so that accesses overlap.
    pub(super) fn address(&mut self) -> ExprId {
        let (base, offset) = match self.below(8) {
            choice @ 0..=2
                if let Some(&StackSlot { offset, size: 32.., .. }) = self.function.stack_slots.get(choice / 2) =>
            {
                (
                    self.function.exprs.frame_of(StackSlotId::new(choice / 2)),
                    i128::from(offset) + 4 * self.below(5) as i128,
                )
            }
            3 => (self.symbol(SymbolKind::Data), 4 * self.below(3) as i128),
            _ => (self.variable(Width::W64), 4 * self.below(3) as i128),
        };
        let index =
            (!matches!(self.function.exprs[base], Expr::Frame(_)) && self.one_in(5)).then(|| self.variable(Width::W64));
        let exprs = &mut self.function.exprs;
        let element = index.map_or(base, |index| {
            let scaled = exprs.binary_const(BinaryOp::Mul, index, 4);
            exprs.binary(BinaryOp::Add, base, scaled)
        });
        if offset == 0 { element } else { exprs.binary_const(BinaryOp::Add, element, offset as u128) }
    }

    /// A variable of any width but 80 bits.
    pub(super) fn integer_var(&mut self) -> Option<VarId> {
        let any = (!self.vars.is_empty()).then(|| self.below(self.vars.len())).map(|at| self.vars[at]);
        any.filter(|&var| self.function.exprs.var_width(var) != Width::W80)
    }

    /// An 80-bit float.
    fn extended(&mut self, depth: usize) -> ExprId {
        let made = match if depth == 0 { self.below(2) } else { self.below(8) } {
            0 => self.existing_var(Width::W80).map(|var| self.function.exprs.var(var)),
            1 => None,
            2 | 3 => self.any_binary(Width::W80, depth - 1),
            4 | 5 => {
                use UnaryOp::*;
                let (op, from) = self.pick(&[
                    (IntToFloat, Width::W32),
                    (FloatNeg, Width::W80),
                    (FloatAbs, Width::W80),
                    (FloatResize, Width::W64),
                ]);
                let operand = self.expr(from, depth - 1);
                Some(self.function.exprs.convert(op, operand, Width::W80))
            }
            6 => {
                let (condition, a, b) = (self.expr(Width::W1, depth - 1), self.extended(depth - 1), self.extended(0));
                Some(self.function.exprs.select(condition, a, b))
            }
            _ => Some(self.address()).map(|address| self.function.exprs.load(address, Width::W80)),
        };
        made.unwrap_or_else(|| {
            // 0, 1, -3, pi, the least denormal, infinity and a NaN.
            let pattern = self.pick(&[
                0,
                0x7fff << 63,
                0x3_0003 << 62,
                0x4000_c90f_daa2_2168_c235,
                1,
                0xffff << 63,
                0x1_ffff << 62,
            ]);
            self.function.exprs.constant(pattern, Width::W80)
        })
    }

    pub(super) fn expr(&mut self, width: Width, depth: usize) -> ExprId {
        if width == Width::W80 {
            return self.extended(depth);
        }
        if depth == 0 {
            return if self.one_in(4) { self.constant(width) } else { self.variable(width) };
        }
        let made = match self.below(24) {
            0..=2 => None,
            3..=8 => self.common_binary(width, depth - 1),
            9 => self.any_binary(width, depth - 1),
            10 if self.one_in(4) => {
                let op = self.pick(&TernaryOp::all());
                let operands = op.accepts(width).then(|| [depth - 1, 0, 0].map(|depth| self.expr(width, depth)));
                operands.map(|operands| self.function.exprs.ternary(op, operands))
            }
            10 | 11 => self.any_unary(width, depth - 1),
            12 => {
                let (condition, a, b) =
                    (self.expr(Width::W1, depth - 1), self.expr(width, depth - 1), self.expr(width, 0));
                Some(self.function.exprs.select(condition, a, b))
            }
            13 | 14 => {
                (width > Width::W1).then(|| self.address()).map(|address| self.function.exprs.load(address, width))
            }
            15..=17 => {
                let exprs = &self.function.exprs;
                let fitting: Vec<_> = self
                    .seen
                    .iter()
                    .copied()
                    .filter(|&seen| exprs.width(seen) == width && exprs.size(seen) < 20)
                    .collect();
                (!fitting.is_empty()).then(|| self.pick(&fitting))
            }
            18..=21 => Some(self.rule_instance(width, depth - 1)),
            22 => self.division_idiom(width),
            _ => self.flags(width),
        };
        let Some(made) = made else { return self.expr(width, 0) };
        self.seen.extend((!self.function.exprs.has_load(made)).then_some(made));
        made
    }

    /// An operand, which is sometimes a variable that a statement just before defines.
    pub(super) fn maybe_named(&mut self, value: ExprId) -> ExprId {
        if self.function.exprs.size(value) > 1 && self.one_in(3) { self.name(value) } else { value }
    }

    fn common_binary(&mut self, width: Width, depth: usize) -> Option<ExprId> {
        use BinaryOp::*;
        let (op, operands) = match width {
            Width::W1 if self.one_in(8) => return Some(self.range_check()),
            Width::W1 if self.one_in(5) => (self.pick(&[And, Or, Xor]), width),
            Width::W1 => (self.pick(&[Eq, Ne, LtS, LtU, LeS, LeU]), self.width().max(Width::W8)),
            _ => (self.pick(&[Add, Add, Add, Sub, Mul, Mul, And, Or, Xor, Shl, ShrU, ShrS, DivS, RemU]), width),
        };
        let (a, b) = (self.expr(operands, depth), self.expr(operands, depth.min(1)));
        // Compilers have special code for these, which the passes have to tell from a shift or a mask.
        if op.divides() && self.one_in(3) {
            let power = 2 << self.below(4);
            return Some(self.function.exprs.binary_const(op, a, power));
        }
        Some(self.function.exprs.binary(op, a, b))
    }

    /// `low <= x <= low + span`, as compilers write it.
    fn range_check(&mut self) -> ExprId {
        let width = self.width().max(Width::W8);
        let (value, low, span) = (self.variable(width), self.pattern(width), self.pattern(width));
        let offset = self.function.exprs.binary_const(BinaryOp::Add, value, low.wrapping_neg());
        self.function.exprs.binary_const(BinaryOp::LeU, offset, span)
    }

    fn any_binary(&mut self, width: Width, depth: usize) -> Option<ExprId> {
        let pairs = Width::WITH_EXTENDED.into_iter().flat_map(|left| Width::WITH_EXTENDED.map(|right| (left, right)));
        let (op, left, right) = (0..8).find_map(|_| {
            let op = self.pick(&BINARY);
            let fitting: Vec<_> = pairs
                .clone()
                .filter(|&(left, right)| op.accepts(left, right) && op.result_width(right) == width)
                .collect();
            (!fitting.is_empty()).then(|| self.pick(&fitting)).map(|(left, right)| (op, left, right))
        })?;
        let (a, b) = (self.expr(left, depth), self.expr(right, depth));
        Some(self.function.exprs.binary(op, a, b))
    }

    fn any_unary(&mut self, width: Width, depth: usize) -> Option<ExprId> {
        let (op, from) = (0..8).find_map(|_| {
            let op = if self.one_in(2) {
                self.pick(&UNARY)
            } else {
                self.pick(&[UnaryOp::Zext, UnaryOp::Trunc, UnaryOp::Sext])
            };
            Some((op, if self.one_in(8) { Width::W80 } else { self.width() }))
                .filter(|&(op, from)| op.accepts(from, width))
        })?;
        let operand = self.expr(from, depth);
        Some(self.function.exprs.convert(op, operand, width))
    }

    /// Flags, or a question to some variable that may hold them.
    pub(super) fn flags(&mut self, width: Width) -> Option<ExprId> {
        match width {
            Width::W8 => {
                let (op, operands) =
                    (self.pick(&[BinaryOp::SubFlags, BinaryOp::AddFlags]), self.width().max(Width::W8));
                let (a, b) = (self.expr(operands, 0), self.expr(operands, 0));
                Some(self.function.exprs.binary(op, a, b))
            }
            Width::W1 => {
                let (condition, flags) = (self.pick(&Condition::all()), self.variable(Width::W8));
                Some(self.function.exprs.unary(UnaryOp::Cond(condition), flags))
            }
            _ => None,
        }
    }

    /// The pattern of some rule, with constants that meet its guard if a few tries find any.
    fn rule_instance(&mut self, width: Width, depth: usize) -> ExprId {
        let rules = &RULES[width as usize];
        let instances = &rules[self.below(rules.len())];
        let instance = &instances[self.below(instances.len())];
        let source = &instance.exprs;
        let vars = || (0..source.var_count()).map(VarId::new);
        let is_constant = |var| matches!(source.var_name_parts(var), ("a" | "b" | "c" | "d", None));
        let mut patterns = Vec::new();
        for _ in 0..6 {
            patterns =
                vars().map(|var| if is_constant(var) { self.pattern(source.var_width(var)) } else { 0 }).collect();
            let mut leaf = |id| source.as_var(id).filter(|&var| is_constant(var)).map(|var| patterns[var.index()]);
            if instance.assumptions.iter().all(|&assumption| evaluate(source, assumption, &mut leaf) != Some(0)) {
                break;
            }
        }
        let mut values = vec![None; source.var_count()];
        source.for_each_var(instance.pattern, &mut |var| {
            let width = source.var_width(var);
            values[var.index()].get_or_insert_with(|| {
                let value = if is_constant(var) {
                    self.function.exprs.constant(patterns[var.index()], width)
                } else {
                    self.expr(width, depth.min(1))
                };
                if self.function.exprs.has_load(value) { self.name(value) } else { value }
            });
        });
        self.copy(source, instance.pattern, &values)
    }

    fn copy(&mut self, source: &Arena, id: ExprId, values: &[Option<ExprId>]) -> ExprId {
        if let Some(value) = source.as_var(id).and_then(|var| values[var.index()]) {
            return value;
        }
        let expr = source[id].map(|operand| {
            let operand = self.copy(source, operand, values);
            self.maybe_named(operand)
        });
        self.function.exprs.intern(expr, source.width(id))
    }

    /// The expression with one part changed: a constant nudged, or a subtree replaced.
    pub(super) fn vary(&mut self, id: ExprId) -> ExprId {
        let (expr, width) = (self.function.exprs[id], self.function.exprs.width(id));
        let chosen = self.below(expr.operands().len() * 2 + 1) / 2;
        match expr {
            Expr::Const(pattern) if self.one_in(2) => {
                let nudged = pattern.wrapping_add(self.pick(&[1, u128::MAX]));
                self.function.exprs.constant(nudged, width)
            }
            _ if chosen == expr.operands().len() => self.expr(width, 2),
            _ => {
                let mut at = 0..;
                let varied = expr.map(|operand| if at.next() == Some(chosen) { self.vary(operand) } else { operand });
                self.function.exprs.intern(varied, width)
            }
        }
    }
}
