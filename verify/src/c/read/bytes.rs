//! The builtin string functions, on a literal or a constant and for a constant size.
//!
//! C does not say in what pieces they reach memory. Here those ascend, and each is the widest that fits.

use lang_c::ast::{BinaryOperator, BinaryOperatorExpression, Expression};
use lang_c::span::Node;
use minidec::ir::BinaryOp;
use minidec::ir::Width::{self, *};

use super::lowering::{Effect, Lowering, Value};
use super::types::{Kind, Type};
use super::{Result, literals, unread};

/// The most bytes of one call.
const MAX_BYTES: u128 = 1 << 24;

fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte))
}

impl Lowering<'_> {
    /// `__builtin_memcmp(...) == 0` or `!= 0`. No other use is read, since only the sign of the result is defined.
    pub fn comparison_of_bytes(&mut self, syntax: &BinaryOperatorExpression) -> Result<Option<Value>> {
        let (Expression::Call(call), BinaryOperator::Equals | BinaryOperator::NotEquals) =
            (&syntax.lhs.node, &syntax.operator.node)
        else {
            return Ok(None);
        };
        let (Expression::Identifier(callee), [pointer, text, size]) =
            (&call.node.callee.node, &call.node.arguments[..])
        else {
            return Ok(None);
        };
        if callee.node.name != "__builtin_memcmp" || self.number(&syntax.rhs)? != 0 {
            return Ok(None);
        }
        let differs = self.on_bytes("memcmp", pointer, text, &[size])?.bits()?;
        let op = if syntax.operator.node == BinaryOperator::Equals { BinaryOp::Eq } else { BinaryOp::Ne };
        let truth = self.with_constant(op, differs, 0);
        Ok(Some(self.flag(truth)))
    }

    pub fn on_bytes(
        &mut self,
        name: &str,
        pointer: &Node<Expression>,
        source: &Node<Expression>,
        size: &[&Node<Expression>],
    ) -> Result<Value> {
        let size = size.first().map(|size| self.number(size)).transpose()?.map(|size| size as usize);
        let bytes = match (name, &source.node, size) {
            ("memset", _, Some(size)) => vec![self.number(source)? as u8; size],
            (_, Expression::StringLiteral(text), _) => {
                let mut bytes = literals::string(&text.node)?.0;
                let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
                match (name, size) {
                    ("strcpy", None) => bytes.truncate(end + 1),
                    ("strncpy", Some(size)) => {
                        bytes.truncate(end);
                        bytes.resize(size, 0);
                    }
                    ("memcpy" | "memcmp", Some(size)) if size <= bytes.len() => bytes.truncate(size),
                    _ => return unread(format_args!("this use of `__builtin_{name}`")),
                }
                bytes
            }
            _ => return unread(format_args!("this use of `__builtin_{name}`")),
        };
        let (pointer, opaque) = (self.value(pointer)?, Type::from(Kind::Void).pointer());
        let address = self.convert(&pointer, &opaque)?.bits()?;
        if name == "memcmp" {
            let Some(width) = Width::from_bits(8 * bytes.len() as u32).filter(|&width| width != W80) else {
                return unread("a comparison that is not one load");
            };
            let load = self.exprs().load(address, width);
            let load = self.named(load);
            self.effects.push(Effect::Load);
            let differs = self.with_constant(BinaryOp::Ne, load, little_endian(&bytes));
            return Ok(self.flag(differs));
        }
        let mut done = 0;
        while let Some(width) =
            [W128, W64, W32, W16, W8].into_iter().find(|it| done + it.bytes() as usize <= bytes.len())
        {
            let piece = &bytes[done..done + width.bytes() as usize];
            let (at, value) =
                (self.with_constant(BinaryOp::Add, address, done as u128), self.constant(little_endian(piece), width));
            self.write(at, value, false);
            done += piece.len();
        }
        Ok(Value::scalar(opaque, address))
    }

    fn number(&mut self, syntax: &Node<Expression>) -> Result<u128> {
        let bits = self.value(syntax)?.bits()?;
        self.as_constant(bits)
            .filter(|&number| number <= MAX_BYTES)
            .map_or_else(|| unread("a size that is not constant"), Ok)
    }
}
