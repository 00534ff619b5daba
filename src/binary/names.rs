//! Symbol names as their source language wrote them.

use undname::Flags;

/// Microsoft's compiler hashes a longer name. The demangler recurses as deep as a name is long.
pub(super) const MAX_MICROSOFT_NAME: usize = 4096;

/// The readable form of a Rust or C++ symbol, or `None` if the name is not mangled.
pub fn demangle(name: &str) -> Option<String> {
    if name.starts_with('?') {
        return demangle_microsoft(name);
    }
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }
    // Rust's older scheme is valid C++ mangling too, and is told apart by its closing hash.
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some(format!("{rust:#}"));
    }
    cpp_demangle::Symbol::new(name).ok()?.demangle().ok()
}

/// Prints as the other scheme does: a function with its parameters, and a variable by its name alone.
fn demangle_microsoft(name: &str) -> Option<String> {
    let plain = Flags::NO_CALLING_CONVENTION
        | Flags::NO_TAG_SPECIFIER
        | Flags::NO_ACCESS_SPECIFIER
        | Flags::NO_MEMBER_TYPE
        | Flags::NO_RETURN_TYPE
        | Flags::NO_VARIABLE_TYPE
        | Flags::NO_MS_KEYWORDS;
    let text = (name.len() <= MAX_MICROSOFT_NAME).then(|| undname::demangle(name, plain))?.ok()?;
    Some(text.trim().replace("(void)", "()").replace(" *", "*").replace(" &", "&"))
}

/// The function that a symbol such as `f.cold` or `f.cold.1` is a part of.
pub(crate) fn cold_parent(name: &str) -> Option<&str> {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').strip_suffix(".cold")
}

/// The address in `0x100` or `100h`, which stands for a name.
pub(crate) fn parse_address(text: &str) -> Option<u64> {
    let suffixed = || text.strip_suffix(['h', 'H']).filter(|digits| digits.starts_with(|c: char| c.is_ascii_digit()));
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).or_else(suffixed)?;
    u64::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn reads_both_languages_and_leaves_c_alone() {
        assert_eq!(demangle("_ZN5shape4areaEi").as_deref(), Some("shape::area(int)"));
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE").as_deref(), Some("core::fmt::write"));
        assert_eq!(demangle("inflate"), None);
    }

    #[test]
    fn reads_microsoft_s_scheme_alike() {
        let names = ["?hot@@YAHHPEAH@Z", "?get@K@ns@@QEBAHXZ", "??$tw@H@ns@@YAHH@Z", "?hook@@3P6AHH@ZEA"];
        assert_eq!(
            names.map(|name| demangle(name).unwrap()),
            ["hot(int, int*)", "ns::K::get() const", "ns::tw<int>(int)", "hook"]
        );
        // Each parameter repeats the one before twelve times.
        let swelling: String = (0..9).map(|earlier| format!("P6AX{}@Z", earlier.to_string().repeat(12))).collect();
        assert_eq!(["?", &format!("?f@@YAXPEAH{swelling}@Z")].map(demangle), [None, None]);
    }
}
