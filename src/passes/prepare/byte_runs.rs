//! Finds the stores of constants that a compiler has made of `strcpy`, `memcpy` or `memset`.
//!
//! They come in any order and may overlap. The pass writes them as one ascending run of the widest stores that fit, which
//! is the form that the printer turns into a call and that the checker of the C gives that call.

use std::collections::BTreeMap;

use crate::ir::{Arena, BinaryOp, ExprId, Function, Stmt, StmtKind, Width};
use crate::passes::context::Context;

/// The fewest equal bytes that are taken for a `memset`, and the fewest characters of a text.
const MIN_FILL: usize = 32;
const MIN_TEXT: usize = 4;

/// What a run of bytes reads as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// Characters of this width, of which so many bytes come before the zeros that fill the rest.
    Text { unit: Width, length: usize },
    /// One byte throughout.
    Fill,
}

#[derive(Clone, Debug)]
pub(crate) struct ByteRun {
    pub bytes: Vec<u8>,
    pub content: Content,
}

/// A store at a constant distance from a base, whose operands cannot fault.
#[derive(Clone, Copy)]
struct Piece {
    line: usize,
    base: ExprId,
    offset: i128,
    value: ExprId,
}

fn is_printable(byte: u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r')
}

/// Whether bytes are more likely a text than a number. A mask repeats itself.
pub(crate) fn is_text(characters: &[u8]) -> bool {
    let kinds = characters.iter().fold(0u128, |seen, &byte| seen | 1 << (byte & 0x7f)).count_ones();
    characters.len() >= MIN_TEXT && kinds >= 3 && characters.iter().copied().all(is_printable)
}

/// The length of the characters at the start of some bytes, and that with the zeros after them.
fn text_extent(bytes: &[u8], unit: usize) -> (usize, usize) {
    let is_character = |code: &&[u8]| is_printable(code[0]) && code[1..].iter().all(|&byte| byte == 0);
    let length = unit * bytes.chunks_exact(unit).take_while(is_character).count();
    (length, length + bytes[length..].iter().take_while(|&&byte| byte == 0).count())
}

/// The widths of the stores that a run of this length is made of.
fn chunks(length: usize) -> impl Iterator<Item = Width> {
    let narrow = [Width::W64, Width::W32, Width::W16, Width::W8].into_iter();
    std::iter::repeat_n(Width::W128, length / 16)
        .chain(narrow.filter(move |width| length & width.bytes() as usize != 0))
}

impl Piece {
    fn of(exprs: &Arena, line: usize, stmt: &Stmt) -> Option<Piece> {
        let StmtKind::Store { address, value } = stmt.kind else { return None };
        let (base, offset) = exprs.split_offset(address);
        let is_plain = |id| !exprs.may_fault(id) && !exprs.has_undefined(id);
        (is_plain(address) && is_plain(value) && exprs.size(base) <= crate::passes::READABLE_SIZE).then_some(Piece {
            line,
            base,
            offset,
            value,
        })
    }

    fn end(&self, exprs: &Arena) -> i128 {
        self.offset + i128::from(exprs.width(self.value).bytes())
    }

    fn bytes(&self, exprs: &Arena) -> Option<impl Iterator<Item = u8> + use<>> {
        let width = Some(exprs.width(self.value)).filter(|&width| width != Width::W80)?;
        Some(exprs.as_const(self.value)?.to_le_bytes().into_iter().take(width.bytes() as usize))
    }
}

impl ByteRun {
    /// The longest run that starts some bytes and ends at one of the `ends`, which ascend.
    fn starting(bytes: &[u8], ends: impl Iterator<Item = usize> + Clone) -> Option<ByteRun> {
        let within = |limit: usize| ends.clone().take_while(|&end| end <= limit).last();
        let text = [Width::W8, Width::W16].into_iter().find_map(|unit| {
            let size = unit.bytes() as usize;
            let (length, padded) = text_extent(bytes, size);
            // C has no call that pads a wide text, so its zeros are written out.
            let end = within(if size == 1 { padded } else { padded.min(length + 16) })?;
            let length = (end % size == 0 && end > MIN_TEXT * size).then_some(length.min(end))?;
            let characters: Vec<_> = bytes[..length].iter().copied().step_by(size).collect();
            is_text(&characters).then_some((end, Content::Text { unit, length }))
        });
        let fill = || {
            let end = within(bytes.iter().take_while(|&&byte| byte == bytes[0]).count())?;
            (end >= MIN_FILL).then_some((end, Content::Fill))
        };
        text.or_else(fill).map(|(end, content)| ByteRun { bytes: bytes[..end].to_vec(), content })
    }

    /// Whether to stop reading stores after so many. To ask only at powers of two keeps the cost linear.
    fn is_over(bytes: &[u8], ends: impl Iterator<Item = usize> + Clone, stores: usize) -> bool {
        stores.is_power_of_two()
            && bytes.len() > 2 * MIN_FILL
            && ByteRun::starting(bytes, ends).is_none_or(|run| 2 * run.bytes.len() < bytes.len())
    }

    /// The run that the first of some statements are, as the pass leaves one, and the number of those.
    pub fn at(exprs: &Arena, stmts: &[Stmt]) -> Option<(ByteRun, usize)> {
        let first = Piece::of(exprs, 0, stmts.first()?).filter(|first| exprs.as_const(first.value).is_some())?;
        let (mut bytes, mut ends, mut last) = (Vec::new(), Vec::new(), None);
        for piece in stmts.iter().map_while(|stmt| Piece::of(exprs, 0, stmt)) {
            let width = exprs.width(piece.value);
            let follows = (piece.base, piece.offset) == (first.base, first.offset + bytes.len() as i128)
                && last.replace(width).is_none_or(|last| width < last || last == Width::W128);
            let Some(own) = piece.bytes(exprs).filter(|_| follows) else { break };
            bytes.extend(own);
            ends.push(bytes.len());
            if ByteRun::is_over(&bytes, ends.iter().copied(), ends.len()) {
                break;
            }
        }
        let run = ByteRun::starting(&bytes, ends.iter().copied())?;
        let count = chunks(run.bytes.len()).count();
        Some((run, count))
    }
}

pub(in crate::passes) fn run(function: &mut Function, _: &mut Context) -> usize {
    let (exprs, mut changes) = (&mut function.exprs, 0);
    for block in &mut function.blocks {
        let is_constant =
            |stmt: &&Stmt| matches!(stmt.kind, StmtKind::Store { value, .. } if exprs.as_const(value).is_some());
        if block.stmts.iter().filter(is_constant).nth(1).is_none() {
            continue;
        }
        // Stores from one base can pass each other, and assignments that read no memory.
        let (mut window, mut replaced) = (Vec::<Piece>::new(), BTreeMap::new());
        for (line, stmt) in block.stmts.iter().enumerate() {
            let piece = Piece::of(exprs, line, stmt);
            let passes = stmt.as_assign().is_some_and(|(_, value)| !exprs.may_fault(value));
            if !passes && piece.zip(window.first()).is_none_or(|(piece, first)| piece.base != first.base) {
                merge(exprs, &block.stmts, &mut window, &mut replaced);
            }
            window.extend(piece);
        }
        merge(exprs, &block.stmts, &mut window, &mut replaced);
        changes += usize::from(!replaced.is_empty());
        let old = std::mem::take(&mut block.stmts).into_iter().enumerate();
        block.stmts = old.flat_map(|(line, stmt)| replaced.remove(&line).unwrap_or_else(|| vec![stmt])).collect();
    }
    changes
}

/// Empties a window, and notes what takes the place of each store that is part of a run.
fn merge(exprs: &mut Arena, stmts: &[Stmt], window: &mut Vec<Piece>, replaced: &mut BTreeMap<usize, Vec<Stmt>>) {
    window.sort_unstable_by_key(|piece| (piece.offset, piece.line));
    let mut rest = &window[..];
    // The end of all the stores before `rest`, which a run may not overlap.
    let mut covered = i128::MIN;
    while let [first, ..] = *rest {
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for (at, piece) in rest.iter().enumerate().take_while(|_| covered <= first.offset) {
            let start = usize::try_from(piece.offset - first.offset).unwrap_or(usize::MAX);
            let (Some(own), Some(known)) = (piece.bytes(exprs), bytes.get(start..)) else { break };
            let (own, shared): (Vec<_>, _) = (own.collect(), known.len());
            // A store that adds nothing was not made for the bytes' sake.
            if own.len() <= shared || !own.starts_with(known) {
                break;
            }
            bytes.extend(&own[shared..]);
            ends.extend(
                rest.get(at + 1).is_none_or(|next| next.offset >= piece.end(exprs)).then_some((bytes.len(), at + 1)),
            );
            if ByteRun::is_over(&bytes, ends.iter().map(|end| end.0), at) {
                break;
            }
        }
        let run = ByteRun::starting(&bytes, ends.iter().map(|end| end.0));
        let count =
            run.as_ref().and_then(|run| ends.iter().find(|end| end.0 == run.bytes.len())).map_or(1, |end| end.1);
        let pieces;
        (pieces, rest) = rest.split_at(count);
        covered = pieces.iter().fold(covered, |end, piece| end.max(piece.end(exprs)));
        let (Some(run), Some(last)) = (run, pieces.iter().map(|piece| piece.line).max()) else { continue };
        let (mut bytes, mut offset) = (&run.bytes[..], first.offset);
        let store = |width: Width| {
            let own = bytes.split_off(..width.bytes() as usize).unwrap_or_default();
            let value = exprs.constant(own.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte)), width);
            let address =
                if offset == 0 { first.base } else { exprs.binary_const(BinaryOp::Add, first.base, offset as u128) };
            offset += own.len() as i128;
            Stmt { kind: StmtKind::Store { address, value }, origin: stmts[last].origin }
        };
        let stores: Vec<_> = chunks(run.bytes.len()).map(store).collect();
        let present = stmts[..=last].iter().rev().take(stores.len()).map(|stmt| &stmt.kind);
        if !present.eq(stores.iter().rev().map(|stmt| &stmt.kind)) {
            replaced.extend(pieces.iter().map(|piece| (piece.line, Vec::new())));
            replaced.insert(last, stores);
        }
    }
    window.clear();
}
