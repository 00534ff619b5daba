//! Unification: equivalence classes of type variables in a union-find, each with a category, a sign and a shape.
//!
//! As in Steensgaard's points-to analysis, unifying two pointers unifies their fields. Unlike there, a conflict is no
//! error: classes that disagree stay apart, and the C has a cast between them.

use super::shape::{Access, Shape, gcd};
use super::terms::{Category, TypeTerm, TypeVar};
use crate::analysis::UnionFind;
use crate::ir::Width;

/// An access through `void *` counts as so many casts, since it also loses the name of its member.
const ACCESS_WEIGHT: i32 = 2;

/// How many fields of a frame take their types from one call.
const MAX_INTERIOR: usize = 64;

/// What is known of a type variable. The category and the shape of a class are those of its representative.
#[derive(Clone, Debug)]
struct Entry {
    /// Whether it has lost a union. Most never do, and need no look at the union-find.
    is_absorbed: bool,
    /// Whether its class has its type, which would not show the accesses of another that joined it.
    is_frozen: bool,
    /// Whether its class is used as a number somewhere, or takes one, whatever its category.
    holds_number: bool,
    width: Width,
    category: Category,
    /// Votes for a signed type: the type variable's own, and for a representative those of its class.
    own_sign: i32,
    class_sign: i32,
    /// The casts that the type `void *` would save this one type variable, less those that it would cost.
    misfits: i32,
    /// How many copies to and from it stay in its class.
    copies: i32,
    shape: Option<Box<Shape>>,
}

#[derive(Clone, Debug, Default)]
pub struct Unifier {
    entries: Vec<Entry>,
    classes: UnionFind<TypeVar>,
}

impl Unifier {
    pub fn with_capacity(vars: usize) -> Unifier {
        Unifier { entries: Vec::with_capacity(vars), classes: UnionFind::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn add(&mut self, width: Width) -> TypeVar {
        let category = Category::Unknown;
        self.entries.push(Entry {
            is_absorbed: false,
            is_frozen: false,
            holds_number: false,
            width,
            category,
            own_sign: 0,
            class_sign: 0,
            misfits: 0,
            copies: 0,
            shape: None,
        });
        TypeVar::new(self.entries.len() - 1)
    }

    /// Takes in the type variables of another table, and gives the index at which they now start.
    pub fn append(&mut self, mut other: Unifier) -> usize {
        let base = self.entries.len();
        self.classes.grow_to(base + other.entries.len());
        for (var, entry) in (0..).map(TypeVar::new).zip(&mut other.entries) {
            if entry.is_absorbed {
                self.classes.union(other.classes.find(var).rebased(base), var.rebased(base));
            }
            let accesses = entry.shape.iter_mut().flat_map(|shape| &mut shape.accesses);
            accesses.for_each(|access| access.var = access.var.rebased(base));
        }
        self.entries.append(&mut other.entries);
        base
    }

    /// The representative of a type variable's class.
    #[inline]
    pub fn find(&mut self, var: TypeVar) -> TypeVar {
        if self.entries[var.index()].is_absorbed { self.classes.find(var) } else { var }
    }

    fn class(&mut self, var: TypeVar) -> &mut Entry {
        let representative = self.find(var);
        &mut self.entries[representative.index()]
    }

    pub fn width(&self, var: TypeVar) -> Width {
        self.entries[var.index()].width
    }

    pub fn category(&mut self, var: TypeVar) -> Category {
        self.class(var).category
    }

    pub fn category_of(&mut self, source: TypeTerm) -> Category {
        match source {
            TypeTerm::Var(var) => self.category(var),
            TypeTerm::Known(category) => category,
        }
    }

    /// Gives a class its category, whatever was thought before.
    pub fn force(&mut self, var: TypeVar, category: Category) {
        let class = self.class(var);
        let fits = match category {
            Category::Unknown => false,
            Category::Integer => true,
            Category::Float => matches!(class.width, Width::W32 | Width::W64),
            Category::Pointer => class.width == Width::W64,
            Category::Vector(_) => class.width == Width::W128,
        };
        class.category = if fits { category } else { class.category };
    }

    pub fn note_number(&mut self, var: TypeVar) {
        self.class(var).holds_number = true;
    }

    /// Whether a class has a pointer's type and holds numbers too, as the members of a union do.
    pub fn is_mixed(&mut self, var: TypeVar) -> bool {
        matches!(self.class(var), Entry { category: Category::Pointer, holds_number: true, .. })
    }

    /// Gives a class its category, unless it has one.
    pub fn suggest(&mut self, var: TypeVar, category: Category) {
        if self.category(var) == Category::Unknown {
            self.force(var, category);
        }
    }

    /// Adds votes for a signed type, or takes some away.
    pub fn vote(&mut self, var: TypeVar, votes: i32) {
        self.entries[var.index()].own_sign += votes;
        self.class(var).class_sign += votes;
    }

    pub fn is_signed(&mut self, var: TypeVar) -> bool {
        match self.entries[var.index()].own_sign {
            0 => self.class(var).class_sign > 0,
            votes => votes > 0,
        }
    }

    pub fn shape(&mut self, var: TypeVar) -> &mut Shape {
        self.class(var).shape.get_or_insert_default()
    }

    pub fn freeze(&mut self, var: TypeVar) {
        self.class(var).is_frozen = true;
    }

    pub fn take_shape(&mut self, var: TypeVar) -> Shape {
        self.freeze(var);
        self.class(var).shape.take().map_or_else(Shape::default, |shape| *shape)
    }

    pub fn has_accesses(&mut self, var: TypeVar) -> bool {
        self.class(var).shape.as_ref().is_some_and(|shape| !shape.accesses.is_empty())
    }

    /// Records an access through a pointer, and gives the type variable of the field.
    pub fn access(&mut self, pointer: TypeVar, offset: i64, width: Width, scale: u64) -> TypeVar {
        let var = TypeVar::new(self.entries.len());
        self.entries[pointer.index()].misfits -= ACCESS_WEIGHT;
        let shape = self.shape(pointer);
        shape.scale = gcd(shape.scale, scale);
        shape.note_move(scale, 1);
        let field = shape.insert(Access { offset, width, var, count: 1, is_indexed: scale != 0, row: 0 });
        if field == var { self.add(width) } else { field }
    }

    /// Records accesses that were first seen through another pointer.
    pub fn add_access(&mut self, pointer: TypeVar, access: Access) {
        let field = self.shape(pointer).insert(access);
        self.unify_fields(field, access.var);
    }

    /// Unifies the two sides of an argument or a result. Tells whether there is no more to learn.
    ///
    /// A pointer through which the callee reads next to nothing stays apart, or unrelated types would meet in it.
    pub fn unify_argument(&mut self, caller: TypeTerm, callee: TypeVar) -> bool {
        let category = self.category_of(caller);
        self.suggest(callee, category);
        self.class(callee).holds_number |= category == Category::Integer;
        let TypeTerm::Var(caller) = caller else { return true };
        let category = self.category(callee);
        self.suggest(caller, category);
        if category != Category::Integer && !self.has_accesses(callee) {
            return false;
        }
        // Anything has a first field.
        let is_vague = category == Category::Pointer
            && matches!(self.shape(callee), Shape { accesses, step: 0, scale: 0, .. } if accesses.iter().all(|access| access.offset == 0));
        if !is_vague || self.has_accesses(caller) && self.shape(caller).element().is_some() {
            self.copy(caller, callee);
        }
        true
    }

    /// Unifies the fields of `whole` from an offset on with those of a pointer to there, as far as their widths agree.
    pub fn unify_interior(&mut self, whole: TypeVar, offset: i64, pointer: TypeVar) {
        let (whole, pointer) = (self.find(whole), self.find(pointer));
        let (Some(outer), Some(inner)) = (&self.entries[whole.index()].shape, &self.entries[pointer.index()].shape)
        else {
            return;
        };
        let own = &outer.accesses[outer.accesses.partition_point(|access| access.offset < offset)..];
        let counterpart = |access: &Access| {
            let key = (access.offset - offset, access.width);
            let at = inner.accesses.binary_search_by_key(&key, |it| (it.offset, it.width)).ok()?;
            Some((access.var, inner.accesses[at].var))
        };
        let scalars = own.iter().filter(|access| (Width::W8..Width::W128).contains(&access.width));
        let pairs: Vec<_> = scalars.take(MAX_INTERIOR).map_while(counterpart).collect();
        pairs.into_iter().for_each(|(a, b)| self.unify(a, b, true));
    }

    /// Unifies the two sides of a copy, or notes that it takes a cast between pointers.
    pub fn copy(&mut self, a: TypeVar, b: TypeVar) {
        self.unify(a, b, true);
        let is_misfit = self.is_misfit(a, b);
        for var in [a, b] {
            let entry = &mut self.entries[var.index()];
            *if is_misfit { &mut entry.misfits } else { &mut entry.copies } += 1;
        }
    }

    fn is_misfit(&mut self, a: TypeVar, b: TypeVar) -> bool {
        self.find(a) != self.find(b) && self.category(a) == self.category(b)
    }

    /// Notes a use of a pointer that takes a cast unless it is `void *`.
    pub fn note_misfit(&mut self, var: TypeVar) {
        self.entries[var.index()].misfits += 1;
    }

    /// Whether a pointer reads best as `void *`, since it holds others of several types more than it is followed.
    pub fn is_polymorphic(&self, var: TypeVar) -> bool {
        self.entries[var.index()].misfits > 0
    }

    /// Lets `kept` stand for another type variable of the same field.
    pub fn unify_fields(&mut self, kept: TypeVar, other: TypeVar) {
        if kept != other {
            self.unify(kept, other, true);
            self.take_uses(kept, other);
        }
    }

    fn take_uses(&mut self, kept: TypeVar, other: TypeVar) {
        let Entry { own_sign, misfits, copies, .. } = self.entries[other.index()];
        let (is_same, is_misfit) = (self.find(kept) == self.find(other), self.is_misfit(kept, other));
        let entry = &mut self.entries[kept.index()];
        entry.own_sign += own_sign;
        if is_same {
            (entry.misfits, entry.copies) = (entry.misfits + misfits, entry.copies + copies);
        } else if is_misfit {
            entry.misfits += copies + misfits.max(0);
        }
    }

    /// Unifies two classes, and with them their fields. Categories must agree, and if it `checks_shapes`, shapes too.
    pub fn unify(&mut self, a: TypeVar, b: TypeVar, checks_shapes: bool) {
        let (mut pending, mut fields, mut next) = (Vec::new(), Vec::new(), Some((a, b)));
        while let Some((a, b)) = next.take().or_else(|| pending.pop()) {
            let (mut small, mut large) = (self.find(a), self.find(b));
            let size =
                |var: TypeVar| self.entries[var.index()].shape.as_ref().map_or(0, |shape| shape.accesses.len() + 1);
            if (size(small), large) > (size(large), small) {
                std::mem::swap(&mut small, &mut large);
            }
            // A number reaches a pointer through a cast too.
            let has_number = [small, large].iter().any(|var| self.entries[var.index()].category == Category::Integer);
            if has_number || self.entries[small.index()].holds_number && self.agree(small, large) {
                [small, large].into_iter().for_each(|var| self.note_number(var));
            }
            let is_frozen = self.entries[small.index()].is_frozen || self.entries[large.index()].is_frozen;
            if small == large
                || is_frozen
                || !self.agree(small, large)
                || checks_shapes && !self.shapes_agree(small, large)
            {
                continue;
            }
            self.classes.grow_to(self.entries.len());
            self.classes.union(large, small);
            let gone = &mut self.entries[small.index()];
            gone.is_absorbed = true;
            let (category, sign, shape) = (gone.category, gone.class_sign, gone.shape.take());
            self.suggest(large, category);
            self.entries[large.index()].class_sign += sign;
            let Some(shape) = shape else { continue };
            let kept = self.shape(large);
            (kept.step, kept.scale) = (gcd(kept.step, shape.step), gcd(kept.scale, shape.scale));
            shape.moves.iter().for_each(|&(amount, times)| kept.note_move(amount.into(), times));
            let start = fields.len();
            fields.extend(shape.accesses.into_iter().filter_map(|access| kept.merge(access)));
            pending.extend_from_slice(&fields[start..]);
        }
        fields.into_iter().for_each(|(kept, other)| self.take_uses(kept, other));
    }

    fn agree(&mut self, a: TypeVar, b: TypeVar) -> bool {
        let categories = [self.category(a), self.category(b)];
        self.width(a) == self.width(b) && (categories[0] == categories[1] || categories.contains(&Category::Unknown))
    }

    /// Whether two representatives may well point to the same kind of thing.
    fn shapes_agree(&mut self, small: TypeVar, large: TypeVar) -> bool {
        let (Some(few), Some(many)) = (&self.entries[small.index()].shape, &self.entries[large.index()].shape) else {
            return true;
        };
        if few.accesses.is_empty() {
            return few.step == 0 || many.element().is_some() || many.accesses.is_empty();
        }
        let is_array = |shape: &Shape| shape.scale != 0 && shape.element().is_some();
        if (few.step != many.step || is_array(few) != is_array(many))
            && (few.element().is_none() || few.element() != many.element())
        {
            return false;
        }
        let is_bytes = |shape: &Shape| shape.element() == Some(Width::W8) && shape.accesses[0].offset <= 0;
        if is_bytes(few)
            && many.informative().next().is_some_and(|first| (first.offset, first.width) != (0, Width::W8))
            && !is_bytes(many)
        {
            return false;
        }
        let (mut shared, mut clashes) = (Vec::new(), 0);
        for access in few.informative() {
            let near = &many.accesses
                [many.accesses.partition_point(|other| other.offset <= access.offset.saturating_sub(8))..];
            let near = near.iter().take_while(|other| other.offset < access.end());
            let mut near = near.filter(|other| other.end() > access.offset && other.width != Width::W128).peekable();
            let overlaps = near.peek().is_some() && access.width != Width::W128;
            match near.find(|other| (other.offset, other.width) == (access.offset, access.width)) {
                Some(same) => shared.push((same.var, access.var)),
                None => clashes += usize::from(overlaps),
            }
        }
        let matches = shared.iter().filter(|&&(a, b)| self.agree(a, b)).count();
        (clashes + shared.len() - matches) * 6 <= matches
    }
}
