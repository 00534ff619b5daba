//! Union-find (disjoint sets) over typed ids, in which the caller chooses each set's representative.

use std::marker::PhantomData;

use ena::unify::{InPlaceUnificationTable, NoError, UnifyKey, UnifyValue};

/// Disjoint sets of the ids from 0 up. `ena` balances the trees by rank, so the representative is not their root but a
/// value kept there.
#[derive(Clone, Debug)]
pub struct UnionFind<Id> {
    table: InPlaceUnificationTable<Key>,
    id: PhantomData<Id>,
}

impl<Id: From<usize> + Into<usize>> UnionFind<Id> {
    /// This many ids, each in a set of its own.
    pub fn new(count: usize) -> Self {
        let mut sets = UnionFind { table: InPlaceUnificationTable::new(), id: PhantomData };
        sets.grow_to(count);
        sets
    }

    /// Adds the next id, in a set of its own.
    pub fn push(&mut self) -> Id {
        let next = self.table.len();
        self.table.new_key(Representative(next as u32));
        next.into()
    }

    /// Adds ids until there are at least this many.
    pub fn grow_to(&mut self, count: usize) {
        let missing = count.saturating_sub(self.table.len());
        self.table.reserve(missing);
        (0..missing).for_each(|_| _ = self.push());
    }

    /// The representative of an id's set.
    #[inline]
    pub fn find(&mut self, id: Id) -> Id {
        (self.table.inlined_probe_value(Key(id.into() as u32)).0 as usize).into()
    }

    /// Joins two sets under the representative of the first.
    pub fn union(&mut self, kept: Id, absorbed: Id) {
        self.table.union(Key(kept.into() as u32), Key(absorbed.into() as u32));
    }
}

impl<Id: From<usize> + Into<usize>> Default for UnionFind<Id> {
    fn default() -> Self {
        UnionFind::new(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Key(u32);

#[derive(Clone, Copy, Debug)]
struct Representative(u32);

impl UnifyKey for Key {
    type Value = Representative;

    fn index(&self) -> u32 {
        self.0
    }

    fn from_index(index: u32) -> Key {
        Key(index)
    }

    fn tag() -> &'static str {
        "Key"
    }
}

impl UnifyValue for Representative {
    type Error = NoError;

    fn unify_values(kept: &Self, _: &Self) -> Result<Self, NoError> {
        Ok(*kept)
    }
}
