//! Statements, and the declarations among them.

use std::fmt::Write;

use super::Printer;
use super::value::promoted;
use crate::c::link::Route;
use crate::c::tree::{Case, Kind, LocalId, Loop, NodeId, Stmt, Test};
use crate::c::types::Type;
use crate::ir::{Numeral, Reading};

impl<'a> Printer<'a> {
    pub fn indent(&mut self, depth: usize) {
        self.out.extend(std::iter::repeat_n("    ", depth));
    }

    /// The statements of the function.
    pub fn body(&mut self, stmts: &[Stmt]) {
        self.declarations(None, 1);
        match stmts.split_last() {
            Some((&Stmt::Do(last), rest))
                if matches!(self.tree[last], Kind::Return(_)) && self.tree.results.is_empty() =>
            {
                self.list(rest, 1);
            }
            _ => self.list(stmts, 1),
        }
    }

    /// The locals that are declared before the statement of this number.
    fn due(&self, position: u32) -> &'a [(u32, LocalId)] {
        let rest = &self.undeclared[self.undeclared.partition_point(|&(at, _)| at < position)..];
        &rest[..rest.iter().take_while(|&&(at, _)| at == position).count()]
    }

    /// Prints the declarations that are due. Tells whether `merged` is among them, and is left to the statement.
    fn declarations(&mut self, merged: Option<LocalId>, depth: usize) -> bool {
        if self.undeclared.first().is_none_or(|&(at, _)| at > self.position) {
            return false;
        }
        let due = self.due(self.position);
        self.undeclared = &self.undeclared[due.len()..];
        let mut locals: Vec<_> = due.iter().map(|&(_, local)| local).filter(|&local| Some(local) != merged).collect();
        let is_merged = locals.len() < due.len();
        let types = self.local_types;
        locals.sort_by_key(|local| types[local.index()]);
        for line in locals.chunk_by(|a, b| types[a.index()] == types[b.index()]).flat_map(|alike| alike.chunks(12)) {
            self.indent(depth);
            self.declare(line[0], None);
            for local in &line[1..] {
                self.out.extend([
                    if types[local.index()].is_pointer() { ", *" } else { ", " },
                    &self.local_names[local.index()],
                ]);
            }
            self.out.push_str(";\n");
        }
        is_merged
    }

    /// Whether a statement only says that control does not get past a call, which is declared not to return.
    fn goes_without_saying(&self, stmts: &[Stmt], index: usize) -> bool {
        let [.., Stmt::Do(before), Stmt::Do(node)] = stmts[..=index] else { return false };
        let (Kind::Call(call), Kind::Unreachable) = (self.tree[before], self.tree[node]) else { return false };
        matches!(self.plan.routes[call as usize], Route::Named(callable) if self.callables[callable].never_returns)
    }

    fn list(&mut self, stmts: &[Stmt], depth: usize) {
        for (index, stmt) in stmts.iter().enumerate() {
            self.position += 1;
            self.syntax.clear();
            if self.goes_without_saying(stmts, index) {
                continue;
            }
            let merged = match stmt {
                Stmt::Do(node) => Some(*node),
                Stmt::Loop(looped) => looped.init,
                _ => None,
            };
            let merged =
                merged.and_then(|node| if let Kind::Assign(local, _) = self.tree[node] { Some(local) } else { None });
            let stays_inside =
                |local: &LocalId| self.scopes.last[local.index()] <= self.scopes.ends[self.position as usize];
            let declares =
                self.declarations(merged.filter(|local| matches!(stmt, Stmt::Do(_)) || stays_inside(local)), depth);
            self.indent(depth - usize::from(matches!(stmt, Stmt::Label(_))));
            match stmt {
                Stmt::Do(node) => {
                    self.simple(*node, declares, depth);
                    self.out.push_str(if self.out.ends_with('\n') { "" } else { ";\n" });
                }
                Stmt::If(condition, then, otherwise) => self.branch(*condition, then, otherwise, depth),
                Stmt::Loop(looped) => self.looped(looped, declares, depth),
                Stmt::Switch(value, cases) => self.switch(*value, cases, depth),
                Stmt::Label(block) => {
                    // A label has to be followed by a statement, and a declaration is none.
                    let is_bare = index + 1 == stmts.len() || !self.due(self.position + 1).is_empty();
                    let _ =
                        writeln!(self.out, "label_{}:{}", self.label_numbers[block], if is_bare { ";" } else { "" });
                }
                Stmt::Goto(block) => _ = writeln!(self.out, "goto label_{};", self.label_numbers[block]),
                Stmt::Break => self.out.push_str("break;\n"),
                Stmt::Continue => self.out.push_str("continue;\n"),
            }
        }
    }

    /// An expression that is there for its effect, which `declares` the local that it assigns.
    fn simple(&mut self, node: NodeId, declares: bool, depth: usize) {
        self.note_origin(node);
        match self.tree[node] {
            Kind::Assign(local, value) if declares => {
                let value = self.initializer(local, value);
                self.declare(local, Some(value));
            }
            Kind::Call(call) if !self.tree.calls[call as usize].outputs.is_empty() => {
                let (code, results) = self.invocation(call as usize);
                self.out.extend(["{ ", &self.types.result_prefix(&results), "results = "]);
                self.syntax.write(code, &mut self.out);
                for &(position, local) in &self.tree.calls[call as usize].outputs {
                    let all = self.syntax.atom("results");
                    let result = self.result(all, &results, position);
                    let result = self.assignable(result, self.local_types[local.index()]);
                    self.out.push_str(";\n");
                    self.indent(depth);
                    self.out.extend(["  ", &self.local_names[local.index()], " = "]);
                    self.syntax.write(result.code, &mut self.out);
                }
                self.out.push_str("; }\n");
            }
            _ => {
                let value = self.value(node, None);
                self.syntax.write_statement(value.code, &mut self.out);
            }
        }
    }

    fn test(&mut self, before: &str, condition: NodeId, after: &str) {
        self.note_origin(condition);
        let code = self.condition(condition, false, true);
        self.out.push_str(before);
        self.syntax.write(code, &mut self.out);
        self.out.push_str(after);
    }

    /// Whether statements that start after this many others can do without braces.
    fn is_one_line(&self, stmts: &[Stmt], skipped: u32) -> bool {
        let is_simple = matches!(stmts, [Stmt::Do(_) | Stmt::Goto(_) | Stmt::Break | Stmt::Continue]);
        (is_simple || stmts.len() == 2 && self.goes_without_saying(stmts, 1))
            && self.due(self.position + skipped + 1).is_empty()
    }

    /// Prints the body of a statement. With braces, the line of the closing one is left open.
    fn block(&mut self, stmts: &[Stmt], has_braces: bool, depth: usize) {
        self.out.push_str(if has_braces { " {\n" } else { "\n" });
        self.list(stmts, depth + 1);
        if has_braces {
            self.indent(depth);
            self.out.push('}');
        }
    }

    fn end_line(&mut self) {
        self.out.push_str(if self.out.ends_with('\n') { "" } else { "\n" });
    }

    fn branch(&mut self, condition: NodeId, then: &[Stmt], otherwise: &[Stmt], depth: usize) {
        self.test("if (", condition, ")");
        let is_chain = matches!(otherwise, [Stmt::If(..)]);
        let is_short = self.is_one_line(then, 0)
            && (otherwise.is_empty() || is_chain || self.is_one_line(otherwise, then.len() as u32));
        let position = self.position;
        self.guarded(position, Some(condition), true, |this| this.block(then, !is_short, depth));
        if !otherwise.is_empty() {
            if is_short {
                self.indent(depth);
            }
            self.out.push_str(if is_short { "else" } else { " else" });
            match otherwise {
                [Stmt::If(condition, then, otherwise)] if self.due(self.position + 1).is_empty() => {
                    self.position += 1;
                    self.out.push(' ');
                    self.branch(*condition, then, otherwise, depth);
                }
                _ => self.guarded(position, Some(condition), false, |this| {
                    this.block(otherwise, !is_short || is_chain, depth)
                }),
            }
        }
        self.end_line();
    }

    fn looped(&mut self, looped: &Loop, declares: bool, depth: usize) {
        let (position, guard) = (self.position, if let Test::Before(test) = looped.test { Some(test) } else { None });
        match looped.test {
            Test::After(test) => {
                self.out.push_str("do");
                self.block(&looped.body, true, depth);
                return self.test(" while (", test, ");\n");
            }
            Test::Before(test) if looped.step.is_empty() => self.test("while (", test, ")"),
            Test::Before(_) | Test::Never => {
                self.out.push_str("for (");
                looped.init.inspect(|&init| self.simple(init, declares, depth));
                match looped.test {
                    Test::Before(test) => self.test("; ", test, ";"),
                    _ => self.out.push_str(";;"),
                }
                for (index, &step) in looped.step.iter().enumerate() {
                    self.out.push_str(if index > 0 { ", " } else { " " });
                    self.guarded(position, guard, true, |this| this.simple(step, false, depth));
                }
                self.out.push(')');
            }
        }
        if looped.body.is_empty() {
            self.out.push_str(" {}");
        } else {
            self.guarded(position, guard, true, |this| {
                this.block(&looped.body, !this.is_one_line(&looped.body, 0), depth)
            });
        }
        self.end_line();
    }

    fn switch(&mut self, node: NodeId, cases: &[Case], depth: usize) {
        let width = self.tree.width(node);
        self.note_origin(node);
        let value = self.number(node);
        let signed = value.bounds.min < 0 && value.fits(Type::int(width, true));
        let mut value = self.exact(value, Type::int(width, signed));
        let number = |pattern: u64| if signed { width.signed(pattern.into()) } else { pattern.into() };
        let own = super::bounds::Bounds::of(promoted(value.ty));
        if value.ty == Type::BOOL
            || !cases.iter().flat_map(|case| &case.values).all(|&pattern| own.contain(number(pattern)))
        {
            value = self.cast(value, Type::int(width.max(crate::ir::Width::W32), signed));
        }
        self.out.push_str("switch (");
        self.syntax.write(value.code, &mut self.out);
        self.out.push_str(") {\n");
        for (index, case) in cases.iter().enumerate() {
            for &pattern in &case.values {
                self.indent(depth);
                let numeral =
                    Numeral::new(pattern.into(), width, if signed { Reading::Signed } else { Reading::Unsigned });
                let hex = numeral.hex && !numeral.negative || numeral.magnitude > i64::MAX as u128;
                let _ = writeln!(self.out, "case {}:", Numeral { hex, ..numeral });
            }
            if case.is_default {
                self.indent(depth);
                self.out.push_str("default:\n");
            }
            let mut starts = std::iter::successors(Some(self.position + 1), |&at| {
                self.scopes.ends.get(at as usize).map(|end| end + 1)
            });
            let declares = case.body.iter().zip(&mut starts).any(|(_, at)| !self.due(at).is_empty());
            if declares {
                self.out.pop();
                self.block(&case.body, true, depth);
                self.out.push('\n');
            } else {
                self.list(&case.body, depth + 1);
            }
            if case.body.is_empty() && index + 1 == cases.len() {
                self.indent(depth + 1);
                self.out.push_str("break;\n");
            }
        }
        self.indent(depth);
        self.out.push_str("}\n");
    }
}
