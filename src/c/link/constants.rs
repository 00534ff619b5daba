//! Finds the places of a batch that hold named constants. It comes last, so that every symbol has had its name first.

use super::calls::CallGraph;
use super::globals::{DeclaredFunction, FunctionId, Globals};
use super::linker::Linker;
use super::plan::Frame;
use crate::binary::Binary;
use crate::c::address::{AddressConstant, Object};
use crate::c::ast::{Macro, Member};
use crate::c::constants::{self, CHARACTER_CLASSES, Constants, LibraryPlace, Site};
use crate::c::helpers;
use crate::c::names::{GlobalId, Names};
use crate::c::tree::Tree;
use crate::c::types::{Base, Types};

impl Linker<'_> {
    pub(super) fn name_constants(
        &mut self,
        calls: &CallGraph,
        declared: &[FunctionId],
        symbols: &[Vec<AddressConstant>],
        frames: &[Vec<Frame>],
        types: &Types,
    ) {
        let is_linux = self.resolver.binary.is_some_and(Binary::is_linux);
        for (entry, &id) in calls.entries.iter().zip(declared).filter(|(entry, _)| entry.library.is_some()) {
            library_function(self.globals, entry.identity.name.split('@').next().unwrap_or_default(), id, is_linux);
        }
        let Globals { names, constants, importer, functions, .. } = &mut *self.globals;
        for (member, ty) in importer.members.drain(..) {
            if let Member::Named(id, index) = member {
                let places = LibraryPlace::all_of(types[id].tag.as_deref().unwrap_or_default(), is_linux);
                for place in places.filter(|place| place.part == types[id].members[index as usize].name) {
                    constants.declare_library(Site::Member(member), place, names);
                }
            }
            constants.declare(Site::Member(member), &ty, names);
        }
        for (index, draft) in self.drafts.iter().enumerate() {
            let Tree { source, sources, symbols: own, .. } = &draft.tree;
            let callees = own.iter().zip(&calls.symbols[index]).filter_map(|(symbol, &at)| Some((symbol.address, at?)));
            for (address, entry) in callees.chain([(draft.address, index)]) {
                let (Some(signature), name) = (source.functions.get(&address), functions[declared[entry]].name) else {
                    continue;
                };
                let sites = signature.params.iter().enumerate().map(|(at, ty)| (Site::Argument(name, at), ty));
                for (site, ty) in sites.chain([(Site::Result(name), &signature.result)]) {
                    ty.iter().for_each(|ty| constants.declare(site, ty, names));
                }
            }
            for (symbol, address) in own.iter().zip(&symbols[index]).filter(|(_, address)| address.offset == 0) {
                if let (Object::Variable(variable), Some(ty)) = (&address.base, source.data.get(&symbol.address)) {
                    constants.declare(Site::Variable(variable.name), ty, names);
                }
            }
            for (known, call) in draft.tree.calls.iter().filter_map(|call| Some((draft.tree.system_call(call)?, call)))
            {
                let helper = helpers::system_call(Some(known), call.args.len() - 1).name;
                let name = *constants.system_calls.entry(helper).or_insert_with_key(|it| names.claim_trusted(it));
                call_places(constants, names, name, known.name, is_linux);
            }
            for (offset, variable) in &source.objects {
                let Some(member) = frames[index].iter().find_map(|frame| frame_member(frame, *offset, types)) else {
                    constants.import(&variable.ty, names);
                    continue;
                };
                constants.declare(Site::Member(member), &variable.ty, names);
            }
            sources.iter().for_each(|(_, variable)| _ = constants.import(&variable.ty, names));
        }
    }
}

/// The member that starts at an offset from the stack pointer at entry, in a frame of several variables.
fn frame_member(frame: &Frame, offset: i64, types: &Types) -> Option<Member> {
    let (Base::Record(id), None) = (frame.ty.base, &frame.name) else { return None };
    let index =
        types[id].members.binary_search_by_key(&offset.checked_add(frame.depth)?, |member| member.offset).ok()?;
    Some(Member::Named(id, index as u32))
}

/// Notes what the arguments and the result hold, of a function that the library or the kernel knows by a label.
fn call_places(constants: &mut Constants, names: &mut Names, name: GlobalId, label: &str, is_linux: bool) {
    for place in LibraryPlace::all_of(label, is_linux) {
        let Ok(number) = place.part.parse::<usize>() else { continue };
        let site = number.checked_sub(1).map_or(Site::Result(name), |at| Site::Argument(name, at));
        constants.declare_library(site, place, names);
    }
}

/// The same for an import, with the macros that it serves.
fn library_function(
    Globals { names, constants, functions, .. }: &mut Globals,
    label: &str,
    id: FunctionId,
    is_linux: bool,
) {
    let DeclaredFunction { name, ref signature, .. } = functions[id];
    call_places(constants, names, name, label, is_linux);
    constants.mode_takers.extend((is_linux && constants::takes_mode(label)).then_some(name));
    if !signature.params.is_empty() || !matches!(signature.results[..], [ty] if ty.is_pointer()) {
        return;
    }
    let mut offer = |wanted: &str, meaning| {
        if !names.is_taken(wanted) {
            constants.macros.insert(meaning, names.claim(wanted));
        }
    };
    match label {
        "__errno_location" | "_errno" | "__error" => offer("errno", Macro::Errno(name)),
        "__ctype_b_loc" => {
            for (bit, class) in CHARACTER_CLASSES {
                offer(class, Macro::Class(bit, Some(name)));
                offer(&format!("{class}_in"), Macro::Class(bit, None));
            }
            constants.class_tables.insert(name);
        }
        _ => {}
    }
}
