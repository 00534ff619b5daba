//! Parses functions, blocks and statements.

use rustc_hash::FxHashMap;

use super::lex::{Kind, ParseError, Token, Tokens};
use super::parse_expr::{ExprParser, Parsed};
use super::spelling::intrinsic_named;
use super::types::TypeName;
use crate::ir::names::is_free_name;
use crate::ir::{
    Block, BlockId, Call, Callee, Class, Form, Function, Intrinsic, Param, Phi, Slot, StackSlot, Stmt, StmtKind,
    Symbol, SymbolKind, Terminator, Width,
};

/// Reads every function in a text. Each comes back valid, and marked as SSA if it keeps that form's rules.
pub fn parse(text: &str) -> Result<Vec<Function>, ParseError> {
    let mut tokens = Tokens::new(text)?;
    let mut functions = Vec::new();
    while functions.is_empty() || tokens.peek().kind != Kind::End {
        let parser = ExprParser::new(&mut tokens);
        functions.push(
            FunctionParser { parser, function: Function::default(), mentions: vec![], lines: vec![] }.function()?,
        );
    }
    Ok(functions)
}

/// Reads a text that holds exactly one function.
impl std::str::FromStr for Function {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Function, ParseError> {
        let several = |_| ParseError { line: 1, column: 1, problem: "the text holds several functions".into() };
        <[Function; 1]>::try_from(parse(text)?).map(|[function]| function).map_err(several)
    }
}

struct FunctionParser<'t, 'a> {
    parser: ExprParser<'t, 'a>,
    function: Function,
    /// Each use of a label. Until the function ends, a block id is an index into this.
    mentions: Vec<Token<'a>>,
    /// For each block, where its lines start in the text.
    lines: Vec<Vec<usize>>,
}

impl<'a> FunctionParser<'_, 'a> {
    fn tokens(&mut self) -> &mut Tokens<'a> {
        self.parser.tokens
    }

    fn function(mut self) -> Parsed<Function> {
        let param_types = self.header()?;
        self.parser.types.table(self.parser.tokens)?;
        for (param, name) in self.function.params.iter_mut().zip(param_types) {
            param.source_type = self.parser.types.resolve(name, self.parser.tokens)?;
        }
        while self.declaration()? {}
        let mut labels = FxHashMap::default();
        while labels.is_empty() || !self.tokens().eat("}") {
            let label = self.label()?;
            self.tokens().expect(":")?;
            if labels.insert(label.text, BlockId::new(labels.len())).is_some() {
                return Err(self.tokens().error_at(label.offset, "another block has this label"));
            }
            let mut block = self.block()?;
            let numbered = label.text.strip_prefix('b').is_some_and(|number| number == (labels.len() - 1).to_string());
            block.label = (!numbered).then(|| label.text.into());
            self.function.blocks.push(block);
        }
        let tokens = self.parser.tokens;
        let find = |label: &Token<'_>| {
            labels.get(label.text).ok_or_else(|| tokens.error_at(label.offset, "no block has this label"))
        };
        let targets = self.mentions.iter().map(find).collect::<Parsed<Vec<_>>>()?;
        let mut function = Function { exprs: self.parser.exprs, form: Form::Ssa, ..self.function };
        for block in &mut function.blocks {
            block.terminator.map_successors(|mention| *targets[mention.index()]);
            for phi in &mut block.phis {
                phi.sources.iter_mut().for_each(|(from, _)| *from = *targets[from.index()]);
                phi.sources.sort_by_key(|&(from, _)| from);
            }
        }
        let mut verdict = function.validate();
        if verdict.is_err() {
            function.form = Form::Mutable;
            verdict = function.validate();
        }
        verdict
            .map(|()| function)
            .map_err(|invalid| tokens.error_at(self.lines[invalid.block.index()][invalid.line], invalid.problem))
    }

    /// Parses items with commas between them, up to and including `close`.
    fn list(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        while !self.tokens().eat(close) {
            item(self)?;
            if !self.tokens().eat(",") {
                return self.tokens().expect(close);
            }
        }
        Ok(())
    }

    /// Parses `float`, if that comes next. Gives the class, once the value's width is known.
    fn class(&mut self) -> fn(Width) -> Class {
        if self.tokens().eat("float") { |_| Class::Float } else { Class::default_for }
    }

    fn origin(&mut self) -> Parsed<u64> {
        let address = if self.tokens().eat("at") { self.tokens().number()? } else { 0 };
        self.tokens().eat(";");
        Ok(address)
    }

    /// Gives the types of the parameters, which the table after the header defines.
    fn header(&mut self) -> Parsed<Vec<Option<TypeName>>> {
        let mut types = Vec::new();
        self.tokens().expect("function")?;
        self.function.name = self.tokens().name()?.into();
        self.tokens().expect("(")?;
        self.list(")", |this| {
            if this.function.variadic {
                return Err(this.tokens().expected("`)`"));
            }
            this.function.variadic = this.tokens().eat("...");
            if !this.function.variadic {
                let (class, var) = (this.class(), this.parser.var(None)?);
                let class = class(this.parser.exprs.var_width(var));
                let source_name = if this.tokens().eat("as") { Some(this.tokens().name()?.into()) } else { None };
                types.push(TypeName::annotation(this.tokens())?);
                let is_passed_on = this.tokens().eat("passed_on");
                this.function.params.push(Param { var, class, source_name, source_type: None, is_passed_on });
            }
            Ok(())
        })?;
        let mut more = self.tokens().eat("->");
        while more {
            let (class, bits) = (self.class(), self.tokens().take(Kind::Number, "a result's width")?);
            let width = self.parser.width(bits.text, bits.offset)?;
            self.function.results.push(Slot { width, class: class(width) });
            more = self.tokens().eat(",");
        }
        self.function.address = self.origin()?;
        self.tokens().expect("{").map(|()| types)
    }

    /// Parses a stack slot, a guess or a symbol, if one comes next.
    fn declaration(&mut self) -> Parsed<bool> {
        if self.tokens().eat("frame") {
            let start = self.parser.pattern(Width::W64)? as i64;
            self.tokens().expect("..")?;
            let slot = StackSlot::covering(start..self.parser.pattern(Width::W64)? as i64);
            let align = self.tokens().attribute("align")?.unwrap_or(slot.align);
            self.function.stack_slots.push(StackSlot { align, ty: self.parser.source_type()?, ..slot });
        } else if self.tokens().ahead(1).kind == Kind::Quoted && self.tokens().eat("guess") {
            let guess = self.tokens().name()?;
            self.function.guesses.push(guess.into());
        } else if self.tokens().eat("symbol") {
            let offset = self.tokens().peek().offset;
            self.tokens().expect("@")?;
            let key = self.parser.symbol_key()?;
            self.tokens().expect("=")?;
            let kinds = [
                ("function", SymbolKind::Function),
                ("data", SymbolKind::Data),
                ("thread_local", SymbolKind::ThreadLocal),
            ];
            let kind = kinds.into_iter().find_map(|(word, kind)| self.tokens().eat(word).then_some(kind));
            let kind = kind.ok_or_else(|| self.tokens().expected("`function`, `data` or `thread_local`"))?;
            let (address, ty) = (self.tokens().number()?, self.parser.source_type()?);
            let symbol = Symbol { name: key.0.as_str().into(), address, kind, ty };
            if self.parser.symbols.insert(key, self.parser.exprs.symbol(symbol)).is_some() {
                return Err(self.tokens().error_at(offset, "this symbol is declared twice"));
            }
        } else {
            return Ok(false);
        }
        self.tokens().eat(";");
        Ok(true)
    }

    fn label(&mut self) -> Parsed<Token<'a>> {
        let tokens = self.tokens();
        if is_free_name(tokens.peek().text) { Ok(tokens.advance()) } else { Err(tokens.expected("a block's label")) }
    }

    fn target(&mut self) -> Parsed<BlockId> {
        let label = self.label()?;
        self.mentions.push(label);
        Ok(BlockId::new(self.mentions.len() - 1))
    }

    fn block(&mut self) -> Parsed<Block> {
        let (mut block, mut lines) = (Block::default(), Vec::new());
        loop {
            let start = self.tokens().peek();
            lines.push(start.offset);
            if let Some(terminator) = self.terminator()? {
                self.lines.push(lines);
                return Ok(Block { terminator, terminator_origin: self.origin()?, ..block });
            }
            if start.kind != Kind::Word || self.tokens().ahead(1).text == ":" {
                return Err(self.tokens().expected("a statement, or a terminator such as `goto` or `return`"));
            }
            // What follows the first name and its width tells the kinds of line apart.
            let after = 1 + usize::from(self.tokens().ahead(1).kind == Kind::Width);
            let kind = match (start.text, self.tokens().ahead(after).text, self.tokens().ahead(after + 1).text) {
                (_, "=", "phi") if block.stmts.is_empty() => {
                    block.phis.push(self.phi()?);
                    continue;
                }
                (_, "=", "phi") => return Err(self.tokens().error_at(start.offset, "phis come first in a block")),
                ("call" | "float", _, _) | (_, ",", _) | (_, "=", "call") => self.call()?,
                (name, "(", _) if name.starts_with("store") => self.store()?,
                _ => self.assignment()?,
            };
            block.stmts.push(Stmt { kind, origin: self.origin()? });
        }
    }

    fn phi(&mut self) -> Parsed<Phi> {
        let mut phi = Phi { dst: self.parser.var(None)?, sources: Default::default() };
        let width = Some(self.parser.exprs.var_width(phi.dst));
        ["=", "phi", "("].into_iter().try_for_each(|text| self.tokens().expect(text))?;
        self.list(")", |this| {
            let from = this.target()?;
            this.tokens().expect(":")?;
            let bare = is_free_name(this.tokens().peek().text) && matches!(this.tokens().ahead(1).text, "," | ")");
            let source = if bare {
                this.parser.var(width).map(|var| this.parser.exprs.var(var))?
            } else {
                this.parser.expr(width)?
            };
            phi.sources.push((from, source));
            Ok(())
        })?;
        self.tokens().eat(";");
        Ok(phi)
    }

    fn assignment(&mut self) -> Parsed<StmtKind> {
        let first = self.tokens().peek().text;
        let has_width = self.tokens().ahead(1).kind == Kind::Width || self.parser.vars.contains_key(first);
        let dst = if has_width { Some(self.parser.var(None)?) } else { self.parser.var_name().map(|_| None)? };
        self.tokens().expect("=")?;
        let value = self.parser.expr(dst.map(|dst| self.parser.exprs.var_width(dst)))?;
        Ok(StmtKind::Assign { dst: self.parser.var_called(first, self.parser.exprs.width(value)), value })
    }

    fn store(&mut self) -> Parsed<StmtKind> {
        let name = self.tokens().advance();
        let width = self.parser.width(&name.text["store".len()..], name.offset)?;
        self.tokens().expect("(")?;
        let address = self.parser.expr(Some(Width::W64))?;
        [")", "="].into_iter().try_for_each(|text| self.tokens().expect(text))?;
        let value = self.parser.expr(Some(width))?;
        match self.parser.exprs.width(value) {
            stored if stored == width => Ok(StmtKind::Store { address, value }),
            stored => Err(self.tokens().error_at(name.offset, format!("this stores a {stored}-bit value"))),
        }
    }

    fn call(&mut self) -> Parsed<StmtKind> {
        let mut results = smallvec::SmallVec::new();
        if self.tokens().peek().text != "call" {
            self.list("=", |this| {
                let class = this.class();
                this.parser.var(None).map(|var| results.push((var, class(this.parser.exprs.var_width(var)))))
            })?;
        }
        self.tokens().expect("call")?;
        let mut call = Call { callee: self.callee()?, args: Default::default(), results, named_args: None };
        self.tokens().expect("(")?;
        self.list(")", |this| {
            if call.named_args.is_none() && this.tokens().eat("...") {
                call.named_args =
                    Some(call.args.len().try_into().map_err(|_| this.tokens().expected("fewer arguments"))?);
                return Ok(());
            }
            let class = this.class();
            this.parser.expr(None).map(|arg| call.args.push((arg, class(this.parser.exprs.width(arg)))))
        })?;
        Ok(StmtKind::Call(Box::new(call)))
    }

    fn callee(&mut self) -> Parsed<Callee> {
        if self.tokens().eat("opaque") {
            return Ok(Callee::Opaque(self.tokens().name()?.into()));
        }
        if self.tokens().eat("(") {
            let address = self.parser.expr(Some(Width::W64))?;
            return self.tokens().expect(")").map(|()| Callee::Address(address));
        }
        if self.tokens().peek().text == "@" || self.tokens().peek().kind == Kind::Quoted {
            return self.parser.symbol().map(Callee::Address);
        }
        let Some(mut intrinsic) = intrinsic_named(self.tokens().peek().text) else {
            return Err(self.tokens().expected("`@symbol`, `(address)`, `opaque` or an intrinsic"));
        };
        self.tokens().advance();
        if let Intrinsic::Operation(operation) = &mut intrinsic {
            operation.immediate = self.tokens().attribute("#")?.unwrap_or(0);
        }
        Ok(Callee::Intrinsic(intrinsic))
    }

    fn terminator(&mut self) -> Parsed<Option<Terminator>> {
        let terminator = if self.tokens().eat("goto") {
            Terminator::Jump(self.target()?)
        } else if self.tokens().eat("if") {
            let condition = self.parser.expr(Some(Width::W1))?;
            let then = self.tokens().expect("goto").and_then(|()| self.target())?;
            Terminator::Branch {
                condition,
                then,
                otherwise: self.tokens().expect("else").and_then(|()| self.target())?,
            }
        } else if self.tokens().eat("switch") {
            self.switch()?
        } else if self.tokens().eat("return") {
            let results = self.function.results.clone();
            let values = results.iter().enumerate().map(|(index, slot)| {
                (0..index.min(1)).try_for_each(|_| self.tokens().expect(","))?;
                self.parser.expr(Some(slot.width))
            });
            Terminator::Return(values.collect::<Parsed<_>>()?)
        } else if self.tokens().eat("trap") {
            Terminator::Trap
        } else {
            return Ok(self.tokens().eat("unreachable").then_some(Terminator::Unreachable));
        };
        Ok(Some(terminator))
    }

    fn switch(&mut self) -> Parsed<Terminator> {
        let value = self.parser.expr(None)?;
        let mut cases = Vec::new();
        self.tokens().expect("{")?;
        self.list("else", |this| {
            let case = this.parser.pattern(this.parser.exprs.width(value))? as u64;
            this.tokens().expect("=>")?;
            this.target().map(|target| cases.push((case, target)))
        })?;
        cases.sort_unstable();
        let default = self.target()?;
        self.tokens().expect("}").map(|()| Terminator::Switch { value, cases, default })
    }
}
