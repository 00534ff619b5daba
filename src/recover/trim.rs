//! Gives back the spare capacity of what is kept for every function of a file.

/// Moves a list to an allocation of its own size. `shrink_to_fit` lets an allocator keep the spare half.
pub(super) fn trim<T>(list: &mut Vec<T>) {
    if list.capacity() > list.len() + list.len() / 8 {
        let mut exact = Vec::with_capacity(list.len());
        exact.append(list);
        *list = exact;
    }
}
