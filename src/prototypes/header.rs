//! The user's own declarations.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::bodies;
use super::platform::Platform;
use super::prototype::Prototype;
use super::reading::{Header, Reading};
use super::syntax::{self, End, Parsed};
use super::tokens::{Fault, Token, tokens};

/// A declaration that cannot be read, or that does not fit the file.
#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct SyntaxError {
    line: usize,
    column: usize,
    message: String,
}

/// Declarations of functions, of variables and of their types.
///
/// A declaration can also give a name: in `int parse(char *text) asm("0x1130");` the label says which function is
/// meant, by its address or by the name that it had. So it does for a variable, and for a local in a function's body.
#[derive(Clone, Debug, Default)]
pub struct Prototypes {
    text: Arc<str>,
    /// For each [`Platform`], since the file that they are for is not known yet.
    headers: [Header; 3],
}

impl Prototypes {
    /// Reads C declarations, such as a header or the output of `gcc -E`. What is wrong on some platforms only is an
    /// error once a file for one of those is opened.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let found = Prototypes { text: text.into(), headers: Default::default() };
        let headers = read(text).map_err(|fault| found.error(fault))?;
        // The reading that gets furthest is the likeliest to be the one that is meant.
        let faults: Option<Vec<_>> = headers.iter().rev().map(|header| header.fault.clone()).collect();
        match faults.and_then(|faults| faults.into_iter().max_by_key(|fault| fault.offset)) {
            Some(fault) => Err(found.error(fault)),
            None => Ok(Prototypes { headers, ..found }),
        }
    }

    /// The declaration of a function, with the sizes of a platform.
    pub fn get(&self, name: &str, platform: impl Into<Platform>) -> Option<&Prototype> {
        self.headers[platform.into() as usize].functions.get(name)
    }

    /// What the declarations mean on a platform.
    pub(crate) fn on(&self, platform: Platform) -> Result<&Header, SyntaxError> {
        let header = &self.headers[platform as usize];
        header.fault.clone().map_or(Ok(header), |fault| Err(self.error(fault)))
    }

    /// Gives a fault its line and column.
    pub(crate) fn error(&self, Fault { offset, message }: Fault) -> SyntaxError {
        let before = &self.text[..offset];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        SyntaxError { line: before.matches('\n').count() + 1, column, message }
    }
}

fn read(text: &str) -> Result<[Header; 3], Fault> {
    let all = without_linkage_blocks(tokens(text)?);
    let own_tags: FxHashSet<_> = all.windows(2).filter(|pair| pair[1].text == "{").map(|pair| pair[0].text).collect();
    let mut readings = Platform::ALL.map(|platform| Reading::new(platform, &own_tags));
    if let Err(Fault { offset, message }) = read_declarations(&all, text.len(), &mut readings) {
        readings.iter_mut().for_each(|reading| reading.refuse(offset, message.clone()));
    }
    Ok(readings.map(Reading::finish))
}

/// Drops C++'s `extern "C"`, and the braces that may follow it.
fn without_linkage_blocks(all: Vec<Token>) -> Vec<Token> {
    let (mut kept, mut rest, mut is_linkage) = (Vec::with_capacity(all.len()), &all[..], Vec::new());
    while let [first, after @ ..] = rest {
        rest = after;
        match (first.text, after) {
            ("extern", [language, after @ ..]) if language.text == "\"C\"" => {
                let opens = after.first().is_some_and(|next| next.text == "{");
                is_linkage.extend(opens.then_some(true));
                rest = &after[usize::from(opens)..];
            }
            ("}", _) if is_linkage.pop() == Some(true) => {}
            _ => {
                is_linkage.extend((first.text == "{").then_some(false));
                kept.push(*first);
            }
        }
    }
    kept
}

/// `length` is that of the text.
fn read_declarations(mut rest: &[Token], length: usize, readings: &mut [Reading; 3]) -> Result<(), Fault> {
    while let Some(first) = rest.first() {
        let before = rest;
        let (declaration, ending) = syntax::split_off(&mut rest);
        let end = before.get(declaration.len()).map_or(length, |token| token.offset);
        let body = if ending == End::Body { syntax::take_group(&mut rest)? } else { &[] };
        let mut parsed = match parse(declaration, end, ending != End::Missing, readings) {
            Err(_) if first.is_system => continue,
            Err(Fault { offset, message }) if offset == length => {
                let found = message.rfind("found ").map_or("expected a declaration, ", |at| &message[..at]);
                return Err(Fault { offset, message: format!("{found}found the end of the file") });
            }
            parsed => parsed?,
        };
        // An inline function is there for a compiler, so it is no more the user's word than a system header is.
        let is_borrowed = first.is_system || ending == End::Body && bodies::is_inline(declaration);
        if let Some(parsed) = &mut parsed {
            parsed.first.is_system = is_borrowed;
            readings.iter_mut().for_each(|reading| reading.declare(parsed));
        }
        if is_borrowed {
            continue;
        }
        for (local, end, is_ended) in bodies::labelled(body) {
            let parsed = parse(local, end, is_ended, readings)?;
            parsed.iter().for_each(|parsed| readings.iter_mut().for_each(|reading| reading.declare_local(parsed)));
        }
    }
    Ok(())
}

/// Parses a declaration that ends at the byte `end`.
fn parse<'a>(
    tokens: &[Token<'a>],
    end: usize,
    is_ended: bool,
    readings: &[Reading],
) -> Result<Option<Parsed<'a>>, Fault> {
    let parsed = syntax::parse(tokens, end, &|name| readings.iter().any(|reading| reading.scope.is_type(name)))?;
    if is_ended { Ok(parsed) } else { Err(Fault { offset: end, message: "expected `;`, found `}`".into() }) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::DataModel;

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
        let [claim] = &found.on(Platform::Linux).unwrap().claims[..] else { panic!() };
        assert_eq!((&*claim.name, claim.label.as_deref()), ("die", Some("0x1130")));
    }

    #[test]
    fn a_header_need_not_be_preprocessed() {
        let texts = [
            "#pragma once\rint f(Window *w, uint16_t, bool b) const;",
            "#define HALF 1 // bytes\n#define MAX (2 * HALF)\nstruct s { char name[MAX]; }; enum e { A = BIT(1), B };
             extern \"C\" { int f(char *, struct s, char); }",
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
        assert!(message("int f(int)").ends_with("found the end of the file"));
        assert!(message(&format!("int {};", "(".repeat(100_000))).contains("too deeply"));
        let cases = [
            (
                "\nint f(struct big b);",
                "2, column 5: `f` takes or returns a value that has no known size: `struct big`",
            ),
            ("int f(void); /* open", "1, column 14: the comment is not closed"),
            ("#define X /* open\nint f(void);", "1, column 11: the comment is not closed"),
            ("int f(void) { if (1) { }", "1, column 13: the `{` is not closed"),
            ("struct s { char c[MAX]; };", "1, column 17: the member `c` has no known size: an array's length"),
            ("#define N 1\n#define N 2\nstruct s { char c[N]; };", "3, column 17: the member `c` has no known size"),
            ("struct s { word w; };", "1, column 17: the member `w` has no known size: the type `word` is not"),
            ("struct s { struct s self; };", "1, column 21: the member `self` has no known size: `struct s` is not"),
            ("struct s { int a int b; };", "1, column 18: expected"),
            ("struct s { int a, a; };", "1, column 19: there is already a member `a`"),
            ("struct s { char a : 9; };", "1, column 1: the members cannot be laid out"),
            ("struct s { int a; }; struct s { int b; };", "1, column 29: `s` is already defined with other members"),
            ("struct s; union s *p;", "1, column 17: `s` is already the tag of another kind of type"),
            ("enum { A }; enum { B, A };", "1, column 23: `A` already has another value"),
            ("int f(int);\nint f(char *);", "2, column 5: `f` is already declared with another type"),
            ("int f(); void f(int);", "1, column 15: `f` is already declared with another type"),
            ("int x[2]; int x[3];", "1, column 15: `x` is already declared with another type"),
            ("typedef int t; typedef char t;", "1, column 29: `t` is already declared with another type"),
            ("typedef int t; int t;", "1, column 20: `t` is already declared with another type"),
            ("int x asm(\"a\"), x asm(\"b\");", "1, column 17: `x` is already declared with another label"),
            ("int f() { int i asm(\"rbx\"); }", "1, column 15: the label \"rbx\" of `i` is neither"),
            ("int f() { int i asm(\"0x10\") }", "1, column 29: expected `,` or `;`, found `}`"),
            ("int f() { thing t asm(\"local_8\"); }", "1, column 17: `t` has no known size: the type `thing`"),
            ("int f() { char a[9] asm(\"local_10\"), b asm(\"local_8\"); }", "1, column 38: `a` overlaps `b`"),
        ];
        for (text, wanted) in cases {
            assert!(message(text).starts_with(&format!("line {wanted}")), "{text}: {}", message(text));
        }
    }

    #[test]
    fn a_declaration_may_be_repeated() {
        let text =
            "typedef struct { int a; } t; struct s { struct s *next; }; extern int x[]; int f(const t *, size_t);
            typedef struct { int a; } t; struct s { struct s *next; }; int x[4]; int f(t *p, unsigned long n);
            # 1 \"stdio.h\" 3
            int f(void);";
        assert_eq!(sizes(text, DataModel::Lp64), [8, 8]);
        // There `size_t` is no `unsigned long`.
        assert!(Prototypes::parse(text).unwrap().on(Platform::Windows).is_err());
    }

    #[test]
    fn only_labelled_declarations_count_in_a_body() {
        use super::super::claims::{Handle, Subject};
        let text = r#"static inline long g(long a) { register long r asm("r10") = a; return r; }
            int f(int n) { int plain = n; asm("nop"); if (n) asm("nop"); char name[32] asm("local_38");
                while (n) { struct { int a; } *p asm("0x1140.2"); } }"#;
        let found = Prototypes::parse(text).unwrap();
        let [claim] = &found.on(Platform::Linux).unwrap().claims[..] else { panic!() };
        let Subject::Function(locals) = &claim.subject else { panic!() };
        let locals: Vec<_> = locals.iter().map(|local| (&*local.name, local.handle)).collect();
        assert_eq!(locals, [("name", Handle::Frame(-0x38)), ("p", Handle::Register(0x1140, Some(2)))]);
    }
}
