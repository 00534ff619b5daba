//! The first values of variables, spelled in their types.

use std::fmt::Write;

use super::pieces::Piece;
use crate::binary::{Relocation, RelocationKind};
use crate::c::names::string_literal;
use crate::c::print::float_literal;
use crate::c::types::{Type, Types};
use crate::ir::{Numeral, Reading, Width};

const LINE: usize = 100;

/// The initializer of one piece.
pub struct Initializer<'a> {
    types: &'a Types,
    bytes: &'a [u8],
    start: u64,
    /// The relocated fields, each with the address that it holds, until a member takes it.
    fields: Vec<(&'a Relocation, Option<String>)>,
}

impl<'a> Initializer<'a> {
    pub fn new(types: &'a Types, piece: &Piece<'a>, fields: impl Iterator<Item = (&'a Relocation, String)>) -> Self {
        let fields = fields.map(|(field, address)| (field, Some(address))).collect();
        Initializer { types, bytes: piece.bytes(), start: piece.range.start, fields }
    }

    /// The fields that no constant expression can fill.
    pub fn leftovers(self) -> impl Iterator<Item = (&'a Relocation, String)> {
        self.fields.into_iter().filter_map(|(field, address)| Some((field, address?)))
    }

    /// The value of the variable, or of an array of so many. `None` is all zeros.
    pub fn variable(&mut self, ty: Type, length: Option<u64>) -> Option<String> {
        if let Some(length) = length {
            return self.array(ty, 0, length);
        }
        let Some(layout) = self.types.as_struct(ty) else { return self.scalar(ty, 0) };
        let members = layout.members().filter_map(|member| {
            let mut text = String::from('.');
            let value = match member {
                Ok(field) => {
                    layout.write_field_name(field.offset, &mut text);
                    self.scalar(field.ty, field.offset as u64)
                }
                Err(gap) => {
                    let _ = write!(text, "gap_{:x}", gap.start);
                    self.array(Type::CHAR, gap.start as u64, (gap.end - gap.start) as u64)
                }
            };
            Some(format!("{text} = {}", value?))
        });
        braces(members.collect())
    }

    fn array(&mut self, element: Type, offset: u64, length: u64) -> Option<String> {
        let size = u64::from(element.width().bytes());
        let rest = self.bytes.get(offset as usize..).unwrap_or_default();
        let bytes = &rest[..rest.len().min((length * size) as usize)];
        let bytes = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        let letters = bytes.iter().filter(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()).count();
        if size == 1 && bytes.len() > 2 && letters * 10 >= bytes.len() * 9 {
            return Some(bytes.chunks(LINE).map(string_literal).collect::<Vec<_>>().join("\n    "));
        }
        let last_field =
            self.fields.last().filter(|_| size == 8).map_or(0, |(field, _)| field.address - self.start + 8);
        let count = (bytes.len() as u64).max(last_field).div_ceil(size).min(length);
        braces(
            (0..count).map(|index| self.scalar(element, offset + index * size).unwrap_or_else(|| "0".into())).collect(),
        )
    }

    fn scalar(&mut self, ty: Type, offset: u64) -> Option<String> {
        let width = ty.width();
        if let Ok(index) = self.fields.binary_search_by_key(&(self.start + offset), |(field, _)| field.address)
            && let (Relocation { size: 8, kind: RelocationKind::Absolute, .. }, address) = &mut self.fields[index]
            && width == Width::W64
            && !ty.is_float()
        {
            return address.take().map(|address| format!("({}){address}", self.types.name(ty)));
        }
        let bytes = self.bytes.iter().skip(offset as usize).take(width.bytes() as usize);
        let pattern =
            Some(bytes.rev().fold(0, |value, &byte| value << 8 | u128::from(byte))).filter(|&pattern| pattern != 0)?;
        Some(match width {
            _ if ty.is_pointer() => format!("({}){pattern:#x}", self.types.name(ty)),
            Width::W128 => format!("(unsigned __int128){:#x} << 64 | {:#x}", pattern >> 64, pattern as u64),
            _ if ty.is_float() => float(pattern, width),
            _ => {
                let numeral =
                    Numeral::new(pattern, width, if ty.is_signed() { Reading::Signed } else { Reading::Unsigned });
                // A negated hexadecimal literal may be unsigned, and a large decimal one has no type.
                let is_huge = numeral.magnitude > i64::MAX as u128;
                Numeral { hex: numeral.hex && !numeral.negative || is_huge, ..numeral }.to_string()
            }
        })
    }
}

fn float(pattern: u128, width: Width) -> String {
    let sign = if pattern & width.sign_bit() == 0 { "" } else { "-" };
    let (suffix, quiet) = if width == Width::W32 { ("f", 1 << 22) } else { ("", 1 << 51) };
    let kind = if pattern & quiet == 0 { "nans" } else { "nan" };
    let digits = float_literal(pattern, width)
        .unwrap_or_else(|| format!("__builtin_{kind}{suffix}(\"{:#x}\")", pattern & (quiet - 1)));
    format!("{sign}{digits}")
}

/// A list in braces, on as many lines as it needs.
pub fn braces(items: Vec<String>) -> Option<String> {
    if items.iter().map(|item| item.len() + 2).sum::<usize>() <= LINE / 2 {
        return (!items.is_empty()).then(|| format!("{{{}}}", items.join(", ")));
    }
    let (mut text, mut column) = (String::from('{'), LINE);
    for item in items {
        if column + item.len() > LINE {
            text.push_str("\n   ");
            column = 0;
        }
        column += item.len() + 2;
        text.extend([" ", &item.replace('\n', "\n    "), ","]);
    }
    Some(text + "\n}")
}
