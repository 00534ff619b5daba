//! The text form, which parses back to the function that was printed. `docs/ir.md` describes it.

mod formula;
mod lex;
mod numeral;
mod parse;
mod parse_expr;
mod print;
mod spelling;
mod types;

pub use formula::Formulas;
pub use lex::ParseError;
pub(crate) use lex::{Kind, Tokens};
pub use numeral::{Numeral, Reading};
pub use parse::parse;
pub(crate) use spelling::{Operator, infix_precedence};
