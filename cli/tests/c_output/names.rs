//! No name in a file gets in the way of a word of the printer's, or of another name.

use std::collections::BTreeSet;

use super::support::Folder;
use super::*;

/// The identifiers of some C, outside its comments and strings.
fn identifiers(mut text: &str) -> BTreeSet<String> {
    let (mut found, is_letter) = (BTreeSet::new(), |c: char| c.is_ascii_alphanumeric() || c == '_');
    while let Some(first) = text.chars().next() {
        let length = match first {
            '/' if text.starts_with("/*") => text.find("*/").unwrap() + 2,
            '"' | '\'' => {
                let mut is_escaped = false;
                let ends = |c| {
                    let is_end = !is_escaped && c == first;
                    is_escaped = !is_escaped && c == '\\';
                    is_end
                };
                text[1..].find(ends).unwrap() + 2
            }
            _ => text.find(|c| !is_letter(c)).unwrap_or(text.len()).max(first.len_utf8()),
        };
        found.extend((is_letter(first) && !first.is_ascii_digit()).then(|| text[..length].to_owned()));
        text = &text[length..];
    }
    found
}

/// `words.c` as `base.o`, and each word of the C that is printed for it, with and without its types.
fn vocabulary(level: &str) -> (Folder, BTreeSet<String>) {
    let folder = Folder::with("int words(void) { return 0; }");
    let printed = folder.run(&format!(
        "gcc {level} -g -w -c {} -o base.o; gcc base.o case.c -o program; strip -g base.o -o bare.o; strip program -o bare
         for file in base.o bare.o program bare; do minidec decompile $file 2>/dev/null; done",
        source("words.c").display()
    ));
    let words = identifiers(&printed);
    for word in ["packed", "va_arg", "label_1", "u64_u64", "weak", "DATA", "OPAQUE", "errno"] {
        assert!(words.contains(word), "no `{word}` in\n{printed}");
    }
    (folder, words)
}

/// Asserts that the C of `base.o` and `words.o` behaves as they do, in each of the ways to put them together.
fn assert_survives(folder: &Folder, source: &str, flags: &str) {
    folder.write("words.c", source);
    let wanted =
        folder.run(&format!("gcc {flags} -w -fno-builtin -c words.c; gcc base.o words.o -o program; ./program"));
    for join in [
        "gcc base.o words.o -o joined",
        "gcc base.o words.o -Wl,-x -o joined",
        "ld -r words.o base.o -o joined",
        "ar rc joined base.o words.o",
        "ar rc joined words.o base.o",
    ] {
        folder.run(&format!("rm -f joined; {join}; minidec decompile joined > out.c 2> notes || ! cat notes >&2"));
        for compiler in ["gcc", "clang"] {
            assert_eq!(folder.run(&format!("{compiler} -w out.c -o again; ./again")), wanted, "{join}, {compiler}");
        }
    }
}

/// A line for each word, with the word for `@` and its number for `#`.
fn each<'a>(words: impl IntoIterator<Item = &'a String>, line: &str) -> String {
    let filled = |(number, word): (usize, &String)| line.replace('@', word).replace('#', &number.to_string()) + "\n";
    words.into_iter().enumerate().map(filled).collect()
}

#[test]
fn every_word_may_name_a_symbol() {
    for level in ["-O0", "-O2"] {
        let (folder, words) = vocabulary(level);
        let linked = identifiers(&folder.run("nm -gj base.o; nm -gj program | sed 's/@.*//'"));
        let unlinked: Vec<_> = words.difference(&linked).collect();
        // The index makes each variable a macro.
        for (storage, words) in [("static", words.iter().filter(|it| *it != "words").collect()), ("", unlinked)] {
            let each = |line: &str| each(words.iter().copied(), line);
            let variables = each(&format!("{storage} volatile int zz#[2] __asm__(\"@\") = {{#, 1}};"));
            let sum = each("sum = sum * 3 + zz#[sum & 1];");
            let source = format!("{variables} int words(void) {{ unsigned sum = 0; {sum} return sum; }}");
            assert_survives(&folder, &source, "-O1");
            if level == "-O2" {
                let functions = each(&format!("{storage} int zz#(void) __asm__(\"@\"); int zz#(void) {{ return #; }}"));
                let sum = each("sum = sum * 3 + zz#();");
                let source = format!("{functions} int words(void) {{ unsigned sum = 0; {sum} return sum; }}");
                assert_survives(&folder, &source, "-O0");
            }
        }
    }
}

#[test]
fn every_word_may_be_a_name_in_the_debug_information() {
    let (folder, mut words) = vocabulary("-O2");
    let keywords = "_Alignas _Bool break case char const continue default defined do double else enum extern float for \
        goto if inline int long return short signed sizeof static struct switch typedef union unsigned void volatile while";
    words.retain(|word| !word.starts_with("__") && word != "words" && keywords.split(' ').all(|it| it != word));
    let each = |line: &str| each(&words, line);
    let sum = each("sum = sum * 3 + zz#(sum);");
    for (kind, line) in [
        (
            "member",
            "struct zs# { int zy, @; } zv# = {1, #}; int zr#(struct zs# *zp) { return zp->@; } int zz#(int zx) { return zr#(&zv#); }",
        ),
        (
            "tag",
            "struct @ { int zy, zw; } zv# = {1, #}; int zr#(struct @ *zp) { return zp->zw; } int zz#(int zx) { return zr#(&zv#); }",
        ),
        ("typedef", "int zz#(int zx) { typedef struct { int zy, zw; } @; @ zv = {zx, #}; return zget(&zv.zw); }"),
        ("local", "int zz#(int zx) { int @ = #, zy = zx; return zget(&@) + zget(&zy) + zglobal[zx & 1]; }"),
        ("parameter", "int zz#(int @) { return @ + zget(zglobal); }"),
        ("enumerator", "int zz#(int zx) { static enum { zy#, @ = # + 1000 } ze; ze = @; return zget(&ze); }"),
        (
            "static",
            "int zy#(void) { int @ = 1, zy = 2; return zget(&@) + zget(&zy); } int zz#(int zx) { static int @[2] = {#}; return zget(@) + zy#(); }",
        ),
    ] {
        println!("{kind}");
        let start = "static int zglobal[2] = {1, 2}; int zget(void *zp) { return *(int *)zp; }";
        let source = format!("{start}\n{} int words(void) {{ unsigned sum = 0; {sum} return sum; }}", each(line));
        assert_survives(&folder, &source, "-O0 -g");
    }
}
