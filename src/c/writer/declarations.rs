//! What stands at file scope: prototypes, variables, macros, helpers and function definitions.

use super::escape;
use super::expressions::Precedence;
use super::output::Writer;
use super::prelude::Prelude;
use crate::binary::Visibility;
use crate::c::ast::{
    Alias, AliasKind, Attribute, DeclaredType, Directive, Extent, FunctionDefinition, FunctionHeader, GlobalVariable,
    Item, Run, RunKind, Storage, View,
};
use crate::c::helpers::Helper;
use crate::c::names;

impl<'a> Writer<'a> {
    pub fn item(&mut self, item: &'a Item) {
        match item {
            Item::Prototype(header) => {
                self.function_header(header, |this| this.param_types(&header.signature));
                self.trailing_attributes(&header.attributes);
                self.push(";\n");
            }
            Item::Function(function) => self.function(function),
            Item::Variable(variable) => {
                self.global_variable(variable);
                self.push(";\n");
            }
            Item::Values { head, values, is_last } => {
                if let Some(variable) = head {
                    self.global_variable(variable);
                    self.push(" = {\n");
                }
                self.initializer_lines(values);
                self.push(if *is_last { "};\n" } else { "" });
            }
            Item::Group(name, members) => self.group_definition(*name, members),
            &Item::Define(name, value) => {
                self.text.extend(["#define ", &self.names[name], " "]);
                self.expr_at(value, Precedence::Postfix);
                self.push("\n");
            }
            Item::OpaqueCalls(name, signature) => {
                self.text.extend(["#define ", &self.names[*name], "(...) "]);
                self.predefined(Prelude::Opaque);
                self.text.extend(["(", &self.names[*name], ", "]);
                // The type of the name itself would keep the builtin's `const`, and so lose a change of `errno`.
                self.function_declarator(signature, |this| this.push("(*)"), |this| this.param_types(signature));
                self.push(")(__VA_ARGS__)\n");
            }
            Item::Directive(Directive::Version { label, name, is_defined }) => {
                let removal = if *is_defined { ", remove" } else { "" };
                self.quoted("__asm__(", &format!(".symver {label}, {name}{removal}"), ");\n");
            }
            Item::Directive(Directive::Absolute { name, value, is_weak, is_hidden }) => {
                let binding = if *is_weak { "weak" } else { "globl" };
                let hiding = if *is_hidden { format!("\n.hidden {name}") } else { String::new() };
                self.quoted("__asm__(", &format!(".{binding} {name}{hiding}\n.set {name}, {value:#x}"), ");\n");
            }
            Item::Directive(Directive::Alias(alias)) => self.alias(alias),
            &Item::Undefine(name) => self.text.extend(["#undef ", &self.names[name], "\n"]),
            Item::View(view) => self.view(view),
            Item::ViewsArePlaces(true) => self.push(
                "/* In functions a variable is its place in the data, which is defined after them. */\n\
                 #undef VIEW\n#define VIEW(name, place) (place)\n",
            ),
            Item::ViewsArePlaces(false) => self.push("#undef VIEW\n#define VIEW(name, place) name\n"),
            Item::Comment(text) => self.text.extend([&escape::comment(text), "\n"]),
        }
    }

    fn alias(&mut self, Alias { name, target, offset, kind, is_weak, visibility }: &Alias) {
        let (ty, size) = match *kind {
            AliasKind::Function => ("function", None),
            AliasKind::Indirect => ("gnu_indirect_function", None),
            AliasKind::Variable { size, is_thread_local } => {
                (if is_thread_local { "tls_object" } else { "object" }, Some(size))
            }
        };
        let directives = [
            Some(format!(".{} {name}", if *is_weak { "weak" } else { "globl" })),
            (*visibility == Visibility::Hidden).then(|| format!(".hidden {name}")),
            (*visibility == Visibility::Protected).then(|| format!(".protected {name}")),
            Some(format!(".type {name}, @{ty}")),
            Some(if *offset == 0 {
                format!(".set {name}, {target}")
            } else {
                format!(".set {name}, {target}{offset:+}")
            }),
            size.map(|size| format!(".size {name}, {size}")),
        ];
        directives.iter().flatten().for_each(|directive| self.quoted("__asm__(", directive, "); "));
        self.text.pop();
        self.push("\n");
    }

    fn view(&mut self, &View { name, ty, is_array, address }: &View) {
        let name = &self.names[name];
        // No cast can spell these so that they may alias anything.
        let needs_typedef = ty.stars > 1 || self.types.as_array(ty).is_some();
        if needs_typedef {
            let declared = DeclaredType::new(ty, Extent::Single);
            self.push("typedef ");
            self.specifiers(declared);
            self.declarator(declared, |this| this.text.extend([name, "__type"]));
            if ty.is_pointer() {
                self.push(" ");
                self.predefined(Prelude::AnyMemory);
            }
            self.push(";\n");
        }
        self.text.extend(["#define ", name, " VIEW(", name, if is_array { ", (" } else { ", *(" }]);
        if needs_typedef {
            self.text.extend([name, "__type *"]);
        } else {
            self.open(ty);
            self.type_name(ty.pointer());
        }
        self.push(")");
        self.expr_at(address, Precedence::Prefix);
        self.push(")\n");
    }

    pub fn function(&mut self, function: &'a FunctionDefinition) {
        let outer = (self.exprs, self.variables);
        (self.exprs, self.variables) = (&function.exprs, &function.variables);
        function.comments.iter().for_each(|text| self.text.extend([&escape::comment(text), "\n"]));
        self.function_header(&function.header, |this| this.parameters(function));
        self.push(" {\n");
        self.statements(&function.stmts, function.body, 1);
        self.push("}\n");
        (self.exprs, self.variables) = outer;
    }

    fn parameters(&mut self, function: &FunctionDefinition) {
        let item = |index: usize| function.variables[function.params[index].index()].passed_on;
        let indices: Vec<_> = (0..function.params.len()).collect();
        self.separated(indices.chunk_by(|&a, &b| item(a).and(item(b)).is_some()), |this, group| match item(group[0]) {
            Some(_) => {
                this.run(&Run { kind: RunKind::Parameters, items: group.iter().flat_map(|&at| item(at)).collect() })
            }
            None => {
                this.open(function.header.signature.params[group[0]]);
                this.before_name(function.header.signature.params[group[0]]);
                this.variable(function.params[group[0]]);
            }
        });
    }

    pub fn helper(&mut self, helper: &Helper) {
        let body = helper.body();
        for word in body.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty()) {
            Prelude::ALL.iter().filter(|entry| entry.name() == word).for_each(|&entry| self.prelude.insert(entry));
        }
        self.push("static inline ");
        self.text.extend(helper.target.into_iter().flat_map(|target| ["__attribute__((target(\"", target, "\"))) "]));
        let params = |this: &mut Self| {
            this.separated(helper.signature.params.iter().zip('a'..), |this, (&ty, name)| {
                this.before_name(ty);
                this.text.push(name);
            });
        };
        self.function_declarator(&helper.signature, |this| this.push(&helper.name), params);
        self.push(" {\n");
        body.lines().for_each(|line| self.text.extend(["    ", line, "\n"]));
        self.push("}\n");
    }

    fn function_header(&mut self, header: &FunctionHeader, params: impl FnOnce(&mut Self)) {
        self.storage(header.storage, &header.attributes);
        let name = |this: &mut Self| {
            this.note_mention();
            this.push(&this.names[header.name]);
        };
        self.function_declarator(&header.signature, name, params);
    }

    fn global_variable(&mut self, variable: &GlobalVariable) {
        self.storage(variable.storage, &variable.attributes);
        self.push(if variable.is_thread_local { "__thread " } else { "" });
        self.specifiers(variable.ty);
        self.declarator(variable.ty, |this| this.push(&this.names[variable.name]));
        self.trailing_attributes(&variable.attributes);
        if let Some(value) = variable.initializer {
            self.push(" = ");
            self.initializer(value);
        }
    }

    /// The attributes that lead a declaration, and its storage class.
    fn storage(&mut self, storage: Storage, attributes: &[Attribute]) {
        for attribute in attributes.iter().filter(|attribute| leads(attribute)) {
            self.attribute(attribute);
            self.push(" ");
        }
        self.push(match storage {
            Storage::None => "",
            Storage::Extern => "extern ",
            Storage::Static => "static ",
        });
    }

    fn trailing_attributes(&mut self, attributes: &[Attribute]) {
        for attribute in attributes.iter().filter(|attribute| !leads(attribute)) {
            self.push(" ");
            self.attribute(attribute);
        }
    }

    fn attribute(&mut self, attribute: &Attribute) {
        match attribute {
            Attribute::AsmLabel(name) => {
                if names::is_plain_symbol(name) {
                    self.push("__asm__")
                } else if name.contains('@') {
                    self.predefined(Prelude::DecoratedName)
                } else {
                    self.predefined(Prelude::LinkName)
                }
                self.quoted("(", name, ")");
            }
            Attribute::PrefixedLabel(name) => {
                self.predefined(Prelude::PrefixedName);
                self.quoted("(", name, ")");
            }
            Attribute::Destructor(priority) => self.format(format_args!("__attribute__((destructor({priority})))")),
            Attribute::Ifunc(resolver) => self.quoted("__attribute__((ifunc(", resolver, ")))"),
            Attribute::NoBuiltins => self.predefined(Prelude::NoBuiltins),
            Attribute::NoIpa => self.predefined(Prelude::NoIpa),
            Attribute::Exported | Attribute::Internal => {
                self.prelude.insert(Prelude::NoIpa);
                self.predefined(if *attribute == Attribute::Exported { Prelude::Exported } else { Prelude::Internal });
            }
            Attribute::Protected => self.push("__attribute__((visibility(\"protected\")))"),
            Attribute::Section(name) => self.quoted("__attribute__((section(", name, ")))"),
            Attribute::Alias(name) => self.quoted("__attribute__((alias(", name, ")))"),
            // A tool that expands no macros would take `ALIGNED(16)` for the function's declarator.
            Attribute::AlignedCode(bytes) => self.format(format_args!("__attribute__((aligned({bytes})))")),
            Attribute::Aligned(bytes) => {
                self.predefined(Prelude::Aligned);
                self.format(format_args!("({bytes})"));
            }
            Attribute::Common => self.push("__attribute__((common))"),
            Attribute::Constructor(priority) => self.format(format_args!("__attribute__((constructor({priority})))")),
            Attribute::Hidden => self.push("__attribute__((visibility(\"hidden\")))"),
            Attribute::InOrder(section, bytes) => {
                self.predefined(Prelude::InOrder);
                self.quoted("(", section, &format!(", {bytes})"));
            }
            Attribute::NoReturn => self.push("__attribute__((noreturn))"),
            Attribute::ReturnsTwice => self.push("__attribute__((returns_twice))"),
            Attribute::Used => self.push("__attribute__((used))"),
            Attribute::Weak => self.push("__attribute__((weak))"),
        }
    }

    fn quoted(&mut self, before: &str, text: &str, after: &str) {
        self.push(before);
        escape::write_string(text.as_bytes(), &mut self.text);
        self.push(after);
    }
}

/// Whether an attribute comes first: it reads as a storage class, or belongs to a definition, where that of a function
/// cannot follow the declarator.
fn leads(attribute: &Attribute) -> bool {
    matches!(
        attribute,
        Attribute::AlignedCode(_)
            | Attribute::Constructor(_)
            | Attribute::Destructor(_)
            | Attribute::Exported
            | Attribute::Internal
            | Attribute::NoBuiltins
            | Attribute::Section(_)
            | Attribute::Used
    )
}
