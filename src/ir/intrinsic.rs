//! The calls whose meaning is known.

use super::{Operation, Width};

/// An operation with an effect, whose meaning is known. Passes treat it as they treat any call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    /// `old = (address, value)`: stores `value`.
    AtomicExchange,
    /// `old = (address, value)`: stores `old + value`.
    AtomicAdd,
    /// `old = (address, value)`: stores `value - old`.
    AtomicSubtractFrom,
    /// `old = (address, value)`: stores `old & value`.
    AtomicAnd,
    /// `old = (address, value)`: stores `old | value`.
    AtomicOr,
    /// `old = (address, value)`: stores `old ^ value`.
    AtomicXor,
    /// `old = (address, expected, value)`: stores `value` if `old` is `expected`.
    AtomicCompareExchange,
    /// `()`: orders memory accesses.
    Fence,
    /// `(to, from, count)`: copies `count` elements of this width, one at a time from the lowest address.
    CopyForward(Width),
    /// `(to, value, count)`: stores `count` copies of `value`.
    Fill,
    /// `address = (size)`: takes `size` bytes from the stack, until the function returns or [`Intrinsic::StackRestore`]
    /// frees them.
    Allocate,
    /// `mark = ()`: marks the stack, as LLVM's `stacksave` does. The mark is a word that is good for nothing but
    /// [`Intrinsic::StackRestore`]: it is not an address.
    StackSave,
    /// `(mark)`: frees all that this call of the function has allocated since it made the mark. Later marks end too.
    StackRestore,
    /// `address = ()`: where a variadic function's unnamed stack arguments start.
    VariadicArea,
    /// `value = (address)`: a volatile load, at the width of its result. Being a call, it is never removed, merged,
    /// repeated or narrowed, and it keeps its place among all loads, stores and calls.
    VolatileLoad,
    /// `(address, value)`: a volatile store, with the guarantees of [`Intrinsic::VolatileLoad`].
    VolatileStore,
    /// `result = (number, arguments...)`: a Linux system call with up to six arguments, in their order. An argument has
    /// 32 bits if the kernel reads no more. The rest are words.
    SystemCall,
    /// `threw = ()`: whether the call before it ended with an exception, as one bit. That call has to be the last effect
    /// before it in the block.
    ///
    /// The call, this, and a branch on `threw` are LLVM's `invoke`, which [`Builder::invoke`](super::Builder::invoke)
    /// makes. So the edge to a handler is an edge like any other. On it, memory is as the callee left it, the call's
    /// results are undefined, and every other variable is as it was. Without this an exception leaves the function.
    Threw,
    /// `exception = (types...)`: starts a handler, as LLVM's `landingpad` does, and gives the exception object's address.
    /// Each argument is the symbol of a type that it catches, or the constant 0 for any type. An exception that matches
    /// none leaves the function from here.
    Catch,
    /// `exception = (types...)`: like [`Intrinsic::Catch`], but every other exception enters too, to clean up.
    Cleanup,
    /// `selector = ()`: a word that tells which type the last handler was entered for, or 0 for a cleanup.
    Selector,
    /// `vector = (address, mask)`: loads the lanes of this width whose lane of the mask is negative. The others are zero,
    /// and do not fault.
    MaskedLoad(Width),
    /// `(address, mask, vector)`: stores those lanes, and leaves the memory of the others alone.
    MaskedStore(Width),
    /// `vector = (base, mask, indices, scale)`: like [`Intrinsic::MaskedLoad`], but each lane comes from `base` plus its
    /// signed index times `scale`. The second width is that of an index, and the wider of the two limits the lanes.
    Gather(Width, Width),
    /// `value = (value)`: the same value, which has to be there at just this point. Between two of these, arithmetic keeps
    /// its place among the calls that change or read the floating-point environment.
    Pin,
    /// `result = (operands...)`: what the processor does for one instruction.
    Operation(Operation),
}
