//! The classes of cells, and the shapes of the memory that they point to.

use super::sums::SumUse;
use crate::ir::{Width, index_type};

index_type! {
    /// Something that has a type: a local, a field, a result, or the value of an expression.
    Cell
}

impl Cell {
    /// The same cell after its table was appended to one of this length.
    pub fn moved(self, by: usize) -> Cell {
        Cell::new(self.index() + by)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Unknown,
    Integer,
    Float,
    Pointer,
}

/// What an expression says about the type of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Cell(Cell),
    Known(Nature),
}

impl Source {
    pub fn moved(self, by: usize) -> Source {
        if let Source::Cell(cell) = self { Source::Cell(cell.moved(by)) } else { self }
    }
}

/// Accesses of one width at one offset. A width of one bit stands for taking the address.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub offset: i64,
    pub width: Width,
    pub cell: Cell,
    pub count: u32,
    pub is_indexed: bool,
}

impl Access {
    pub fn end(&self) -> i64 {
        self.offset.saturating_add(self.width.bytes().max(1).into())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// By offset and width.
    pub accesses: Vec<Access>,
    /// What divides every amount by which the pointer is advanced.
    pub step: u64,
    /// What divides every amount by which it is indexed.
    pub scale: u64,
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Shape {
    /// The accesses that say something about the layout. Vector accesses span fields, unless there are no others.
    pub fn telling(&self) -> impl Iterator<Item = &Access> + Clone {
        let has_scalars = self.accesses.iter().any(|access| (Width::W8..Width::W128).contains(&access.width));
        self.accesses
            .iter()
            .filter(move |access| access.width != Width::W1 && (access.width != Width::W128 || !has_scalars))
    }

    /// The width of the elements, if all accesses are to those of one array.
    pub fn element(&self) -> Option<Width> {
        let width = self.telling().next()?.width;
        self.telling()
            .all(|access| access.width == width && access.offset % i64::from(width.bytes()) == 0)
            .then_some(width)
    }
}

#[derive(Clone, Debug)]
struct Entry {
    parent: Cell,
    width: Width,
    nature: Nature,
    /// Votes for a signed type: the cell's own, and for a leader those of its class.
    own_sign: i32,
    class_sign: i32,
    shape: Option<Box<Shape>>,
}

#[derive(Clone, Debug, Default)]
pub struct Cells {
    entries: Vec<Entry>,
    /// The sums whose base is not known yet.
    pub(super) open_sums: Vec<SumUse>,
    /// Cells in which unrelated values may meet, each with one of those values.
    pub(super) loose_copies: Vec<(Cell, Cell)>,
}

impl Cells {
    /// An empty table that these can be appended to without moving it.
    pub fn with_room_for<'a>(others: impl Iterator<Item = &'a Cells> + Clone) -> Cells {
        let entries = others.clone().map(|other| other.entries.len()).sum::<usize>();
        let sums = others.map(|other| other.open_sums.len()).sum();
        Cells {
            entries: Vec::with_capacity(entries + entries / 4),
            open_sums: Vec::with_capacity(sums),
            loose_copies: Vec::new(),
        }
    }

    pub fn add(&mut self, width: Width) -> Cell {
        let parent = Cell::new(self.entries.len());
        self.entries.push(Entry { parent, width, nature: Nature::Unknown, own_sign: 0, class_sign: 0, shape: None });
        parent
    }

    /// Takes in the cells of another table, and tells how far they have moved.
    pub fn append(&mut self, mut other: Cells) -> usize {
        let by = self.entries.len();
        for entry in &mut other.entries {
            entry.parent = entry.parent.moved(by);
            entry
                .shape
                .iter_mut()
                .flat_map(|shape| &mut shape.accesses)
                .for_each(|access| access.cell = access.cell.moved(by));
        }
        self.entries.append(&mut other.entries);
        self.open_sums.extend(other.open_sums.into_iter().map(|sum| sum.moved(by)));
        self.loose_copies.extend(other.loose_copies.into_iter().map(|(a, b)| (a.moved(by), b.moved(by))));
        by
    }

    pub fn leader(&mut self, mut cell: Cell) -> Cell {
        while self.entries[cell.index()].parent != cell {
            let above = self.entries[self.entries[cell.index()].parent.index()].parent;
            self.entries[cell.index()].parent = above;
            cell = above;
        }
        cell
    }

    fn class(&mut self, cell: Cell) -> &mut Entry {
        let leader = self.leader(cell);
        &mut self.entries[leader.index()]
    }

    pub fn width(&self, cell: Cell) -> Width {
        self.entries[cell.index()].width
    }

    pub fn nature(&mut self, cell: Cell) -> Nature {
        self.class(cell).nature
    }

    pub fn nature_of(&mut self, source: Source) -> Nature {
        match source {
            Source::Cell(cell) => self.nature(cell),
            Source::Known(nature) => nature,
        }
    }

    /// Gives a class its nature, whatever was thought before.
    pub fn insist(&mut self, cell: Cell, nature: Nature) {
        let class = self.class(cell);
        let fits = match nature {
            Nature::Unknown => false,
            Nature::Integer => true,
            Nature::Float => matches!(class.width, Width::W32 | Width::W64),
            Nature::Pointer => class.width == Width::W64,
        };
        class.nature = if fits { nature } else { class.nature };
    }

    /// Gives a class its nature, unless it has one.
    pub fn suggest(&mut self, cell: Cell, nature: Nature) {
        if self.nature(cell) == Nature::Unknown {
            self.insist(cell, nature);
        }
    }

    /// Adds votes for a signed type, or takes some away.
    pub fn vote(&mut self, cell: Cell, votes: i32) {
        self.entries[cell.index()].own_sign += votes;
        self.class(cell).class_sign += votes;
    }

    pub fn is_signed(&mut self, cell: Cell) -> bool {
        match self.entries[cell.index()].own_sign {
            0 => self.class(cell).class_sign > 0,
            votes => votes > 0,
        }
    }

    pub fn shape(&mut self, cell: Cell) -> &mut Shape {
        self.class(cell).shape.get_or_insert_default()
    }

    pub fn take_shape(&mut self, cell: Cell) -> Shape {
        self.class(cell).shape.take().map_or_else(Shape::default, |shape| *shape)
    }

    pub fn has_accesses(&mut self, cell: Cell) -> bool {
        self.class(cell).shape.as_ref().is_some_and(|shape| !shape.accesses.is_empty())
    }

    /// Records an access through a pointer, and gives the cell of the field.
    pub fn access(&mut self, pointer: Cell, offset: i64, width: Width, scale: u64) -> Cell {
        let cell = Cell::new(self.entries.len());
        let shape = self.shape(pointer);
        shape.scale = gcd(shape.scale, scale);
        let field = insert(shape, Access { offset, width, cell, count: 1, is_indexed: scale != 0 });
        if field == cell { self.add(width) } else { field }
    }

    /// Records accesses that were first seen through another pointer.
    pub fn adopt(&mut self, pointer: Cell, access: Access) {
        let field = insert(self.shape(pointer), access);
        self.join_fields(field, access.cell, true);
    }

    /// Lets each cell in which values meet learn from those whose nature is known. They learn nothing of one another's.
    pub fn settle_loose_copies(&mut self) {
        let mut copies = std::mem::take(&mut self.loose_copies);
        copies.retain(|&(crossing, value)| {
            let is_known = self.nature(value) != Nature::Unknown;
            if is_known {
                self.join(crossing, value, true);
            }
            !is_known
        });
        self.loose_copies = copies;
    }

    /// Lets the two sides of a call learn from each other. Tells whether there is no more to learn.
    ///
    /// A pointer through which the callee reads next to nothing is kept apart, so that unrelated types do not meet in it.
    pub fn pass(&mut self, caller: Source, callee: Cell) -> bool {
        let nature = self.nature_of(caller);
        self.suggest(callee, nature);
        let Source::Cell(caller) = caller else { return true };
        let nature = self.nature(callee);
        self.suggest(caller, nature);
        if nature != Nature::Integer && !self.has_accesses(callee) {
            return false;
        }
        // Anything has a first field.
        let is_vague = nature == Nature::Pointer
            && matches!(self.shape(callee), Shape { accesses, step: 0, scale: 0 } if accesses.iter().all(|access| access.offset == 0));
        if !is_vague || self.has_accesses(caller) && self.shape(caller).element().is_some() {
            self.join(caller, callee, true);
        }
        true
    }

    pub fn join_fields(&mut self, kept: Cell, other: Cell, is_careful: bool) {
        if kept != other {
            self.entries[kept.index()].own_sign += self.entries[other.index()].own_sign;
            self.join(kept, other, is_careful);
        }
    }

    /// Puts two cells in one class, and with them their fields. Natures must agree, and if `is_careful`, shapes too.
    pub fn join(&mut self, a: Cell, b: Cell, is_careful: bool) {
        let (mut pending, mut next) = (Vec::new(), Some((a, b)));
        while let Some((a, b)) = next.take().or_else(|| pending.pop()) {
            let (mut small, mut large) = (self.leader(a), self.leader(b));
            let size =
                |cell: Cell| self.entries[cell.index()].shape.as_ref().map_or(0, |shape| shape.accesses.len() + 1);
            if (size(small), large) > (size(large), small) {
                std::mem::swap(&mut small, &mut large);
            }
            if small == large || !self.agree(small, large) || is_careful && !self.shapes_agree(small, large) {
                continue;
            }
            let gone = &mut self.entries[small.index()];
            gone.parent = large;
            let (nature, sign, shape) = (gone.nature, gone.class_sign, gone.shape.take());
            self.suggest(large, nature);
            self.entries[large.index()].class_sign += sign;
            let Some(shape) = shape else { continue };
            let kept = self.shape(large);
            (kept.step, kept.scale) = (gcd(kept.step, shape.step), gcd(kept.scale, shape.scale));
            for access in shape.accesses {
                let field = insert(self.shape(large), access);
                if field != access.cell {
                    self.entries[field.index()].own_sign += self.entries[access.cell.index()].own_sign;
                    pending.push((field, access.cell));
                }
            }
        }
    }

    fn agree(&mut self, a: Cell, b: Cell) -> bool {
        let natures = [self.nature(a), self.nature(b)];
        self.width(a) == self.width(b) && (natures[0] == natures[1] || natures.contains(&Nature::Unknown))
    }

    /// Whether two leaders may well point to the same kind of thing.
    fn shapes_agree(&mut self, small: Cell, large: Cell) -> bool {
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
            && many.telling().next().is_some_and(|first| (first.offset, first.width) != (0, Width::W8))
            && !is_bytes(many)
        {
            return false;
        }
        let (mut shared, mut clashes) = (Vec::new(), 0);
        for access in few.telling() {
            let near = &many.accesses
                [many.accesses.partition_point(|other| other.offset <= access.offset.saturating_sub(8))..];
            let near = near.iter().take_while(|other| other.offset < access.end());
            let mut near = near.filter(|other| other.end() > access.offset && other.width != Width::W128).peekable();
            let overlaps = near.peek().is_some() && access.width != Width::W128;
            match near.find(|other| (other.offset, other.width) == (access.offset, access.width)) {
                Some(same) => shared.push((same.cell, access.cell)),
                None => clashes += usize::from(overlaps),
            }
        }
        let matches = shared.iter().filter(|&&(a, b)| self.agree(a, b)).count();
        (clashes + shared.len() - matches) * 6 <= matches
    }
}

/// Adds accesses to a shape, and gives the cell that stands for them there.
fn insert(shape: &mut Shape, access: Access) -> Cell {
    match shape.accesses.binary_search_by_key(&(access.offset, access.width), |known| (known.offset, known.width)) {
        Ok(at) => {
            let known = &mut shape.accesses[at];
            known.count = known.count.saturating_add(access.count);
            known.is_indexed |= access.is_indexed;
            known.cell
        }
        Err(at) => {
            shape.accesses.insert(at, access);
            access.cell
        }
    }
}
