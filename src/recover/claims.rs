//! Holds the user's labels, variables and locals against a file, and notes those that fit it.

use rustc_hash::FxHashMap;

use super::body::reaches;
use super::image::Image;
use super::labels;
use crate::binary::{Binary, Binding, Global, SectionKind, Symbol, SymbolKind};
use crate::prototypes::{Claim, Fault, Handle, Local, Subject};
use crate::types::TypeRef;

/// Whether a claim is about something in the file, or else what is wrong with it there.
pub(crate) type Outcome = Result<bool, Fault>;

/// Gives the outcome of each claim.
pub(crate) fn bind(image: &mut Image, claims: &[Claim]) -> Vec<Outcome> {
    let data = data_symbols(&image.binary, claims);
    let mut order: Vec<_> = claims.iter().enumerate().collect();
    // A system header's variable takes no place from the user's.
    order.sort_by_key(|(_, claim)| claim.is_system);
    let mut outcomes = vec![Ok(false); claims.len()];
    for (index, claim) in order {
        let outcome = match &claim.subject {
            Subject::Function(locals) => function(image, claim, locals),
            Subject::Variable(ty) => variable(image, claim, ty, &data[wanted(claim)]),
        };
        outcomes[index] = if claim.is_system { outcome.or(Ok(false)) } else { outcome };
    }
    outcomes
}

/// How the file knows what a claim is about.
fn wanted(claim: &Claim) -> &str {
    claim.label.as_deref().unwrap_or(&claim.name)
}

/// The addresses of the data that each claim names by a symbol. Several local symbols may have one name.
fn data_symbols<'a>(binary: &Binary, claims: &'a [Claim]) -> FxHashMap<&'a str, Vec<u64>> {
    let mut found: FxHashMap<_, Vec<_>> = claims.iter().map(|claim| (wanted(claim), Vec::new())).collect();
    for symbol in binary.symbols().iter().filter(|symbol| !claims.is_empty() && symbol.kind != SymbolKind::Function) {
        // gcc numbers a static local, as in `count.0`, and the C has that as `count_0`.
        let printed = symbol.name.contains('.').then(|| symbol.name.replace('.', "_"));
        for name in [Some(symbol.plain_name()), printed.as_deref()].into_iter().flatten() {
            found.get_mut(name).into_iter().for_each(|addresses| addresses.push(symbol.address));
        }
    }
    found
}

/// What is wrong with the place that a claim names.
fn misplaced(Claim { name, label, offset, subject, .. }: &Claim, fault: &str) -> Fault {
    let declaration = if matches!(subject, Subject::Function(_)) { "prototype" } else { "declaration" };
    let message = match label {
        Some(label) => format!("the label \"{}\" in the {declaration} of `{name}` {fault}", label.escape_debug()),
        None => format!("`{name}` {fault}"),
    };
    Fault { offset: *offset, message }
}

fn function(image: &mut Image, claim: &Claim, locals: &[Local]) -> Outcome {
    let entry = labels::resolve(&image.binary, &image.runtime.stubs, wanted(claim));
    let entry = entry.map_err(|fault| misplaced(claim, &fault))?;
    if claim.label.is_some() && image.name(entry) != *claim.name {
        return Err(misplaced(claim, &format!("means the same function as that of `{}`", image.name(entry))));
    }
    if !locals.is_empty() && image.extent_index(entry).is_none() {
        return Err(misplaced(claim, "names no function that the file defines, so it has no locals"));
    }
    for Local { name, handle, offset, .. } in locals {
        let &Handle::Register(address, _) = handle else { continue };
        let extent = image.extent_around(address);
        if !extent.is_some_and(|extent| extent.start == entry || extent.is_fragment && reaches(image, entry, extent)) {
            let message = format!("the address {address:#x} in the label of `{name}` lies outside `{}`", claim.name);
            return Err(Fault { offset: *offset, message });
        }
    }
    image.user_locals.entry(entry).or_default().extend_from_slice(locals);
    Ok(true)
}

/// `symbols` are the addresses of the data that has the name.
fn variable(image: &mut Image, claim: &Claim, ty: &Result<TypeRef, String>, symbols: &[u64]) -> Outcome {
    let addresses = match labels::data_address(wanted(claim)) {
        _ if !symbols.is_empty() => symbols.to_vec(),
        Some(address) if holds_data(image, address) => vec![address],
        // A header declares more than one file has.
        _ if claim.label.is_none() => return Ok(false),
        Some(_) => return Err(misplaced(claim, "is not an address in the data")),
        None => return Err(misplaced(claim, "names no variable")),
    };
    let refused = |fault: &str| Fault { offset: claim.offset, message: format!("`{}` {fault}", claim.name) };
    // In the C, the two would be one symbol.
    let is_namesake =
        |it: &Symbol| it.name == *claim.name && it.binding != Binding::Local && !addresses.contains(&it.address);
    if claim.label.is_some() && image.binary.symbols().iter().any(is_namesake) {
        return Err(refused("is already the name of another symbol"));
    }
    let is_import = |&address: &u64| image.is_import(address);
    let ty = match ty {
        // C lets a header declare what it does not describe.
        Err(_) if claim.label.is_none() && addresses.iter().all(is_import) => return Ok(false),
        ty => ty.as_ref().map_err(|why| refused(why))?,
    };
    let declare = |address| image.binary.declare_variable(address, Global { name: claim.name.clone(), ty: ty.clone() });
    let outcome = addresses.into_iter().map(declare).reduce(Result::or).unwrap_or(Ok(()));
    outcome.map(|()| true).map_err(|fault| refused(&fault))
}

fn holds_data(image: &Image, address: u64) -> bool {
    image.is_data_in_code(address)
        || image.binary.section_at(address).is_some_and(|section| section.kind != SectionKind::Code)
}
