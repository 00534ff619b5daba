//! Symbol names as their source language wrote them.

/// The readable form of a Rust or C++ symbol, or `None` if the name is not mangled.
pub fn demangle(name: &str) -> Option<String> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }
    // Rust's older scheme is valid C++ mangling too, and is told apart by its closing hash.
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some(format!("{rust:#}"));
    }
    cpp_demangle::Symbol::new(name).ok()?.demangle().ok()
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
}
