//! What a call to the library does with pointers into the frame.

use super::domain::{Effects, FAR, Pointer, Value, Values, size_of};
use crate::analysis::Facts;
use crate::ir::{Call, Class, Symbol, SymbolKind, Width};
use crate::prototypes::{Buffer, Outcome, Prototype, Size};
use crate::recover::image::Image;
use crate::types::Type;

/// No object is longer than the address space.
const MAX_LENGTH: i64 = 1 << 48;

/// One call, with its arguments in integer places.
struct Site<'a> {
    prototype: Prototype,
    args: Vec<(Value, Option<&'a Symbol>)>,
}

impl Site<'_> {
    fn text(&self, at: usize) -> Option<&[u8]> {
        let SymbolKind::String(text) = &self.args.get(at)?.1?.kind else { return None };
        text.split(|&byte| byte == 0).next()
    }

    /// The most bytes before the terminator of a string.
    fn length(&self, at: usize, effects: &Effects) -> i64 {
        let pointer = self.args.get(at).and_then(|arg| arg.0.pointer).filter(|pointer| pointer.is_sure);
        let in_frame = pointer.map(|at| effects.terminator(at) - at.first);
        in_frame.or(self.text(at).map(|text| text.len() as i64)).map_or(MAX_LENGTH, |length| length.min(MAX_LENGTH))
    }

    fn size(&self, size: Size, own: usize, effects: &Effects) -> Option<i64> {
        let (types, most) = (&self.prototype.types, |at: usize| self.args.get(at).map(|arg| arg.0.facts.umax));
        Some(match size {
            Size::Bytes(count) => count.into(),
            Size::Object => {
                let &Type::Pointer(target) = types.kind(self.prototype.parameter_types().nth(own)?) else {
                    return None;
                };
                types.layout(target)?.size as i64
            }
            Size::Argument(at) => size_of(most(at)?, 1),
            Size::Product(count, each) => size_of(most(count)?, most(each)?),
            Size::String(at) => self.length(at, effects) + 1,
            Size::Unlimited => FAR,
        })
    }

    /// Notes what is done through an argument, and gives where that ends.
    fn access(&self, own: usize, at: Pointer, buffer: Buffer, effects: &mut Effects) -> Option<i64> {
        let is_zero = |at: usize| self.args.get(at).is_some_and(|arg| arg.0.facts.umax == 0);
        let (size, nonzero) = match buffer {
            Buffer::Other => return None,
            Buffer::Parsed if !is_zero(own + 1) => return None,
            Buffer::String | Buffer::Parsed => (effects.terminator(at) + 1 - at.last, 0),
            Buffer::Reads(size) => (self.size(size, own, effects)?, 0),
            Buffer::Fills(size) if is_zero(own + 1) => (self.size(size, own, effects)?, 0),
            Buffer::Writes(size) | Buffer::Fills(size) => self.size(size, own, effects).map(|size| (size, size))?,
            Buffer::WritesString(size) => self.size(size, own, effects).map(|size| (size, size - 1))?,
        };
        effects.write(at, size, nonzero);
        Some((at.last + size).min(FAR))
    }

    /// What is done with each argument, by the function's own list and then by its format.
    fn buffers(&self, named: &[Buffer]) -> Option<Vec<Buffer>> {
        let (mut all, count) = (named.to_vec(), self.prototype.function.parameters.len());
        all.resize(count, Buffer::Other);
        if self.args.iter().skip(count).any(|arg| arg.0.pointer.is_some()) {
            let text = String::from_utf8_lossy(self.text(count - 1)?);
            all.extend(self.prototype.attributes.format?.buffers(&text)?);
        }
        Some(all)
    }
}

/// Notes what a call to an import does, given the value and the symbol of each argument, and gives its result.
pub(super) fn apply(
    image: &Image,
    import: u64,
    (call, values, symbols): (&Call, &[Value], &[Option<&Symbol>]),
    result: Option<Width>,
    effects: &mut Effects,
) -> Option<Values> {
    let matched = image.binary.library_match(image.binary.symbol_at(import)?)?;
    let known = matched.function.buffers(matched.is_certain).filter(|_| image.declaration(import).is_some())?;
    let (prototype, mut args) = (matched.function.prototype(), Vec::new());
    for ((&(_, class), &value), &symbol) in call.args.iter().zip(values).zip(symbols) {
        match class {
            Class::Int => args.push((value, symbol)),
            _ => value.pointer.is_none().then_some(())?,
        }
    }
    let site = Site { prototype, args };
    let (buffers, mut known_result) = (site.buffers(known.params)?, result.map(Value::any));
    for (own, &(value, _)) in site.args.iter().enumerate() {
        let Some(at) = value.pointer else { continue };
        let end = site.access(own, at, *buffers.get(own)?, effects)?;
        if let Some(result) = known_result.as_mut().filter(|_| known.result == Outcome::Into(own)) {
            result.pointer = Some(Pointer { first: at.first, last: end, is_sure: false });
        }
    }
    let range = match known.result {
        Outcome::Length => Some(0..=site.length(0, effects).into()),
        Outcome::AtMost(at) => Some(0..=size_of(site.args.get(at)?.0.facts.umax, 1).into()),
        Outcome::OrFailure(at) => Some(-1..=size_of(site.args.get(at)?.0.facts.umax, 1).into()),
        Outcome::Apart | Outcome::Into(_) => None,
    };
    if let Some((value, range)) = known_result.as_mut().zip(range).filter(|_| result == Some(Width::W64)) {
        value.facts = Facts::between(range, Width::W64);
    }
    Some(known_result.into_iter().collect())
}
