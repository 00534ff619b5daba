//! Chooses what a class of pointers points to: the layout that leaves the fewest of its uses to a cast.

use super::shape::{Access, Shape, gcd};
use super::terms::Category;
use super::unify::Unifier;
use crate::ir::Width;

/// An access this many structs ahead of a pointer is more likely to a member of a larger one.
const MAX_LOOKAHEAD: i64 = 4;

#[derive(Clone, Copy)]
pub enum Pointee {
    /// A scalar or a vector, which may be one of an array.
    Element(Width),
    /// A struct, with its size if it is one of an array.
    Struct(Option<u32>),
}

/// `None` if the shape has no access that tells.
pub fn choose(vars: &mut Unifier, shape: &Shape) -> Option<Pointee> {
    shape.informative().next()?;
    let sizes = shape.moves.iter().map(|&(size, _)| Pointee::Struct(Some(size)));
    let widths = Width::ALL.into_iter().filter(|&width| shape.informative().any(|access| access.width == width));
    let likely = plain_element(shape).map(Pointee::Element);
    // The first of the cheapest wins.
    let candidates = likely.into_iter().chain([Pointee::Struct(None)]).chain(sizes).chain(widths.map(Pointee::Element));
    candidates.min_by_key(|&pointee| casts(vars, shape, pointee))
}

/// The width of the elements of a variable that is mostly indexed, if it takes fewer casts as an array than as a struct.
pub fn indexed_element(vars: &mut Unifier, shape: &Shape) -> Option<Width> {
    let indexed = || shape.informative().filter(|access| access.is_indexed);
    let width = indexed().max_by_key(|access| access.count)?.width;
    // An array in a struct takes a cast for each subscript.
    (casts(vars, shape, Pointee::Element(width)) < indexed().map(|access| u64::from(access.count)).sum())
        .then_some(width)
}

/// The width of all accesses, if they look more like those to an array than to a struct of like members.
fn plain_element(shape: &Shape) -> Option<Width> {
    let (width, first) = (shape.element()?, shape.informative().next()?.offset);
    let is_single = first == 0 && shape.informative().count() == 1;
    let is_bulk = matches!(width, Width::W8 | Width::W128);
    let is_array = match gcd(shape.step, shape.scale) {
        0 => is_bulk && first < 16,
        unit => is_bulk || unit == u64::from(width.bytes()),
    };
    (is_single || is_array).then_some(width)
}

/// How many accesses and moves do not fit a layout.
fn casts(vars: &mut Unifier, shape: &Shape, pointee: Pointee) -> u64 {
    let count = |is_misfit: &mut dyn FnMut(&&Access) -> bool| -> u64 {
        shape.informative().filter(is_misfit).map(|access| u64::from(access.count)).sum()
    };
    let moves = |size: Option<u32>| -> u64 {
        let odd = shape.moves.iter().filter(|it| size.is_none_or(|size| it.0 % size != 0));
        odd.map(|&(_, times)| u64::from(times)).sum()
    };
    match pointee {
        Pointee::Element(width) => {
            let kinds = [shape.commonest(width).map_or(Category::Unknown, |var| vars.category(var)), Category::Unknown];
            let is_element = |it: &Access| it.width == width && it.offset % i64::from(width.bytes()) == 0;
            moves(Some(width.bytes())) + count(&mut |it| !is_element(it) || !kinds.contains(&vars.category(it.var)))
        }
        Pointee::Struct(None) => moves(None) + count(&mut |it| it.offset < 0),
        Pointee::Struct(Some(bytes)) => {
            let (size, folded) = (i64::from(bytes), shape.folded(bytes));
            let overlaps = folded.accesses.windows(2).filter(|pair| pair[1].offset < pair[0].end());
            let is_member = |it: &Access| {
                let end = it.offset.rem_euclid(size) + i64::from(it.width.bytes());
                it.width.bytes() < bytes && end <= size && it.offset < MAX_LOOKAHEAD * size
            };
            moves(Some(bytes))
                + count(&mut |it| !is_member(it))
                + overlaps.map(|pair| u64::from(pair[0].count.min(pair[1].count))).sum::<u64>()
        }
    }
}
