//! The shape of what a pointer points to: the accesses that are made through it, from which its layout is inferred.

use super::terms::TypeVar;
use crate::ir::Width;

/// Accesses of one width at one offset. A width of one bit stands for taking the address.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub offset: i64,
    pub width: Width,
    pub var: TypeVar,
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

    /// Adds accesses, and gives the type variable that stands for them.
    pub fn insert(&mut self, access: Access) -> TypeVar {
        match self.accesses.binary_search_by_key(&(access.offset, access.width), |known| (known.offset, known.width)) {
            Ok(at) => {
                let known = &mut self.accesses[at];
                known.count = known.count.saturating_add(access.count);
                known.is_indexed |= access.is_indexed;
                known.var
            }
            Err(at) => {
                self.accesses.insert(at, access);
                access.var
            }
        }
    }
}
