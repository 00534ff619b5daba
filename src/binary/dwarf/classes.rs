//! Whether the Itanium ABI counts a C++ class as non-trivial for the purposes of calls.

use gimli::constants as dw;

use super::entries::{Entries, Entry};

/// `DW_AT_defaulted`: it is declared `= default` inside its class.
const DEFAULTED_IN_CLASS: u64 = 1;

/// What the class itself shows, apart from the types of its members. Clang states the answer, and gcc leaves it to be
/// worked out from the special member functions. `None` if they do not settle it.
pub(super) fn is_nontrivial<'a>(entries: &mut Entries<'a>, class: &Entry<'a>, children: &[Entry<'a>]) -> Option<bool> {
    if let Some(stated) = class.number(dw::DW_AT_calling_convention) {
        return Some(stated == u64::from(dw::DW_CC_pass_by_reference.0));
    }
    let own_name = entries.name(class);
    let own_name = own_name.as_deref().and_then(|name| name.split('<').next());
    let (mut has_deleted, mut has_usable) = (false, false);
    for child in children {
        if child.number(dw::DW_AT_virtuality).is_some_and(|virtuality| virtuality != 0) {
            return Some(true);
        }
        // What the compiler declares is trivial unless a member or a base is not.
        if child.tag() != dw::DW_TAG_subprogram || child.has(dw::DW_AT_artificial) {
            continue;
        }
        let Some(name) = entries.name(child) else { continue };
        let is_deleted = child.has(dw::DW_AT_deleted);
        let is_provided = !is_deleted && child.number(dw::DW_AT_defaulted) != Some(DEFAULTED_IN_CLASS);
        if name.starts_with('~') && is_provided {
            return Some(true);
        }
        let is_constructor = Some(&*name) == own_name;
        if !is_constructor && &*name != "operator=" {
            continue;
        }
        let mut parameters = child.children()?;
        parameters.retain(|it| it.tag() == dw::DW_TAG_formal_parameter && !it.has(dw::DW_AT_artificial));
        let Some(is_move) = parameters.first().and_then(|first| reference_to(entries, first, class)) else { continue };
        match (is_constructor, parameters.len()) {
            // A move assignment deletes the copy constructor that the compiler would declare.
            (false, _) => has_deleted |= is_move,
            (true, 1) if is_provided => return Some(true),
            (true, 1) => (has_deleted, has_usable) = (has_deleted || is_deleted, has_usable || !is_deleted),
            // It is a copy constructor only if the other parameters have defaults, which DWARF does not say.
            (true, _) => return None,
        }
    }
    Some(has_deleted && !has_usable)
}

/// If a parameter is a reference to the class, whether it is an rvalue reference.
fn reference_to<'a>(entries: &mut Entries<'a>, parameter: &Entry<'a>, class: &Entry<'a>) -> Option<bool> {
    let is_transparent =
        |entry: &&Entry| matches!(entry.tag(), dw::DW_TAG_typedef | dw::DW_TAG_const_type | dw::DW_TAG_volatile_type);
    let chain = entries.chain(parameter, &[dw::DW_AT_type])?;
    let mut types = chain[1..].iter().filter(|entry| !is_transparent(entry));
    let (reference, target) = (types.next()?.tag(), types.next()?);
    let is_move = reference == dw::DW_TAG_rvalue_reference_type;
    let is_class = target.offset() == class.offset()
        || target.tag() == class.tag()
            && entries.name(target) == entries.name(class)
            && target.has(dw::DW_AT_declaration);
    ((is_move || reference == dw::DW_TAG_reference_type) && is_class).then_some(is_move)
}
