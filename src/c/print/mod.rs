//! Prints one function, once its types and the names around it are settled.

mod bounds;
mod calls;
mod conditions;
mod guards;
mod memory;
mod operators;
mod scopes;
mod statements;
mod syntax;
mod value;

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use self::bounds::Bounds;
use self::scopes::Scopes;
use self::syntax::{Code, Syntax};
use self::value::Value;
pub use self::value::float_literal;
use super::helpers::Helper;
use super::link::{Callable, Plan, Target};
use super::names::{self, Names};
use super::tree::{LocalId, NodeId, Position, Tree};
use super::types::{Signature, Type, Types};
use super::{Draft, Unit};

struct Printer<'a> {
    tree: &'a Tree,
    plan: &'a Plan,
    signature: &'a Signature,
    types: &'a Types,
    callables: &'a [Callable],
    local_names: &'a [String],
    local_types: &'a [Type],
    is_distance: &'a [bool],
    may_wrap: &'a FxHashSet<NodeId>,
    scopes: &'a Scopes,
    label_numbers: FxHashMap<crate::ir::BlockId, usize>,
    /// The number of the last statement printed, and the declarations still to come.
    position: u32,
    undeclared: &'a [(u32, LocalId)],
    /// The bounds of the values that have been assigned to locals, where they say more than the type.
    assigned: FxHashMap<NodeId, Bounds>,
    /// Whether a difference of pointers may be added to a pointer, and so has to be one of integers.
    keeps_provenance: bool,
    guards: Vec<guards::Guard>,
    syntax: Syntax,
    helpers: Vec<Helper>,
    out: String,
    origins: Option<Vec<(usize, u64)>>,
}

pub struct Definition {
    pub text: String,
    /// The offset of each statement's line, with the address of its instruction.
    pub origins: Vec<(usize, u64)>,
    pub helpers: Vec<Helper>,
}

pub fn definition(draft: &Draft, plan: &Plan, unit: &Unit) -> Definition {
    let (types, callables, names) = (&unit.types, &unit.globals.callables[..], &unit.globals.names);
    let (tree, callable) = (&draft.tree, &callables[plan.callable]);
    let signature = &callable.signature;
    let scopes = Scopes::new(tree, &draft.body);
    let mut namer = Namer { globals: names, given: Vec::new(), count: 0 };
    let mut local_names = vec![String::new(); tree.locals.len()];
    let mut local_types = plan.locals.clone();
    let mut param_names = vec![String::new(); signature.params.len()];
    // A parameter that is not declared with the type of its local is copied there.
    let mut copies = Vec::new();
    let declared: Vec<_> = Position::of(signature.params.iter().map(|ty| ty.class())).collect();
    for (number, (param, position)) in
        tree.params.iter().zip(Position::of(tree.params.iter().map(|param| param.class))).enumerate()
    {
        let index = declared.iter().position(|&other| other == position);
        let name = namer.parameter(param.name.as_deref(), number + 1);
        let (own, mentions) = (&mut local_types[param.local.index()], scopes.mentions[param.local.index()]);
        let is_used = mentions > 0;
        // One cast is shorter than a copy, and a wider integer holds the same low bits.
        if let Some(wider) = index
            .map(|index| signature.params[index])
            .filter(|ty| ty.is_int() && own.is_int() && *own != Type::BOOL && mentions == 1)
        {
            *own = wider;
        }
        match index {
            Some(index) if signature.params[index] == *own => local_names[param.local.index()].clone_from(&name),
            Some(_) if !is_used => {}
            Some(_) => copies.push((param, index)),
            None => {
                local_names[param.local.index()].clone_from(&name);
                copies.push((param, None));
            }
        }
        index.inspect(|&index| param_names[index] = name);
    }
    while copies.pop_if(|(param, _)| scopes.last[param.local.index()] == 0).is_some() {}
    for (index, name) in param_names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
        *name = namer.parameter(Some("unused"), index + 1);
    }
    for local in copies.iter().map(|copy| &copy.0.local).chain(&scopes.order) {
        if local_names[local.index()].is_empty() {
            local_names[local.index()] = namer.local(plan.locals[local.index()]);
        }
    }

    let mut printer = Printer {
        tree,
        plan,
        signature,
        types,
        callables,
        local_names: &local_names,
        local_types: &local_types,
        is_distance: &draft.evidence.is_distance,
        may_wrap: &draft.evidence.may_wrap,
        scopes: &scopes,
        label_numbers: scopes.labels.iter().enumerate().map(|(index, label)| (label.1, index + 1)).collect(),
        position: 0,
        undeclared: &scopes.declarations,
        assigned: FxHashMap::default(),
        keeps_provenance: false,
        guards: Vec::new(),
        syntax: Syntax::default(),
        helpers: Vec::new(),
        origins: unit.wants_origins.then(Vec::new),
        out: String::with_capacity(48 * scopes.ends.len()),
    };
    if let Some(readable) = crate::binary::demangle(&draft.name) {
        printer.out.extend([&names::comment(&readable), "\n"]);
    }
    let param_names: Vec<_> = param_names.iter().map(String::as_str).collect();
    printer.out.push_str(if callable.is_static { "static " } else { "" });
    printer.out.extend([&types.declarator(signature, &callable.name, &param_names), " {\n"]);
    if let (true, Target::Data { ty, .. }) = (tree.uses_frame, &plan.frame) {
        let _ = writeln!(printer.out, "    _Alignas(16) {}frame;", types.prefix(*ty));
    }
    if let (true, Some(last)) = (signature.variadic, param_names.last()) {
        let _ = writeln!(printer.out, "    __builtin_va_list arguments;\n    __builtin_va_start(arguments, {last});");
    }
    for (param, index) in copies {
        let source = match index {
            Some(index) => Value::new(printer.syntax.atom(param_names[index]), signature.params[index]),
            None => {
                let ty = Type::passed(tree.locals[param.local.index()].max(crate::ir::Width::W64), param.class);
                Value::new(printer.syntax.atom(&format!("__builtin_va_arg(arguments, {})", types.name(ty))), ty)
            }
        };
        let value = printer.assignable(source, plan.locals[param.local.index()]);
        printer.indent(1);
        printer.declare(param.local, Some(value.code));
        printer.out.push_str(";\n");
    }
    printer.body(&draft.body);
    Definition { text: printer.out + "}\n", origins: printer.origins.unwrap_or_default(), helpers: printer.helpers }
}

/// Names the parameters and locals of a function.
struct Namer<'a> {
    globals: &'a Names,
    /// The names of the parameters.
    given: Vec<String>,
    count: usize,
}

impl Namer<'_> {
    fn is_free(&self, name: &str) -> bool {
        !self.globals.is_taken(name) && self.given.iter().all(|given| given != name)
    }

    fn parameter(&mut self, wanted: Option<&str>, number: usize) -> String {
        let mut name = wanted.map_or_else(|| format!("a{number}"), names::identifier);
        while !self.is_free(&name) {
            name = names::identifier(&format!("{name}_{number}"));
        }
        self.given.push(name.clone());
        name
    }

    fn local(&mut self, ty: Type) -> String {
        loop {
            self.count += 1;
            let name = format!("{}{}", if ty.is_pointer() { 'p' } else { 'v' }, self.count);
            if self.is_free(&name) {
                return name;
            }
        }
    }
}

impl Printer<'_> {
    /// Translates what is assigned to a local, and remembers its bounds for the reads of it.
    fn initializer(&mut self, local: LocalId, node: NodeId) -> Code {
        let ty = self.local_types[local.index()];
        let outer = std::mem::replace(&mut self.keeps_provenance, self.is_distance[local.index()]);
        let value = self.value_for(node, ty);
        self.keeps_provenance = outer;
        if ty.is_int() && value.bounds.converted(ty) != Bounds::of(ty) {
            self.assigned.insert(node, value.bounds);
        }
        value.code
    }

    /// Says that the current line comes from where a node does.
    fn note_origin(&mut self, node: NodeId) {
        let Some(origins) = &mut self.origins else { return };
        let start = self.out.rfind('\n').map_or(0, |end| end + 1);
        origins.pop_if(|last| last.0 == start);
        origins.push((start, self.tree.origin_of(node)));
    }

    fn declare(&mut self, local: LocalId, value: Option<Code>) {
        self.types.write_prefix(self.local_types[local.index()], &mut self.out);
        self.out.push_str(&self.local_names[local.index()]);
        if let Some(value) = value {
            self.out.push_str(" = ");
            self.syntax.write(value, &mut self.out);
        }
    }
}
