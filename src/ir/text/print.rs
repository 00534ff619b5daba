//! Prints functions and expressions. A width is printed where the parser would not infer it.

use std::fmt::{self, Display, Formatter};

use rustc_hash::{FxHashMap, FxHashSet};

use super::spelling::{self, COMPARISON, MIRRORED, POSTFIX, PREFIX, SELECT, SHIFT, infix_precedence, quoted};
use super::types::TypeTable;
use super::{Numeral, Reading};
use crate::ir::names::{is_free_name, is_identifier};
use crate::ir::{
    Address, Arena, BinaryOp, Block, BlockId, Call, Callee, Class, Expr, ExprId, Function, StackSlot, StmtKind,
    SymbolId, SymbolKind, Terminator, UnaryOp, VarId, Width,
};

/// The greatest offset that reads as a field of a struct.
const MAX_FIELD_OFFSET: i64 = 0xffff;

/// The text form. The alternate form, `{:#}`, adds the address that each statement came from.
impl Display for Function {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let known = Some(vec![false; self.exprs.var_count()]);
        let origins = out.alternate();
        let (symbols, mut types) = (used_symbols(self), TypeTable::default());
        let params = self.params.iter().map(|param| &param.source_type);
        let typed = params.chain(self.stack_slots.iter().map(|slot| &slot.ty));
        typed.chain(symbols.iter().map(|&id| &self.exprs[id].ty)).flatten().for_each(|ty| types.add(ty));
        let printer = Printer { exprs: &self.exprs, out, known, namesakes: FxHashMap::default(), types: Some(&types) };
        FunctionPrinter { function: self, labels: self.block_labels(), origins, printer }.function(&symbols, &types)
    }
}

/// Each mention of a symbol, in order.
fn used_symbols(function: &Function) -> Vec<SymbolId> {
    let (exprs, mut used) = (&function.exprs, Vec::new());
    function.for_each_expr(|root| {
        exprs.walk(root, &mut |id| used.extend(if let Expr::Symbol(symbol) = exprs[id] { Some(symbol) } else { None }));
    });
    used
}

impl Function {
    /// The distinct names under which the blocks print.
    pub fn block_labels(&self) -> Vec<String> {
        let mut taken = FxHashSet::default();
        let own = |block: &Block| block.label.as_deref().filter(|label| is_free_name(label)).map(str::to_owned);
        let given: Vec<_> =
            self.blocks.iter().map(|block| own(block).filter(|label| taken.insert(label.clone()))).collect();
        let numbered = |index: usize| {
            let mut label = format!("b{index}");
            while taken.contains(&label) {
                label.push('_');
            }
            label
        };
        given.into_iter().enumerate().map(|(index, label)| label.unwrap_or_else(|| numbered(index))).collect()
    }
}

impl Arena {
    /// An expression in the text form.
    pub fn display(&self, id: ExprId) -> impl Display + '_ {
        fmt::from_fn(move |out| {
            Printer { exprs: self, out, known: None, namesakes: FxHashMap::default(), types: None }.expr(
                id,
                0,
                Some(self.width(id)),
            )
        })
    }
}

fn name(text: &str) -> impl Display + '_ {
    fmt::from_fn(move |out| if is_identifier(text) { out.write_str(text) } else { quoted(text.as_bytes()).fmt(out) })
}

fn class_prefix(class: Class) -> &'static str {
    if class == Class::Float { "float " } else { "" }
}

struct Printer<'a, 'f> {
    exprs: &'a Arena,
    out: &'a mut Formatter<'f>,
    /// The variables whose width the reader knows by now; `None` for all.
    known: Option<Vec<bool>>,
    /// For each symbol, how many with the same name were declared before it.
    namesakes: FxHashMap<SymbolId, usize>,
    /// The function's types; `None` for an expression alone, which shows none.
    types: Option<&'a TypeTable<'a>>,
}

impl Printer<'_, '_> {
    fn text(&mut self, text: &str) -> fmt::Result {
        self.out.write_str(text)
    }

    fn width_unless(&mut self, width: Width, inferred: Option<Width>) -> fmt::Result {
        if width == inferred.unwrap_or(Width::W32) { Ok(()) } else { write!(self.out, ":{width}") }
    }

    /// Notes that the reader has met the variable, and says whether that is news.
    fn introduce(&mut self, var: VarId) -> bool {
        self.known.as_mut().is_some_and(|known| !std::mem::replace(&mut known[var.index()], true))
    }

    fn var_name(&mut self, var: VarId) -> fmt::Result {
        let (stem, version) = self.exprs.var_name_parts(var);
        self.text(stem)?;
        version.map_or(Ok(()), |version| write!(self.out, "_{version}"))
    }

    fn var(&mut self, var: VarId, inferred: Option<Width>) -> fmt::Result {
        self.var_name(var)?;
        if self.introduce(var) { self.width_unless(self.exprs.var_width(var), inferred) } else { Ok(()) }
    }

    fn symbol(&mut self, id: SymbolId) -> fmt::Result {
        let symbol = &self.exprs[id];
        match (&symbol.kind, self.namesakes.get(&id)) {
            (SymbolKind::String(text), _) => {
                let ty = self.types.map(|types| types.annotation(symbol.ty.as_ref())).unwrap_or_default();
                write!(self.out, "{}@{:#x}{ty}", quoted(text), symbol.address)
            }
            (_, Some(earlier @ 1..)) => write!(self.out, "@{}#{earlier}", name(&symbol.name)),
            _ => write!(self.out, "@{}", name(&symbol.name)),
        }
    }

    fn constant(&mut self, numeral: Numeral, width: Width, inferred: Option<Width>) -> fmt::Result {
        if width == Width::W1 {
            return self.text(if numeral.magnitude == 0 { "false" } else { "true" });
        }
        write!(self.out, "{numeral}")?;
        self.width_unless(width, inferred)
    }

    fn grouped(&mut self, group: bool, inside: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        self.text(if group { "(" } else { "" })?;
        inside(self)?;
        self.text(if group { ")" } else { "" })
    }

    /// Prints in parentheses if the expression binds less tightly than `binding`. `inferred` is the width that the
    /// parser would give a bare constant here.
    fn expr(&mut self, id: ExprId, binding: u8, inferred: Option<Width>) -> fmt::Result {
        let width = self.exprs.width(id);
        match self.exprs[id] {
            Expr::Const(pattern) => self.constant(Numeral::new(pattern, width, Reading::Plain), width, inferred),
            Expr::Var(var) => self.var(var, None),
            Expr::Symbol(symbol) => self.symbol(symbol),
            Expr::Frame(slot) if slot.index() == 0 => self.text("frame"),
            Expr::Frame(slot) => write!(self.out, "frame#{}", slot.index()),
            Expr::Undefined => self.text("undefined").and_then(|()| self.width_unless(width, inferred)),
            Expr::Load(address, _) => self.load(address, width),
            Expr::Unary(op, a) => self.unary(op, a, width, binding),
            Expr::Binary(op, a, b) => self.binary(op, a, b, binding),
            Expr::Ternary(op, a, b, c) => {
                write!(self.out, "{op}")?;
                for (before, operand, inferred) in [("(", a, None), (", ", b, Some(width)), (", ", c, Some(width))] {
                    self.text(before).and_then(|()| self.expr(operand, 0, inferred))?;
                }
                self.text(")")
            }
            Expr::Select(condition, a, b) => self.grouped(binding > SELECT, |this| {
                this.expr(condition, SELECT + 1, Some(Width::W1))?;
                this.text(" ? ")?;
                this.expr(a, SELECT + 1, Some(width).filter(|_| !this.is_literal(b)))?;
                this.text(" : ")?;
                this.expr(b, SELECT, Some(width))
            }),
        }
    }

    fn is_literal(&self, id: ExprId) -> bool {
        matches!(self.exprs[id], Expr::Const(_) | Expr::Undefined)
    }

    fn load(&mut self, address: ExprId, width: Width) -> fmt::Result {
        let Address { base, index, offset } = Address::of(self.exprs, address, width);
        let is_pointer = matches!(self.exprs[base], Expr::Var(_) | Expr::Load(..));
        match index {
            Some(index)
                if base != address && self.exprs.split_offset(address).0 == address && !self.is_literal(base) =>
            {
                self.expr(base, POSTFIX, None)?;
                self.text("[")?;
                self.expr(index, 0, Some(Width::W64))?;
                self.text("]")?;
            }
            None if is_pointer && (base == address || (1..=MAX_FIELD_OFFSET).contains(&offset)) => {
                self.expr(base, POSTFIX, None)?;
                write!(self.out, "->field_{offset:x}")?;
            }
            _ => {
                write!(self.out, "load{width}")?;
                return self.grouped(true, |this| this.expr(address, 0, Some(Width::W64)));
            }
        }
        self.width_unless(width, None)
    }

    fn unary(&mut self, op: UnaryOp, a: ExprId, width: Width, binding: u8) -> fmt::Result {
        let prefix = match op {
            UnaryOp::Not if width == Width::W1 => "!",
            UnaryOp::Not => "~",
            UnaryOp::Neg if !self.is_literal(a) => "-",
            _ => {
                write!(self.out, "{op}")?;
                if op.implied_width(width).is_none() {
                    write!(self.out, "{width}")?;
                }
                return self.grouped(true, |this| this.expr(a, 0, None));
            }
        };
        self.grouped(binding > PREFIX, |this| this.text(prefix).and_then(|()| this.expr(a, POSTFIX, None)))
    }

    fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId, binding: u8) -> fmt::Result {
        let Some(precedence) = infix_precedence(op) else {
            write!(self.out, "{op}(")?;
            self.operand(op, a, 0, !self.is_literal(b))?;
            self.text(", ")?;
            self.operand(op, b, 0, true)?;
            return self.text(")");
        };
        self.grouped(binding > precedence, |this| {
            let mirror =
                MIRRORED.iter().find(|(mirrored, _)| *mirrored == op && this.is_literal(a) && !this.is_literal(b));
            let (a, b) = if mirror.is_some() { (b, a) } else { (a, b) };
            this.operand(op, a, this.binding_under(op, precedence, a, true), !this.is_literal(b))?;
            let width = this.exprs.width(b);
            let subtracted = this.exprs.as_const(b).map(|pattern| Numeral::operand_of(op, pattern, width));
            match (mirror, subtracted) {
                (Some((_, spelling)), _) => write!(this.out, " {spelling} ")?,
                (_, Some(numeral)) if op == BinaryOp::Add && numeral.negative => {
                    return write!(this.out, " - {}", Numeral { negative: false, ..numeral });
                }
                _ => write!(this.out, " {op} ")?,
            }
            this.operand(op, b, this.binding_under(op, precedence, b, false), true)
        })
    }

    /// Nobody remembers how shifts and bitwise operators rank, so their operands get parentheses regardless.
    fn binding_under(&self, op: BinaryOp, precedence: u8, operand: ExprId, is_left: bool) -> u8 {
        let chained = is_left && matches!(self.exprs[operand], Expr::Binary(inner, ..) if inner == op);
        match precedence {
            COMPARISON => SHIFT,
            ..=SHIFT if !chained => PREFIX,
            _ => precedence + u8::from(!is_left),
        }
    }

    fn operand(&mut self, op: BinaryOp, id: ExprId, binding: u8, sibling_gives_width: bool) -> fmt::Result {
        let width = self.exprs.width(id);
        let inferred = sibling_gives_width.then_some(width);
        let Some(pattern) = self.exprs.as_const(id) else { return self.expr(id, binding, inferred) };
        let decimal = (spelling::takes_floats(op) && width != Width::W80).then(|| match width {
            Width::W32 => format!("{:?}", f32::from_bits(pattern as u32)),
            _ => format!("{:?}", f64::from_bits(pattern as u64)),
        });
        match decimal.filter(|decimal| decimal.contains('.') && !decimal.contains('e')) {
            Some(decimal) => self.text(&decimal).and_then(|()| self.width_unless(width, inferred)),
            None => self.constant(Numeral::operand_of(op, pattern, width), width, inferred),
        }
    }

    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut item: impl FnMut(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        items.into_iter().enumerate().try_for_each(|(index, each)| {
            self.text(if index > 0 { ", " } else { "" })?;
            item(self, each)
        })
    }

    fn stmt(&mut self, kind: &StmtKind) -> fmt::Result {
        match *kind {
            StmtKind::Assign { dst, value } => {
                if self.is_literal(value) {
                    self.var(dst, None)?
                } else {
                    self.var_name(dst)?
                }
                self.text(" = ")?;
                self.expr(value, 0, Some(self.exprs.width(value)))?;
                self.introduce(dst);
                Ok(())
            }
            StmtKind::Store { address, value } => {
                let width = self.exprs.width(value);
                write!(self.out, "store{width}(")?;
                self.expr(address, 0, Some(Width::W64))?;
                self.text(") = ")?;
                self.expr(value, 0, Some(width))
            }
            StmtKind::Call(ref call) => self.call(call),
        }
    }

    fn call(&mut self, call: &Call) -> fmt::Result {
        self.list(&call.results, |this, &(var, class)| {
            this.text(class_prefix(class)).and_then(|()| this.var(var, None))
        })?;
        self.text(if call.results.is_empty() { "call " } else { " = call " })?;
        match &call.callee {
            Callee::Address(address) => {
                let direct = matches!(self.exprs[*address], Expr::Symbol(_));
                self.grouped(!direct, |this| this.expr(*address, 0, Some(Width::W64)))?;
            }
            Callee::Intrinsic(intrinsic) => write!(self.out, "{intrinsic}")?,
            Callee::Opaque(instruction) => write!(self.out, "opaque {}", quoted(instruction.as_bytes()))?,
        }
        let mut items: Vec<_> = call.args.iter().map(Some).collect();
        if let Some(named) = call.named_args {
            items.insert(items.len().min(named.into()), None);
        }
        self.grouped(true, |this| {
            this.list(items, |this, item| match item {
                Some(&(arg, class)) => this.text(class_prefix(class)).and_then(|()| this.expr(arg, 0, None)),
                None => this.text("..."),
            })
        })
    }
}

struct FunctionPrinter<'a, 'f> {
    function: &'a Function,
    labels: Vec<String>,
    origins: bool,
    printer: Printer<'a, 'f>,
}

impl FunctionPrinter<'_, '_> {
    fn function(&mut self, symbols: &[SymbolId], types: &TypeTable<'_>) -> fmt::Result {
        let (function, printer) = (self.function, &mut self.printer);
        write!(printer.out, "function {}(", name(&function.name))?;
        printer.list(function.params.iter().map(Some).chain(function.variadic.then_some(None)), |printer, param| {
            let Some(param) = param else { return printer.text("...") };
            printer.text(class_prefix(param.class))?;
            printer.var(param.var, None)?;
            param.source_name.iter().try_for_each(|source| write!(printer.out, " as {}", name(source)))?;
            printer.text(&types.annotation(param.source_type.as_ref()))?;
            printer.text(if param.is_passed_on { " passed_on" } else { "" })
        })?;
        printer.text(if function.results.is_empty() { ")" } else { ") -> " })?;
        printer.list(&function.results, |printer, slot| {
            write!(printer.out, "{}{}", class_prefix(slot.class), slot.width)
        })?;
        if function.address != 0 {
            write!(printer.out, " at {:#x}", function.address)?;
        }
        write!(printer.out, " {{\n{types}")?;
        function.guesses.iter().try_for_each(|guess| writeln!(printer.out, "  guess {}", quoted(guess.as_bytes())))?;
        for slot in &function.stack_slots {
            write!(printer.out, "  frame {:?}", slot.offsets())?;
            if slot.align != StackSlot::STACK_ALIGN {
                write!(printer.out, " align {}", slot.align)?;
            }
            writeln!(printer.out, "{}", types.annotation(slot.ty.as_ref()))?;
        }
        self.symbols(symbols, types)?;
        function.block_ids().try_for_each(|id| self.block(id))?;
        self.printer.text("}\n")
    }

    fn symbols(&mut self, used: &[SymbolId], types: &TypeTable<'_>) -> fmt::Result {
        let exprs = &self.function.exprs;
        let mut declared: FxHashMap<&str, usize> = FxHashMap::default();
        for &id in used {
            let symbol = &exprs[id];
            let kind = match symbol.kind {
                _ if self.printer.namesakes.contains_key(&id) => continue,
                SymbolKind::Function => "function",
                SymbolKind::Data => "data",
                SymbolKind::ThreadLocal => "thread_local",
                SymbolKind::String(_) => continue,
            };
            let earlier = declared.entry(&symbol.name).or_default();
            self.printer.namesakes.insert(id, *earlier);
            *earlier += 1;
            self.printer.text("  symbol ")?;
            self.printer.symbol(id)?;
            writeln!(self.printer.out, " = {kind} {:#x}{}", symbol.address, types.annotation(symbol.ty.as_ref()))?;
        }
        Ok(())
    }

    fn block(&mut self, id: BlockId) -> fmt::Result {
        let block = &self.function[id];
        writeln!(self.printer.out, "{}:", self.labels[id.index()])?;
        for phi in &block.phis {
            let width = Some(self.function.exprs.var_width(phi.dst));
            self.printer.text("  ")?;
            self.printer.var(phi.dst, None)?;
            self.printer.text(" = phi(")?;
            self.printer.list(&phi.sources, |printer, &(from, source)| {
                write!(printer.out, "{}: ", self.labels[from.index()])?;
                match printer.exprs.as_var(source) {
                    Some(var) => printer.var(var, width),
                    None => printer.expr(source, 0, width),
                }
            })?;
            self.printer.text(")\n")?;
        }
        for stmt in &block.stmts {
            self.printer.text("  ")?;
            self.printer.stmt(&stmt.kind)?;
            self.end_line(stmt.origin)?;
        }
        self.printer.text("  ")?;
        self.terminator(&block.terminator)?;
        self.end_line(block.terminator_origin)
    }

    fn end_line(&mut self, origin: u64) -> fmt::Result {
        if self.origins { writeln!(self.printer.out, " at {origin:#x}") } else { self.printer.text("\n") }
    }

    fn terminator(&mut self, terminator: &Terminator) -> fmt::Result {
        let printer = &mut self.printer;
        let label = |block: &BlockId| &self.labels[block.index()];
        match terminator {
            Terminator::Jump(target) => write!(printer.out, "goto {}", label(target)),
            Terminator::Branch { condition, then, otherwise } => {
                printer.text("if ")?;
                printer.expr(*condition, 0, Some(Width::W1))?;
                write!(printer.out, " goto {} else {}", label(then), label(otherwise))
            }
            Terminator::Switch { value, cases, default } => {
                printer.text("switch ")?;
                printer.expr(*value, 0, None)?;
                printer.text(" { ")?;
                for (case, target) in cases {
                    let case = Numeral::new((*case).into(), printer.exprs.width(*value), Reading::Plain);
                    write!(printer.out, "{case} => {}, ", label(target))?;
                }
                write!(printer.out, "else {} }}", label(default))
            }
            Terminator::Return(values) => {
                printer.text(if values.is_empty() { "return" } else { "return " })?;
                printer.list(values, |printer, &value| printer.expr(value, 0, Some(printer.exprs.width(value))))
            }
            Terminator::Trap => printer.text("trap"),
            Terminator::Unreachable => printer.text("unreachable"),
        }
    }
}
