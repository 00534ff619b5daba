//! The types of a C++ function's parameters, from its name in Itanium's mangling.
//!
//! A name does not tell a static member from another, nor the result and so a hidden pointer to it, nor how a class is
//! passed. So it places no parameter, and only describes those that the code shows.

use std::sync::Arc;

use cpp_demangle::DemangleOptions;

use super::short_names::shortened;
use crate::types::{DataModel, FloatFormat, Rank, Type, TypeId, TypeRef, Types};

const BASIC: [(&str, TypeId); 18] = [
    ("void", TypeId::VOID),
    ("bool", TypeId::BOOL),
    ("char", TypeId::CHAR),
    ("signed char", TypeId::integer(Rank::Char, true)),
    ("unsigned char", TypeId::integer(Rank::Char, false)),
    ("short", TypeId::integer(Rank::Short, true)),
    ("unsigned short", TypeId::integer(Rank::Short, false)),
    ("char16_t", TypeId::integer(Rank::Short, false)),
    ("int", TypeId::INT),
    ("wchar_t", TypeId::INT),
    ("unsigned int", TypeId::integer(Rank::Int, false)),
    ("char32_t", TypeId::integer(Rank::Int, false)),
    ("long", TypeId::LONG),
    ("unsigned long", TypeId::integer(Rank::Long, false)),
    ("long long", TypeId::LONG_LONG),
    ("unsigned long long", TypeId::integer(Rank::LongLong, false)),
    ("float", TypeId::float(FloatFormat::Single)),
    ("double", TypeId::DOUBLE),
];

/// What a name says about one parameter that the code shows.
#[derive(Clone, Default)]
pub(crate) struct Hint {
    /// A pointer to a class has none, since inference knows more of it than its name.
    pub ty: Option<TypeRef>,
    pub is_this: bool,
}

/// A hint for each parameter of a System V function, whose sizes are given with whether each is a float. `None` unless
/// the name lists only scalars, and they line up with those.
pub(crate) fn parameter_hints(name: &str, seen: &[(u64, bool)]) -> Option<Vec<Hint>> {
    // A compiler's variant has a suffix, and other parameters.
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z") && !name.contains('.'))?;
    let options = DemangleOptions::new().no_return_type();
    let [whole, path] = [options, options.no_params()].map(|options| symbol.demangle_with_options(&options).ok());
    let (list, qualifiers) = whole.as_ref()?.strip_prefix(path.as_ref()?)?.strip_prefix('(')?.rsplit_once(')')?;
    let mut types = Types::new(DataModel::Lp64);
    let listed: Vec<_> = split(list).map(|text| scalar(&mut types, text)).collect::<Option<_>>()?;
    let (floats, integers): (Vec<_>, Vec<_>) = listed.into_iter().partition(|&ty| matches!(types[ty], Type::Float(_)));

    // Before the listed ones may come a pointer to the result, and then `this`.
    let short = shortened(&path?, false)?;
    let is_structor = short.ends_with("_ctor") || short.ends_with("_dtor");
    let may_be_member = name.starts_with("_ZN") || name.starts_with("_ZZ");
    let hidden = seen.iter().filter(|(_, is_float)| !is_float).count().checked_sub(integers.len())?;
    let most = usize::from(may_be_member) + usize::from(!is_structor);
    // With none hidden, a member whose last parameter is unused would look the same.
    (usize::from(may_be_member)..=most).contains(&hidden).then_some(())?;
    let has_this = is_structor || !qualifiers.is_empty() || hidden == 2;

    let types = Arc::new(types);
    let hidden = (1..=hidden).map(|count| (TypeId::POINTER, has_this && count == hidden));
    let mut integers = hidden.chain(integers.into_iter().map(|ty| (ty, false)));
    let mut floats = floats.into_iter().map(|ty| (ty, false));
    let hint = |&(size, is_float): &(u64, bool)| {
        let (id, is_this) = if is_float { floats.next() } else { integers.next() }?;
        let fits = match types[id] {
            Type::Pointer(_) => size == 8,
            _ => size <= types.layout(id)?.size.max(4),
        };
        fits.then(|| Hint { ty: (id != TypeId::POINTER).then(|| TypeRef { types: types.clone(), id }), is_this })
    };
    seen.iter().map(hint).collect()
}

/// The items of a list, which may hold lists of their own in brackets.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let separates = move |c| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    list.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

/// The type that a text such as `char const*` spells, if it takes one register. One to a class is any pointer.
fn scalar(types: &mut Types, text: &str) -> Option<TypeId> {
    let text = text.replace(" const", "").replace(" volatile", "").replace("&&", "&");
    let base = text.trim_end_matches(['*', '&']);
    let stars = text.len() - base.len();
    match BASIC.iter().find(|(name, _)| *name == base) {
        Some(&(_, TypeId::VOID)) | None => (stars > 0 && !base.ends_with("::")).then_some(TypeId::POINTER),
        Some(&(_, ty)) => Some((0..stars).fold(ty, |ty, _| types.add(Type::Pointer(ty)))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes are those of integers.
    fn hints(name: &str, sizes: &[u64]) -> Option<String> {
        let seen: Vec<_> = sizes.iter().map(|&size| (size, false)).collect();
        let word = |hint: &Hint| match hint.ty.as_ref().map(|ty| &ty.types[ty.id]) {
            _ if hint.is_this => "this",
            Some(Type::Pointer(TypeId::CHAR)) => "text",
            Some(Type::Integer(integer)) if integer.is_signed => "signed",
            Some(_) => "other",
            None => "_",
        };
        Some(parameter_hints(name, &seen)?.iter().map(word).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn types_go_to_the_parameters_that_the_code_shows() {
        assert_eq!(hints("_Z4findPKcl", &[8, 8]).unwrap(), "text signed");
        assert_eq!(hints("_Z4findPKcl", &[8, 8, 8]).unwrap(), "_ text signed");
        assert_eq!(hints("_ZN6ParserC2EPKcR5Table", &[8, 8, 8]).unwrap(), "this text _");
        assert_eq!(hints("_ZNK6Parser4peekEi", &[8, 4]).unwrap(), "this signed");
        assert_eq!(hints("_ZN6Parser4takeEi", &[8, 4]).unwrap(), "_ signed");
        assert_eq!(hints("_ZN6Parser4takeEi", &[8, 8, 4]).unwrap(), "_ this signed");
    }

    #[test]
    fn what_is_open_gets_no_hint() {
        let cases: [(_, &[u64]); 5] = [
            ("_ZN6Parser4takeEPKc", &[8]),
            ("_Z4draw5Pointi", &[8, 4]),
            ("_Z4findPKcl.isra.0", &[8, 8]),
            ("_Z4findPKcl", &[4, 8]),
            ("_Z3logPKcz", &[8]),
        ];
        assert_eq!(cases.map(|(name, sizes)| hints(name, sizes)), [const { None }; 5]);
    }
}
