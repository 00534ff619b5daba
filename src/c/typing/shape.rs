//! The shape of what a pointer points to: the accesses that are made through it, from which its layout is inferred.

use smallvec::SmallVec;

use super::terms::TypeVar;
use crate::ir::Width;

/// So many different amounts are kept of those by which a pointer moves.
const MAX_MOVES: usize = 12;

/// Accesses of one width at one offset. A width of one bit stands for taking the address.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub offset: i64,
    pub width: Width,
    pub var: TypeVar,
    pub count: u32,
    pub is_indexed: bool,
    /// How many elements a second index skips at a time, or zero.
    pub row: u32,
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
    /// Amounts of both kinds, each with how often it occurs.
    pub moves: SmallVec<[(u32, u32); 2]>,
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Shape {
    /// The accesses that say something about the layout. Vector accesses span fields, unless there are no others.
    pub fn informative(&self) -> impl Iterator<Item = &Access> + Clone {
        let has_scalars = self.accesses.iter().any(|access| (Width::W8..Width::W128).contains(&access.width));
        self.accesses
            .iter()
            .filter(move |access| access.width != Width::W1 && (access.width != Width::W128 || !has_scalars))
    }

    /// The width of the elements, if all accesses are to those of one array.
    pub fn element(&self) -> Option<Width> {
        let width = self.informative().next()?.width;
        self.informative()
            .all(|access| access.width == width && access.offset % i64::from(width.bytes()) == 0)
            .then_some(width)
    }

    /// The type variable of the most frequent access of a width.
    pub fn commonest(&self, width: Width) -> Option<TypeVar> {
        self.accesses.iter().filter(|access| access.width == width).max_by_key(|access| access.count).map(|it| it.var)
    }

    /// The length of the rows of an array of this width, if all accesses with two indices agree on one.
    pub fn row(&self, width: Width) -> Option<u64> {
        let rows = self.accesses.iter().filter(|access| access.width == width).map(|access| access.row.into());
        Some(rows.fold(0, gcd)).filter(|&length| length > 1)
    }

    /// The accesses as if all went to one element of this size.
    pub fn folded(&self, size: u32) -> Shape {
        let mut folded = Shape::default();
        for access in self.informative() {
            folded.insert(Access { offset: access.offset.rem_euclid(size.into()), ..*access });
        }
        folded
    }

    /// Notes that the pointer is advanced or indexed by multiples of an amount.
    pub fn note_move(&mut self, amount: u64, times: u32) {
        let Ok(amount @ 1..) = u32::try_from(amount) else { return };
        match self.moves.iter().position(|known| known.0 == amount) {
            Some(at) => self.moves[at].1 = self.moves[at].1.saturating_add(times),
            None if self.moves.len() < MAX_MOVES => self.moves.push((amount, times)),
            None => {}
        }
    }

    /// Adds accesses, and gives the entry for their field if it had one already.
    fn add(&mut self, access: Access) -> Option<&mut Access> {
        match self.accesses.binary_search_by_key(&(access.offset, access.width), |known| (known.offset, known.width)) {
            Ok(at) => {
                let known = &mut self.accesses[at];
                known.count = known.count.saturating_add(access.count);
                known.is_indexed |= access.is_indexed;
                known.row = gcd(known.row.into(), access.row.into()) as u32;
                Some(known)
            }
            Err(at) => {
                self.accesses.insert(at, access);
                None
            }
        }
    }

    /// Adds accesses, and gives the type variable that stands for them.
    pub fn insert(&mut self, access: Access) -> TypeVar {
        self.add(access).map_or(access.var, |known| known.var)
    }

    /// Adds the accesses of another shape. If the field has two type variables then, the more used stands for it: gives
    /// that one, and the other.
    pub fn merge(&mut self, access: Access) -> Option<(TypeVar, TypeVar)> {
        let known = self.add(access).filter(|known| known.var != access.var)?;
        let is_commoner = access.count > known.count / 2;
        let other = if is_commoner { std::mem::replace(&mut known.var, access.var) } else { access.var };
        Some((known.var, other))
    }
}
