//! Short identifiers for mangled names: the end of the path, without template arguments, parameters or a hash.

use cpp_demangle::DemangleOptions;
use undname::Flags;

use super::names::MAX_MICROSOFT_NAME;

/// How many parts of a path are kept, from its end.
const MAX_PARTS: usize = 3;
/// The parts of a path that only tell versions of a library apart, or that stand for no name.
const SILENT: [&str; 5] = ["__cxx11", "__1", "_V2", "__detail", "anonymous_namespace"];
/// An operator comes before those that it starts with.
const OPERATORS: &str = "<=> compare <<= shl_assign >>= shr_assign ->* member () call [] index -> arrow << shl >> shr \
    <= le >= ge == eq != ne && and || or ++ increment -- decrement += add_assign -= sub_assign *= mul_assign \
    /= div_assign %= rem_assign &= and_assign |= or_assign ^= xor_assign < lt > gt = assign + add - sub * star / div \
    % rem & bit_and | bit_or ^ xor ~ complement ! not , comma";

/// An identifier such as `std_string_append` for a Rust or C++ symbol, or `None` if the name is not mangled. Several
/// symbols may have the same.
pub(crate) fn short_name(name: &str) -> Option<String> {
    path(name).and_then(|(path, is_rust)| shortened(&path, is_rust))
}

/// The same for a demangled path.
pub(super) fn shortened(path: &str, is_rust: bool) -> Option<String> {
    let mut parts: Vec<_> = outline(path, is_rust).split("::").map(words).collect();
    parts.retain(|part| !part.is_empty() && !SILENT.contains(&&**part));
    if !is_rust {
        if let [.., class, member] = &mut parts[..] {
            if member.strip_prefix('~') == Some(class) {
                *member = "dtor".into();
            } else if member == class {
                *member = "ctor".into();
            }
        }
        if parts.first().is_some_and(|first| first.ends_with("std")) {
            let plain =
                |part: &str| ["_M_", "_S_", "_", "basic_"].into_iter().fold(part, str::trim_start_matches).to_owned();
            parts = parts.iter().map(|part| plain(part)).collect();
        }
    }
    // Rust's modules say little once a type is named.
    let owner = parts.iter().rev().skip(1).position(|part| is_rust && part.starts_with(char::is_uppercase));
    let kept = &parts[parts.len().saturating_sub(owner.map_or(MAX_PARTS, |at| at + 2))..];
    Some(kept.join("_").replace('~', "dtor_")).filter(|short| !short.is_empty())
}

/// The demangled name without a result or parameters, and whether it is Rust's.
fn path(name: &str) -> Option<(String, bool)> {
    if name.starts_with('?') {
        let is_wanted = name.len() <= MAX_MICROSOFT_NAME && !name.starts_with("??_C@");
        return Some((is_wanted.then(|| undname::demangle(name, Flags::NAME_ONLY))?.ok()?, false));
    }
    // The demanglers also take what is no symbol, such as a type alone.
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some((format!("{rust:#}"), true));
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let path = cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok()?;
    // A table or a thunk is written as `{vtable(Shape)}`.
    Some((path.strip_prefix('{').map_or(path.clone(), special), false))
}

/// Makes a path of what follows the brace in `{vtable(Shape)}` or `{virtual override thunk({offset(-8)}, Shape::f())}`.
fn special(text: &str) -> String {
    let (kind, subject) = text.split_once('(').unwrap_or((text, ""));
    let subject = subject.rsplit_once(")}, ").filter(|_| kind.ends_with("thunk")).map_or(subject, |split| split.1);
    format!("{}::{}", subject.strip_suffix(")}").unwrap_or(subject), kind.rsplit(' ').next().unwrap_or(kind))
}

/// A path without what stands in brackets, and with words for its operators. Of Rust's `<Type as Trait>` and
/// `<impl Trait for Type>` the type is left.
fn outline(path: &str, is_rust: bool) -> String {
    let (mut kept, mut rest, mut depth) = (String::new(), path, 0usize);
    // The depth of the text that is kept, and whether the name of a trait has started there.
    let (mut level, mut is_trait) = (0, false);
    while let Some(first) = rest.chars().next() {
        let (mut length, is_kept) = (first.len_utf8(), depth == level && !is_trait);
        match first {
            _ if let Some((size, word)) = operator(rest).filter(|_| !is_rust) => {
                kept.extend(is_kept.then(|| format!("operator {word} ")));
                length = size;
            }
            '-' if rest.starts_with("->") => length = 2,
            '<' if is_rust && is_kept && (kept.is_empty() || rest.starts_with("<impl ")) => {
                (depth, level) = (depth + 1, level + 1);
                length = if rest.starts_with("<impl ") { "<impl ".len() } else { 1 };
            }
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => {
                depth = depth.saturating_sub(1);
                (is_trait, level) = (is_trait && depth >= level, level.min(depth));
            }
            ' ' if is_rust && depth == level && rest.starts_with(" as ") => is_trait = true,
            ' ' if is_rust && is_kept && rest.starts_with(" for ") => {
                kept.clear();
                length = " for ".len();
            }
            _ => kept.extend(is_kept.then_some(first)),
        }
        rest = &rest[length..];
    }
    kept
}

/// The length of the `operator+` or its like that the text starts with, and a word for it.
fn operator(text: &str) -> Option<(usize, &'static str)> {
    let (rest, mut table) = (text.strip_prefix("operator")?.trim_start(), OPERATORS.split_whitespace());
    let arrays = [("new[]", "new array"), ("delete[]", "delete array")];
    let mut all = arrays.into_iter().chain(std::iter::from_fn(|| table.next().zip(table.next())));
    all.find_map(|(sign, word)| Some((text.len() - rest.strip_prefix(sign)?.len(), word)))
}

/// The words of a part of a path, joined by underscores.
fn words(part: &str) -> String {
    let words = part.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '~');
    let is_said = |word: &&str| !["", "const", "mut", "dyn"].contains(word);
    words.filter(is_said).collect::<Vec<_>>().join("_")
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn keeps_the_end_of_the_path() {
        let cases = [
            ("_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE6appendEPKc", "std_string_append"),
            ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std_vector_push_back"),
            ("_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std_operator_shl"),
            ("_ZNSt8_Rb_treeIiE8_M_eraseEv", "std_Rb_tree_erase"),
            ("_ZNSolsEi", "std_ostream_operator_shl"),
            ("_ZNK6Parser4nextEv", "Parser_next"),
            ("_ZN6ParserC2Ev", "Parser_ctor"),
            ("_ZN6ParserD0Ev", "Parser_dtor"),
            ("_ZN6ParserixEm", "Parser_operator_index"),
            ("_ZN12_GLOBAL__N_14stepEi.isra.0", "step"),
            ("_Z4nameB5cxx11v", "name"),
            ("_ZZ4mainENKUliE_clEi", "main_lambda_1_operator_call"),
            ("_Znam", "operator_new_array"),
            ("_ZSt4cout", "std_cout"),
            ("_ZTV5Shape", "Shape_vtable"),
            ("_ZTI5Shape", "typeinfo_for_Shape"),
            ("_ZThn8_N5Shape4areaEv", "Shape_area_thunk"),
            ("?get@K@ns@@QEBAHXZ", "ns_K_get"),
            ("??1K@@QEAA@XZ", "K_dtor"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core_fmt_write"),
            ("_ZN5alloc3vec16Vec$LT$T$C$A$GT$4push17h0123456789abcdefE", "Vec_push"),
            ("_ZN60_$LT$alloc..string..String$u20$as$u20$core..fmt..Display$GT$3fmt17h0123456789abcdefE", "String_fmt"),
            (
                "_ZN4core3fmt3num3imp52_$LT$impl$u20$core..fmt..Display$u20$for$u20$i32$GT$3fmt17h0123456789abcdefE",
                "i32_fmt",
            ),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate_foo_bar"),
        ];
        assert_eq!(cases.map(|case| short_name(case.0).unwrap_or_default()), cases.map(|case| case.1));
        assert_eq!(["inflate", "_Z", "?"].map(short_name), [None, None, None]);
    }
}
