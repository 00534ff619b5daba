//! Translates a structured function into the syntax tree of C, once its types and the names around it are settled.
//!
//! There are three layers. A `Builder` combines C values, with the fewest casts that keep their meaning (`builder`,
//! `arithmetic`, `comparisons`, `pointers`). `expressions`, `calls` and `vectors` walk a tree's nodes, and `statements` its control flow.

mod arithmetic;
mod bit_fields;
mod builder;
mod bytes;
mod calls;
mod comparisons;
mod conditions;
mod constants;
mod expressions;
mod function;
mod lists;
mod locals;
mod macros;
mod members;
mod memory;
mod pointers;
mod scopes;
mod small_records;
mod spelling;
mod statements;
mod value;
mod variables;
mod vectors;

pub use function::definition;
