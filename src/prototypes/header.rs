//! The user's own declarations.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::prototype::Prototype;
use super::scope::{Declared, Scope};
use super::syntax;
use super::tokens::{Fault, tokens};
use crate::types::{DataModel, Integer, Rank, Type, TypeId, Types};

/// A declaration that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct SyntaxError {
    line: usize,
    column: usize,
    message: String,
}

/// Function declarations, by name.
///
/// A declaration can also give a function a name: in `int parse(char *text) asm("0x1130");` the
/// label says which function is meant, by its address or by the name that it had.
#[derive(Clone, Debug, Default)]
pub struct Prototypes {
    /// For each [`DataModel`], since the file that they are for is not known yet.
    by_name: [FxHashMap<Arc<str>, Prototype>; 2],
    /// Pairs of a label and the name that it is given.
    labels: Vec<(String, String)>,
}

impl Prototypes {
    /// Reads C declarations, such as a header or the output of `gcc -E`. Directives are skipped.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        read(text).map_err(|Fault { offset, message }| {
            let column = text[..offset].chars().rev().take_while(|&c| c != '\n').count() + 1;
            SyntaxError { line: text[..offset].matches('\n').count() + 1, column, message }
        })
    }

    /// The declaration of a name, with the sizes of a platform.
    pub fn get(&self, name: &str, model: DataModel) -> Option<&Prototype> {
        self.by_name[model as usize].get(name)
    }

    /// The names that are declared, in no order.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name[0].keys().map(|name| &**name)
    }

    /// The labels, each with the name that it is given.
    pub(crate) fn labels(&self) -> &[(String, String)] {
        &self.labels
    }
}

fn read(text: &str) -> Result<Prototypes, Fault> {
    let all = tokens(text);
    let (mut rest, mut labels) = (&all[..], Vec::new());
    let mut scopes = [DataModel::Lp64, DataModel::Llp64].map(|model| (Scope::new(model), Vec::new()));
    // The functions that the user wrote, by their positions. A system header may declare what cannot be used.
    let mut own = Vec::new();
    while !rest.is_empty() {
        let before = rest;
        let (declaration, is_ended) = syntax::split_off(&mut rest);
        let end = before.get(declaration.len()).map_or(text.len(), |token| token.offset);
        let parsed = match syntax::parse(declaration, end, &|name| scopes[0].0.is_type(name)) {
            Err(_) if before[0].is_system => continue,
            Ok(_) if !is_ended => Err(Fault { offset: end, message: "expected `;`, found the end of the file".into() }),
            Err(Fault { offset, message }) if offset == text.len() => {
                Err(Fault { offset, message: message.replace("found `;`", "found the end of the file") })
            }
            parsed => parsed,
        };
        let Some(parsed) = parsed? else { continue };
        for (index, (scope, functions)) in scopes.iter_mut().enumerate() {
            for mut function in scope.declare(&parsed) {
                // A system header's label is only the linker's name. glibc writes it as two strings.
                if !function.label.is_empty() && (parsed.first.is_system || function.label.len() > 1) {
                    function.name = function.label.concat().into();
                } else if index == 0 {
                    labels.extend(function.label.pop().map(|label| (label, function.name.to_string())));
                    own.extend((!parsed.first.is_system).then_some(functions.len()));
                }
                functions.push(function);
            }
        }
    }
    own.into_iter().try_for_each(|position| check_sizes(&scopes[0].0.types, &scopes[0].1[position]))?;
    Ok(Prototypes { by_name: scopes.map(|(scope, functions)| by_name(scope.types, functions)), labels })
}

fn check_sizes(types: &Types, Declared { name, function, offset, .. }: &Declared) -> Result<(), Fault> {
    let result = Some(function.result).filter(|&result| *types.kind(result) != Type::Void);
    let mut passed = function.parameters.iter().map(|parameter| parameter.ty).chain(result);
    let Some(mut ty) = passed.find(|&ty| types.layout(ty).is_none()) else { return Ok(()) };
    while let Type::Qualified(_, inner) = types[ty] {
        ty = inner;
    }
    let spelled = match &types[ty] {
        Type::Typedef { name, .. } => format!("`{name}`"),
        Type::Record(record) if let Some(tag) = &record.name => {
            format!("`{} {tag}`", if record.is_union { "union" } else { "struct" })
        }
        _ => "a type".into(),
    };
    let message = format!(
        "`{name}` takes or returns {spelled}, whose size is not known; define it and its members, and expand macros \
         with `gcc -E`"
    );
    Err(Fault { offset: *offset, message })
}

/// Of two declarations of a name the later counts, unless only the earlier lists the parameters.
fn by_name(types: Types, functions: Vec<Declared>) -> FxHashMap<Arc<str>, Prototype> {
    let (types, mut found) = (Arc::new(types), FxHashMap::<_, Prototype>::default());
    for Declared { name, mut function, mut attributes, .. } in functions {
        // People write `long` for a whole register, and on Windows that reading holds the narrower one.
        for ty in function.parameters.iter_mut().map(|parameter| &mut parameter.ty).chain([&mut function.result]) {
            if let Type::Integer(Integer { rank: Rank::Long, size: 4, is_signed }) = *types.kind(*ty) {
                *ty = TypeId::integer(Rank::LongLong, is_signed);
            }
        }
        if let Some(earlier) = found.remove(&name).filter(|_| function.is_unlisted) {
            (function, attributes) = (earlier.function, earlier.attributes.union(attributes));
        }
        found.insert(name, Prototype { types: types.clone(), function, attributes });
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of the parameters of `f`.
    fn sizes(text: &str, model: DataModel) -> Vec<u64> {
        let found = Prototypes::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        let f = found.get("f", model).unwrap();
        f.parameter_types().map(|ty| f.types.layout(ty).unwrap().size).collect()
    }

    #[test]
    fn reads_declarations_as_headers_write_them() {
        let text = "#include <stdint.h>\r\ntypedef unsigned short port; // a comment\nstruct node { int x; };\n\
                    extern const char *f(struct node *in, port p, int (*test)(void *), double w[], ...);\n\
                    void die(int) asm(\"0x1130\") __attribute__((noreturn)); /* last */";
        assert_eq!(sizes(text, DataModel::Lp64), [8, 2, 8, 8]);
        let found = Prototypes::parse(text).unwrap();
        let [f, die] = ["f", "die"].map(|name| found.get(name, DataModel::Lp64).unwrap());
        assert!(f.function.variadic && !f.attributes.no_return && die.attributes.no_return);
        assert_eq!(found.labels(), [("0x1130".into(), "die".into())]);
    }

    #[test]
    fn a_header_need_not_be_preprocessed() {
        let texts = [
            "#pragma once\rint f(Window *w, uint16_t, bool b) const;",
            "struct s { char name[MAX]; LIST_ENTRY(s) link; }; enum e { A = BIT(1), B }; int f(struct s *, short, char);",
            "[[nodiscard]] __declspec(dllimport) size_t const f(va_list a$, unsigned short[static 1][N], _Bool,);",
            "typedef int test(void); static inline int g(int x) { return x; } int f(test, int16_t, uint8_t) _Noreturn;",
            "API long f(IN char *asm, short, char);",
        ];
        let wanted = [[8, 2, 1], [8, 2, 1], [8, 8, 1], [8, 2, 1], [8, 2, 1]];
        assert_eq!(texts.map(|text| sizes(text, DataModel::Lp64)), wanted);
    }

    #[test]
    fn records_are_laid_out_as_their_platform_does() {
        let text = "enum { N = (1 << 2) - 1 };
            typedef struct { char c; long l; } plain;
            struct bits { char a : 3; int b : 7; short : 0; char c; };
            struct __attribute__((packed)) tight { char c; int i[N]; };
            #pragma pack(push, 2)
            struct pragma { char c; double d; };
            #pragma pack(pop)
            union either { char text[sizeof(plain) + 1]; struct { int i; }; };
            typedef float lanes __attribute__((vector_size(16)));
            void f(plain, struct bits, struct tight, struct pragma, union either, lanes, unsigned __int128,
                   float _Complex, ldiv_t, long);";
        assert_eq!(sizes(text, DataModel::Lp64), [16, 4, 13, 10, 20, 16, 16, 8, 16, 8]);
        assert_eq!(sizes(text, DataModel::Llp64), [8, 12, 13, 10, 12, 16, 16, 8, 8, 8]);
    }

    #[test]
    fn a_line_may_be_continued() {
        let lines = [
            "#define X \\\n 3",
            "#define X \\\r\n 3\r",
            "#if 1 /* a\n b */",
            "// a \\\n b",
            "#define X \"/*\"",
            "// /*",
        ];
        for line in lines {
            assert_eq!(sizes(&format!("{line}\nint f(int \\\n d);"), DataModel::Lp64), [4]);
        }
    }

    #[test]
    fn empty_parentheses_list_nothing() {
        let found = Prototypes::parse("int f(); int g(void); int h(int); int h();").unwrap();
        let is_unlisted = |name| found.get(name, DataModel::Lp64).unwrap().function.is_unlisted;
        assert_eq!(["f", "g", "h"].map(is_unlisted), [true, false, false]);
    }

    #[test]
    fn errors_give_the_place() {
        let message = |text: &str| Prototypes::parse(text).unwrap_err().to_string();
        assert_eq!(message("int f(int a;"), "line 1, column 12: expected `,` or `)`, found `;`");
        assert!(message("\nint f(struct big b);").starts_with("line 2, column 5: `f` takes or returns `struct big`"));
        assert!(message("struct s { char c[MAX]; }; struct s f(void);").contains("`struct s`, whose size"));
        assert!(message("int f(int)").ends_with("found the end of the file"));
        assert!(message(&format!("int {};", "(".repeat(100_000))).contains("too deeply"));
    }
}
