//! The normal form of bit fields: a value as constant bits and pieces of other values.

use minidec::ir::Width;

use super::terms::{Junk, Leaf, Node, Piece, Term, Terms};

/// A value taken apart, of no particular width. Bits that no piece fills are those of `constant`.
#[derive(Clone, Default)]
pub(super) struct Bits {
    pub constant: u128,
    pub pieces: Vec<Piece>,
}

impl Bits {
    /// The bits that are not constant.
    pub fn filled(&self) -> u128 {
        self.pieces.iter().fold(0, |mask, piece| mask | piece.mask())
    }

    /// Keeps the bits of a mask, and clears the others.
    pub fn masked(&self, mask: u128) -> Bits {
        let mut pieces = Vec::new();
        for piece in &self.pieces {
            let mut rest = piece.mask() & mask;
            while rest != 0 {
                let at = rest.trailing_zeros();
                let run = Piece { at, len: (rest >> at).trailing_ones(), from: piece.from + at - piece.at, ..*piece };
                rest &= !run.mask();
                pieces.push(run);
            }
        }
        Bits { constant: self.constant & mask, pieces }
    }

    pub fn shifted_left(&self, by: u32) -> Bits {
        let mut kept = self.masked(u128::MAX.unbounded_shr(by));
        kept.pieces.iter_mut().for_each(|piece| piece.at += by);
        Bits { constant: kept.constant.unbounded_shl(by), ..kept }
    }

    pub fn shifted_right(&self, by: u32) -> Bits {
        let mut kept = self.masked(u128::MAX.unbounded_shl(by));
        kept.pieces.iter_mut().for_each(|piece| piece.at -= by);
        Bits { constant: kept.constant.unbounded_shr(by), ..kept }
    }

    /// Joins two values, each of which is zero where the other is not.
    pub fn beside(mut self, other: Bits) -> Bits {
        self.pieces.extend(other.pieces);
        Bits { constant: self.constant | other.constant, ..self }
    }

    /// The constant bits that are the same in both, and those of each pair of pieces that `compare` gives on their
    /// sources. Only pieces that are moved equally far are compared.
    pub fn common(&self, other: &Bits, mut compare: impl FnMut(Term, Term) -> u128) -> u128 {
        let mut common = !(self.constant ^ other.constant | self.filled() | other.filled());
        for a in &self.pieces {
            for b in other.pieces.iter().filter(|b| a.mask() & b.mask() != 0 && a.from + b.at == b.from + a.at) {
                common |= a.place(compare(a.source, b.source)) & b.mask();
            }
        }
        common
    }
}

impl Terms {
    pub fn bits(&self, term: Term) -> Bits {
        match &self[term] {
            &Node::Const(constant) => Bits { constant, pieces: Vec::new() },
            Node::Splice(constant, pieces) => Bits { constant: *constant, pieces: pieces.to_vec() },
            _ => {
                Bits { constant: 0, pieces: vec![Piece { at: 0, len: self.width(term).bits(), source: term, from: 0 }] }
            }
        }
    }

    /// Puts the low bits of a value together. Neighbouring pieces of one source become one.
    pub fn splice(&mut self, bits: &Bits, width: Width) -> Term {
        let Bits { constant, mut pieces } = bits.masked(width.mask());
        pieces.sort_unstable_by_key(|piece| piece.at);
        for piece in &mut pieces {
            if matches!(self.as_leaf(piece.source), Some(Leaf::Junk(_) | Leaf::Undefined)) {
                piece.from = piece.at;
            }
        }
        pieces.dedup_by(|next, run| {
            let goes_on = (next.source, next.at, next.from) == (run.source, run.at + run.len, run.from + run.len);
            run.len += if goes_on { next.len } else { 0 };
            goes_on
        });
        match pieces[..] {
            [] => self.constant(constant, width),
            [only] if only.len == width.bits() && self.width(only.source) == width => only.source,
            _ => self.intern(Node::Splice(constant, pieces.into()), width),
        }
    }

    /// Truncates or zero-extends.
    pub fn resize(&mut self, term: Term, width: Width) -> Term {
        if self.width(term) == width { term } else { self.splice(&self.bits(term), width) }
    }

    /// The bits from `low` up.
    pub fn extract(&mut self, term: Term, low: u32, width: Width) -> Term {
        if low == 0 { self.resize(term, width) } else { self.splice(&self.bits(term).shifted_right(low), width) }
    }

    /// A term with the bits of a mask taken from another.
    pub fn overlay(&mut self, old: Term, mask: u128, new: Term) -> Term {
        match mask & self.width(old).mask() {
            0 => old,
            mask => self.splice(&self.bits(old).masked(!mask).beside(self.bits(new).masked(mask)), self.width(old)),
        }
    }

    /// A term with a narrower one in the place of its bits from `low` up.
    pub fn insert(&mut self, old: Term, low: u32, new: Term) -> Term {
        let kept = self.bits(old).masked(!(self.width(new).mask() << low));
        self.splice(&kept.beside(self.bits(new).shifted_left(low)), self.width(old))
    }

    pub fn junk(&mut self, kind: Junk, width: Width) -> Term {
        let widest = self.leaf(Leaf::Junk(kind), Width::W128);
        self.resize(widest, width)
    }

    pub fn undefined(&mut self, width: Width) -> Term {
        let widest = self.leaf(Leaf::Undefined, Width::W128);
        self.resize(widest, width)
    }

    /// The bits that come straight from a leaf that passes a test.
    pub fn bits_from(&self, term: Term, test: impl Fn(Leaf) -> bool) -> u128 {
        match &self[term] {
            &Node::Leaf(leaf) if test(leaf) => self.width(term).mask(),
            Node::Splice(_, pieces) => {
                let passing = pieces.iter().filter(|piece| self.as_leaf(piece.source).is_some_and(&test));
                passing.fold(0, |mask, piece| mask | piece.mask())
            }
            _ => 0,
        }
    }

    /// The bits that are junk of this kind, or of a more harmless one.
    pub fn junk_bits(&self, term: Term, worst: Junk) -> u128 {
        self.bits_from(term, |leaf| match leaf {
            Leaf::Junk(kind) | Leaf::Entry(_, kind) => kind <= worst,
            // It gets into the machine only in the place of what is unset.
            _ => leaf == Leaf::Undefined,
        })
    }

    /// The bits that are `undefined` or zero, which is all that a function may have for junk.
    pub fn blank_bits(&self, term: Term) -> u128 {
        let bits = self.bits(term);
        !(bits.constant | bits.filled()) | self.bits_from(term, |leaf| leaf == Leaf::Undefined)
    }

    /// The bits in which two terms are written alike.
    pub fn same_bits(&self, a: Term, b: Term) -> u128 {
        let all_if = |is_same: bool| if is_same { u128::MAX } else { 0 };
        if a == b { u128::MAX } else { self.bits(a).common(&self.bits(b), |a, b| all_if(a == b)) }
    }
}
