//! Statements, with their indentation and the braces that they need.

use super::output::Writer;
use crate::c::ast::{Case, ExprId, List, Stmt, StmtKind, Stmts, VariableId};
use crate::c::types::{Base, Type};

/// How many variables one declaration names, at most.
const DECLARATORS_PER_LINE: usize = 12;

/// Whether a body can do without braces. An `if` cannot, so no `else` ever dangles.
fn is_one_line(body: &[Stmt]) -> bool {
    use StmtKind::*;
    matches!(body, [Stmt { kind: Expr(_) | Return(_) | Goto(_) | Break | Continue, .. }])
}

impl Writer<'_> {
    pub fn statements(&mut self, stmts: &Stmts, list: List<Stmt>, depth: usize) {
        let list = &stmts[list];
        for (index, stmt) in list.iter().enumerate() {
            if let StmtKind::Label(label) = stmt.kind {
                // A label has to be followed by a statement, and a declaration is none.
                let is_bare = list.get(index + 1).is_none_or(|next| next.kind.is_declaration());
                self.indent(depth - 1);
                self.format(format_args!("label_{}:{}\n", label.0, if is_bare { ";" } else { "" }));
            } else {
                self.indent(depth);
                self.statement(stmts, stmt, depth);
            }
        }
    }

    /// Says that the current line comes from where a statement does.
    fn note_origin(&mut self, stmt: &Stmt) {
        if let (Some(origins), Some(origin)) = (&mut self.origins, stmt.origin) {
            origins.push((self.text.rfind('\n').map_or(0, |end| end + 1), origin));
        }
    }

    /// Writes from after the indentation to the end of the last line.
    fn statement(&mut self, stmts: &Stmts, stmt: &Stmt, depth: usize) {
        if !matches!(stmt.kind, StmtKind::DoWhile { .. }) {
            self.note_origin(stmt);
        }
        match stmt.kind {
            StmtKind::Expr(_) | StmtKind::Define(..) => self.clause(stmt.kind),
            StmtKind::Declare(variables) => {
                for (index, line) in stmts.variables[variables].chunks(DECLARATORS_PER_LINE).enumerate() {
                    if index > 0 {
                        self.push(";\n");
                        self.indent(depth);
                    }
                    self.declare(line, depth);
                }
            }
            StmtKind::Block(body) => {
                self.braces(stmts, body, depth);
                return self.push("\n");
            }
            StmtKind::If { condition, then, otherwise } => {
                return self.branch(stmts, condition, then, otherwise, depth);
            }
            StmtKind::While { condition, body } => {
                self.header("while (", condition);
                return self.loop_body(stmts, body, depth);
            }
            StmtKind::DoWhile { body, condition } => {
                self.push("do ");
                self.braces(stmts, body, depth);
                self.note_origin(stmt);
                self.header(" while (", condition);
            }
            StmtKind::For { init, condition, steps, body } => {
                self.push("for (");
                stmts[init].iter().for_each(|init| self.clause(init.kind));
                self.push(if condition.is_some() { "; " } else { ";" });
                condition.inspect(|&condition| self.expr(condition));
                self.push(if steps.is_empty() { ";" } else { "; " });
                self.exprs(steps);
                self.push(")");
                return self.loop_body(stmts, body, depth);
            }
            StmtKind::Switch { value, cases } => return self.switch(stmts, value, &stmts.cases[cases], depth),
            StmtKind::Label(_) => unreachable!("a label is written with its list"),
            StmtKind::Goto(label) => self.format(format_args!("goto label_{}", label.0)),
            StmtKind::Break => self.push("break"),
            StmtKind::Continue => self.push("continue"),
            StmtKind::Return(None) => self.push("return"),
            StmtKind::Return(Some(value)) => {
                self.push("return ");
                self.expr(value);
            }
        }
        self.push(";\n");
    }

    /// A statement that may also start a `for`, without its semicolon.
    fn clause(&mut self, kind: StmtKind) {
        match kind {
            StmtKind::Expr(expr) => self.expr(expr),
            StmtKind::Define(variable, value) => {
                self.declare(&[variable], 0);
                self.push(" = ");
                self.expr(value);
            }
            _ => unreachable!("a clause is an expression or a definition"),
        }
    }

    /// Declares variables of one type.
    fn declare(&mut self, ids: &[VariableId], depth: usize) {
        let variables = self.variables;
        let first = &variables[ids[0].index()];
        first.alignment.inspect(|bytes| self.format(format_args!("_Alignas({bytes}) ")));
        match first.ty.element {
            ty @ Type { base: Base::Record(id), .. } if self.types.is_anonymous(ty) => {
                self.record_body(id, depth);
                self.push(" ");
            }
            ty @ Type { stars: 1, .. } if first.alignment.is_some() => {
                self.element(ty);
                self.push(" ");
                return self.variable(ids[0]);
            }
            _ => self.specifiers(first.ty),
        }
        self.separated(ids, |this, &id| this.declarator(variables[id.index()].ty, |this| this.variable(id)));
    }

    fn header(&mut self, opening: &str, value: ExprId) {
        self.push(opening);
        self.expr(value);
        self.push(")");
    }

    /// A list in braces. The line of the closing one is left open.
    pub fn braces(&mut self, stmts: &Stmts, body: List<Stmt>, depth: usize) {
        let body = if let [Stmt { kind: StmtKind::Block(inner), .. }] = stmts[body] { inner } else { body };
        self.push("{\n");
        self.statements(stmts, body, depth + 1);
        self.indent(depth);
        self.push("}");
    }

    /// The body of a statement, to the end of its last line.
    fn body(&mut self, stmts: &Stmts, body: List<Stmt>, has_braces: bool, depth: usize) {
        if has_braces {
            self.push(" ");
            self.braces(stmts, body, depth);
            self.push("\n");
        } else {
            self.push("\n");
            self.statements(stmts, body, depth + 1);
        }
    }

    fn loop_body(&mut self, stmts: &Stmts, body: List<Stmt>, depth: usize) {
        if body.is_empty() { self.push(" {}\n") } else { self.body(stmts, body, !is_one_line(&stmts[body]), depth) }
    }

    /// Both arms have braces or neither has, and an `else` that holds only an `if` makes a flat chain.
    fn branch(&mut self, stmts: &Stmts, condition: ExprId, then: List<Stmt>, otherwise: List<Stmt>, depth: usize) {
        let chained = stmts[otherwise].first().filter(|_| stmts[otherwise].len() == 1);
        let chained = chained.filter(|only| matches!(only.kind, StmtKind::If { .. }));
        let is_short =
            is_one_line(&stmts[then]) && (otherwise.is_empty() || chained.is_some() || is_one_line(&stmts[otherwise]));
        self.header("if (", condition);
        self.body(stmts, then, !is_short, depth);
        if otherwise.is_empty() {
            return;
        }
        if is_short {
            self.indent(depth);
            self.push("else");
        } else {
            self.text.pop();
            self.push(" else");
        }
        match chained {
            Some(next) => {
                self.push(" ");
                self.statement(stmts, next, depth);
            }
            None => self.body(stmts, otherwise, !is_short, depth),
        }
    }

    fn switch(&mut self, stmts: &Stmts, value: ExprId, cases: &[Case], depth: usize) {
        self.header("switch (", value);
        self.push(" {\n");
        for case in cases {
            for &value in &self.exprs[case.values] {
                self.indent(depth);
                self.push("case ");
                self.expr(value);
                self.push(":\n");
            }
            if case.is_default {
                self.indent(depth);
                self.push("default:\n");
            }
            self.text.pop();
            self.body(stmts, case.body, stmts[case.body].iter().any(|stmt| stmt.kind.is_declaration()), depth);
        }
        self.indent(depth);
        self.push("}\n");
    }
}
