//! The arguments of a call: that each is the machine's, and that none is left out.
//!
//! A callee with a closed signature says which there are. For any other that rests on the third assumption, and the checker
//! only looks for signs against it.

use minidec::ir::{Call, Class, UnaryOp, Width};
use minidec::recover::{Contract, Home, Signature};
use minidec::x86::{Place, Reg};

use super::boundary::{home_of, stack_end};
use super::checker::{Assumption, Checker};
use super::gap::Outcome;
use super::step::Run;
use super::terms::{Junk, Leaf, Node, Operator, Term};

impl Checker<'_> {
    /// Stack arguments count from the offset `start`. Gives the offset at which they end.
    pub fn pass_arguments(
        &mut self,
        run: &mut Run,
        call: &Call,
        args: &[Term],
        contract: &Contract,
        start: i64,
    ) -> Outcome<i64> {
        let classes = call.args.iter().map(|&(_, class)| class);
        let widths = args.iter().map(|&arg| self.terms.width(arg));
        let closed = contract.signature.as_deref().filter(|_| !contract.is_open);
        let layout: Vec<_> = match closed {
            Some(Signature { params, .. }) => {
                if !params.iter().map(|&(place, width)| (place.class(width), width)).eq(classes.zip(widths)) {
                    return Err(self.gap("the arguments are not those of the callee's signature"));
                }
                params.to_vec()
            }
            None => self.convention.argument_places(classes).zip(widths).collect(),
        };
        for (&(place, width), &arg) in layout.iter().zip(args) {
            if let (Place::Register(reg), Some(callee)) = (place, closed)
                && let Some(signed) = callee.extension(reg)
            {
                let whole = run.state.read(&mut self.terms, Home::Register(reg), Width::W32);
                let is_extended = self.is_extension(whole, width, signed);
                self.require(is_extended, || "a narrow argument is not shown to be extended".into());
            }
            let value = match home_of(place, start) {
                Home::Slot(offset) => {
                    let address = self.terms.offset_from(Leaf::Frame, offset);
                    self.machine_load(run, address, width)?
                }
                home => run.state.read(&mut self.terms, home, width),
            };
            let is_blank = self.terms.junk_bits(arg, Junk::Unset) == width.mask();
            let worst = match (place, closed) {
                (Place::Register(reg), _) if self.ignores(contract, reg) => continue,
                (Place::Register(reg), Some(callee)) if !callee.passes_on(reg) => Junk::Unset,
                // It only fills a gap before a later argument.
                (Place::Register(_), None) if is_blank => Junk::Unknown,
                _ => Junk::Scratch,
            };
            self.require_observed(value, arg, worst, "an argument");
            self.escape(&run.state, value)?;
        }
        if closed.is_none() {
            self.assume(Assumption::Signatures);
            self.check_named(call, &layout, contract);
        }
        Ok(start + stack_end(&layout).max(self.convention.home_space().into()))
    }

    /// Whether a callee's own proof shows that it does not depend on a register.
    fn ignores(&self, contract: &Contract, reg: Reg) -> bool {
        let signature = contract.signature.as_deref().filter(|_| contract.is_defined || !contract.is_open);
        signature.is_some_and(|callee| callee.ignores(reg)) && self.convention.passes_in(reg)
    }

    fn is_extension(&mut self, whole: Term, from: Width, signed: bool) -> bool {
        let mut extends = |op, from| {
            let low = self.terms.resize(whole, from);
            self.terms.unary(op, low, Width::W32) == whole
        };
        if !signed {
            return extends(UnaryOp::Zext, from);
        }
        extends(UnaryOp::Sext, from)
            || from > Width::W8 && extends(UnaryOp::Zext, Width::W8)
            || matches!(&self.terms[whole], Node::Apply(Operator::Unary(UnaryOp::Sext), low) if self.terms.width(low[0]) <= from)
    }

    /// A variadic callee has to get its named arguments, and an unknown one whole registers.
    fn check_named(&mut self, call: &Call, layout: &[(Place, Width)], contract: &Contract) {
        let is_complete = match contract.signature.as_deref() {
            Some(Signature { params, named, takes_vector_count, .. }) => {
                // A function in the file takes every register whole, to save it.
                let is_passed = |&(place, width): &(Place, Width)| {
                    layout.iter().any(|&(own, own_width)| own == place && (own_width >= width || contract.is_defined))
                };
                let is_counted = call.named_args.is_some() || contract.is_defined && !takes_vector_count;
                named.is_none_or(|named| is_counted && params.iter().take(named.into()).all(is_passed))
            }
            None => layout.iter().all(|&(place, width)| place.class(width) != Class::Int || width == Width::W64),
        };
        self.require(is_complete, || "the call lacks a part of its arguments".into());
    }

    /// The next place of each class must not have been prepared. No other call can show that a computed target takes
    /// fewer arguments, so that is not to be left without any value either.
    pub fn check_left_out(&mut self, run: &Run, call: &Call, is_computed: bool, start: i64) {
        // A phi or a result may be unset, and a test of the canary leaves a zero.
        let is_doubtful = |leaf| match leaf {
            Leaf::Var(var, _) => self.function.params.iter().all(|param| param.var != var),
            _ => matches!(leaf, Leaf::Junk(_) | Leaf::Entry(..) | Leaf::Undefined),
        };
        let is_value = |held| self.terms.bits_from(held, is_doubtful) == 0 && self.terms.as_const(held) != Some(0);
        let is_lost = |class| {
            let classes = call.args.iter().map(|&(_, class)| class).chain([class]);
            self.convention.argument_places(classes).last().is_some_and(|next| match next {
                _ if run.prepared.contains(&home_of(next, start)) => true,
                Place::Register(reg) => {
                    is_computed && class == Class::Int && is_value(run.state.registers[reg.index()])
                }
                Place::Stack(_) => false,
            })
        };
        self.require(![Class::Int, Class::Float].into_iter().any(is_lost), || "the call may lack an argument".into());
    }
}
