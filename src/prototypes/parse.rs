//! Reads the part of C that declares functions and type names.

use rustc_hash::FxHashMap;

use super::{Parameter, Prototype, Prototypes, Scalar};

/// A declaration that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct SyntaxError {
    line: usize,
    column: usize,
    message: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Void,
    Scalar(Scalar),
    /// A struct, a union, `long double` or an unknown name: fine behind a pointer only.
    Other,
}

struct Parser<'a> {
    text: &'a str,
    /// The current token, a slice of `text`. It is empty at the end.
    token: &'a str,
    rest: &'a str,
    type_names: FxHashMap<&'a str, Type>,
    /// Whether the current declaration has said that it does not return.
    no_return: bool,
}

pub(super) fn declarations(text: &str) -> Result<Prototypes, SyntaxError> {
    let rest = text.trim_start_matches('\u{feff}');
    let mut parser = Parser { text, token: "", rest, type_names: FxHashMap::default(), no_return: false };
    let mut found = Prototypes::default();
    parser.advance();
    while !parser.token.is_empty() {
        parser.declaration(&mut found)?;
    }
    Ok(found)
}

/// What follows the `/*` comment that the text starts with.
fn past_comment(text: &str) -> &str {
    text[2..].split_once("*/").map_or("", |(_, after)| after)
}

/// What follows the directive or `//` comment that the text starts with. A backslash or a `/*` comment continues a line.
fn past_line(mut text: &str) -> &str {
    let (mut is_comment, mut is_quoted) = (false, false);
    while let Some(first) = text.chars().next() {
        is_comment |= !is_quoted && text.starts_with("//");
        is_quoted ^= first == '"';
        text = match text.as_bytes() {
            [b'\n', ..] => break,
            [b'\\', b'\r', b'\n', ..] => &text[3..],
            [b'\\', b'\n' | b'"', ..] => &text[2..],
            [b'/', b'*', ..] if !is_comment && !is_quoted => past_comment(text),
            _ => &text[first.len_utf8()..],
        };
    }
    text
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$'
}

fn standard_type(name: &str) -> Option<Scalar> {
    Some(match name {
        "bool" | "_Bool" | "int8_t" | "uint8_t" => Scalar::Integer(1),
        "int16_t" | "uint16_t" => Scalar::Integer(2),
        "int32_t" | "uint32_t" | "wchar_t" | "wint_t" | "pid_t" | "uid_t" | "gid_t" | "mode_t" => Scalar::Integer(4),
        "int64_t" | "uint64_t" | "size_t" | "ssize_t" | "off_t" | "time_t" | "ptrdiff_t" | "intptr_t" | "uintptr_t"
        | "intmax_t" | "uintmax_t" => Scalar::Integer(8),
        "va_list" => Scalar::Pointer,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    /// Moves to the next token, past comments and preprocessor lines, and returns the one that was current.
    fn advance(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start();
            self.rest = match self.rest.as_bytes() {
                [b'/', b'*', ..] => past_comment(self.rest),
                [b'/', b'/', ..] | [b'#', ..] => past_line(self.rest),
                [b'\\', b'\r' | b'\n', ..] => &self.rest[1..],
                _ => break,
            };
        }
        let length = match self.rest.chars().next() {
            None => 0,
            Some('"') => self.rest[1..].find('"').map_or(1, |end| end + 2),
            Some('.') if self.rest.starts_with("...") => 3,
            Some(c) if is_word_character(c) => self.rest.find(|c| !is_word_character(c)).unwrap_or(self.rest.len()),
            Some(c) => c.len_utf8(),
        };
        let (token, rest) = self.rest.split_at(length);
        self.rest = rest;
        std::mem::replace(&mut self.token, token)
    }

    fn error(&self, message: String) -> SyntaxError {
        let before = &self.text[..self.text.len() - self.rest.len() - self.token.len()];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        SyntaxError { line: before.matches('\n').count() + 1, column, message }
    }

    fn expected(&self, what: &str) -> SyntaxError {
        match self.token {
            "" => self.error(format!("expected {what}, found the end of the file")),
            token => self.error(format!("expected {what}, found `{}`", token.escape_debug())),
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, token: &str) -> Result<(), SyntaxError> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn word(&mut self) -> Option<&'a str> {
        self.token.starts_with(is_word_character).then(|| self.advance())
    }

    /// Skips from an opening bracket to the one that closes it.
    fn skip_group(&mut self) -> Result<(), SyntaxError> {
        let mut depth = 0;
        loop {
            match self.token {
                "" => return Err(self.expected("a closing bracket")),
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                "noreturn" | "__noreturn__" => self.no_return = true,
                _ => {}
            }
            self.advance();
            if depth <= 0 {
                return Ok(());
            }
        }
    }

    fn skip_qualifiers(&mut self) -> Result<(), SyntaxError> {
        loop {
            match self.token {
                "const" | "volatile" | "restrict" | "__restrict" | "extern" | "static" | "inline" | "register" => {}
                "_Noreturn" | "noreturn" => self.no_return = true,
                "__attribute__" | "__declspec" => {
                    self.advance();
                    self.skip_group()?;
                    continue;
                }
                "[" if self.rest.starts_with('[') => {
                    self.skip_group()?;
                    continue;
                }
                _ => return Ok(()),
            }
            self.advance();
        }
    }

    fn base_type(&mut self) -> Result<Type, SyntaxError> {
        let mut found = None;
        loop {
            self.skip_qualifiers()?;
            let integer = |size| Type::Scalar(Scalar::Integer(size));
            found = Some(match (self.token, found) {
                ("void", _) => Type::Void,
                ("char", _) => integer(1),
                ("short", _) => integer(2),
                ("long", _) => integer(8),
                ("int" | "signed" | "unsigned", _) => found.unwrap_or(integer(4)),
                ("float", _) => Type::Scalar(Scalar::Float(4)),
                ("double", None) => Type::Scalar(Scalar::Float(8)),
                ("double" | "__int128" | "_Complex", _) => Type::Other,
                (_, Some(found)) => return Ok(found),
                ("struct" | "union" | "enum", None) => {
                    let tagged = if self.advance() == "enum" { integer(4) } else { Type::Other };
                    self.word();
                    if self.token == "{" {
                        self.skip_group()?;
                    }
                    return Ok(tagged);
                }
                (name, None) if name.starts_with(is_word_character) => {
                    let standard = || standard_type(name).map_or(Type::Other, Type::Scalar);
                    self.type_names.get(name).copied().unwrap_or_else(standard)
                }
                _ => return Err(self.expected("a type")),
            });
            self.advance();
        }
    }

    /// Reads the stars and the name after a base type. A pointer to a function or an array is read whole.
    fn declarator(&mut self, mut declared: Type) -> Result<(Type, Option<&'a str>), SyntaxError> {
        let is_nested = |parser: &Self| parser.token == "(" && parser.rest.trim_start().starts_with('*');
        let mut nesting = 0;
        loop {
            self.skip_qualifiers()?;
            if is_nested(self) {
                nesting += 1;
            } else if self.token != "*" {
                break;
            }
            self.advance();
            declared = Type::Scalar(Scalar::Pointer);
        }
        let name = self.word();
        for _ in 0..nesting {
            self.expect(")")?;
            if self.token == "(" {
                self.skip_group()?;
            }
        }
        while self.token == "[" {
            self.skip_group()?;
            declared = Type::Scalar(Scalar::Pointer);
        }
        Ok((declared, name))
    }

    fn scalar(&self, declared: Type) -> Result<Scalar, SyntaxError> {
        let Type::Scalar(scalar) = declared else {
            let message = "only integers, float, double and pointers can be passed or returned; declare a type name \
                           with typedef, and write a struct as the scalars that it travels in";
            return Err(self.error(message.into()));
        };
        Ok(scalar)
    }

    fn declaration(&mut self, found: &mut Prototypes) -> Result<(), SyntaxError> {
        self.no_return = false;
        let is_typedef = self.eat("typedef");
        let base = self.base_type()?;
        while !self.eat(";") {
            let (declared, name) = self.declarator(base)?;
            let name = name.ok_or_else(|| self.expected("a name"))?;
            if is_typedef {
                let is_function = self.token == "(";
                if is_function {
                    self.skip_group()?;
                }
                self.type_names.insert(name, if is_function { Type::Scalar(Scalar::Pointer) } else { declared });
            } else if self.token == "(" {
                let prototype = self.function(declared)?;
                if self.eat("asm") || self.eat("__asm__") {
                    self.expect("(")?;
                    if !self.token.starts_with('"') {
                        return Err(self.expected("a name or an address in quotes"));
                    }
                    found.labels.push((self.advance().trim_matches('"').into(), name.into()));
                    self.expect(")")?;
                }
                self.skip_qualifiers()?;
                let earlier = found.by_name.remove(name).filter(|_| prototype.is_unlisted);
                let no_return = self.no_return || earlier.as_ref().is_some_and(|earlier| earlier.no_return);
                found.by_name.insert(name.into(), Prototype { no_return, ..earlier.unwrap_or(prototype) });
            }
            if !self.eat(",") && self.token != ";" {
                return Err(self.expected("`;`"));
            }
        }
        Ok(())
    }

    fn function(&mut self, result: Type) -> Result<Prototype, SyntaxError> {
        let result = (result != Type::Void).then(|| self.scalar(result)).transpose()?;
        let mut prototype = Prototype { result, ..Prototype::default() };
        self.expect("(")?;
        prototype.is_unlisted = self.token == ")";
        while !self.eat(")") {
            if self.eat("...") {
                prototype.variadic = true;
            } else {
                let base = self.base_type()?;
                let (declared, name) = self.declarator(base)?;
                if declared != Type::Void || name.is_some() {
                    prototype
                        .parameters
                        .push(Parameter { name: name.map(String::from), scalar: self.scalar(declared)? });
                }
            }
            if !self.eat(",") && self.token != ")" {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(prototype)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_declarations_as_headers_write_them() {
        let text = "#include <stdint.h>\r\ntypedef unsigned short port; // a comment\nstruct node { int x; };\n\
                    extern const char *find(struct node *in, port p, int (*test)(void *), double w[], ...);\n\
                    void die(int) asm(\"0x1130\") __attribute__((noreturn)); /* last */";
        let found = declarations(text).unwrap();
        let find = found.get("find").unwrap();
        let scalars: Vec<_> = find.parameters.iter().map(|parameter| parameter.scalar).collect();
        assert_eq!(scalars, [Scalar::Pointer, Scalar::Integer(2), Scalar::Pointer, Scalar::Pointer]);
        assert!(find.variadic && !find.no_return && find.result == Some(Scalar::Pointer));
        assert!(found.get("die").unwrap().no_return);
        assert_eq!(found.labels(), [("0x1130".into(), "die".into())]);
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
            assert!(declarations(&format!("{line}\nint f(int \\\n d);")).unwrap().get("f").is_some(), "{line}");
        }
    }

    #[test]
    fn empty_parentheses_list_nothing() {
        let found = declarations("int f(); int g(void); int h(int); int h();").unwrap();
        assert_eq!(["f", "g", "h"].map(|name| found.get(name).unwrap().is_unlisted), [true, false, false]);
    }

    #[test]
    fn errors_give_the_place() {
        let message = |text| declarations(text).unwrap_err().to_string();
        assert_eq!(message("int f(int a;"), "line 1, column 12: expected `,` or `)`, found `;`");
        assert!(message("\nint f(struct big b);").starts_with("line 2, column 19: only integers"));
        assert!(message("int f(int)").ends_with("found the end of the file"));
    }
}
