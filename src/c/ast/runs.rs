//! Runs of parameters or arguments that only fill registers, for each of which one macro stands.

use crate::c::types::Type;
use crate::ir::Width::{W64, W128};

/// What a run consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunKind {
    /// The declarations of parameters that are passed on.
    Parameters,
    /// Such parameters, as arguments in the positions in which they came.
    Arguments,
    /// Arguments that the code never set.
    Undefined,
}

/// The type in which an item of a run travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    Word,
    /// A word that the callee takes as a pointer.
    Pointer,
    Double,
    Vector,
}

impl Carrier {
    /// The carrier for a type, if it fills a register.
    pub fn of(ty: Type) -> Option<Carrier> {
        match ty {
            Type::WORD => Some(Carrier::Word),
            _ if ty.is_pointer() => Some(Carrier::Pointer),
            _ if ty == Type::float(W64) => Some(Carrier::Double),
            _ => (ty == Type::float(W128)).then_some(Carrier::Vector),
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Carrier::Double | Carrier::Vector)
    }
}

/// One parameter or argument of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunItem {
    pub carrier: Carrier,
    /// Its position among those of its class, from 1. An undefined argument has none, and has 0 here.
    pub number: u8,
}

impl RunItem {
    /// The parameter of this type at an index of its class, if one digit can name that.
    pub fn passed_on(ty: Type, index: usize) -> Option<RunItem> {
        let carrier = Carrier::of(ty).filter(|&carrier| carrier != Carrier::Pointer && index < 35)?;
        Some(RunItem { carrier, number: index as u8 + 1 })
    }

    /// The name of the parameter, which the macros of all functions agree on.
    pub fn name(self) -> String {
        format!("passed_{}{}", if self.carrier.is_float() { 'f' } else { 'i' }, self.number)
    }
}

/// Neighbours in a list of parameters or arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub kind: RunKind,
    pub items: Vec<RunItem>,
}
