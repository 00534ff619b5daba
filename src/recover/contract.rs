//! What every call to one address may count on, whichever function makes it.

use std::sync::Arc;

use super::image::Image;
use super::signatures::{Signature, Summaries};

/// What a function promises its callers. A checker holds each call to it, and the function's own code too.
#[derive(Clone, Debug)]
pub struct Contract {
    /// Its signature, unless neither its code nor a declaration is at hand.
    pub signature: Option<Arc<Signature>>,
    /// Whether its code is in the file, and can be followed.
    pub is_defined: bool,
    /// Whether it may take arguments that the signature does not list.
    pub is_open: bool,
    /// Whether a call to it can return.
    pub returns: bool,
    /// Whether it is `setjmp` or its like.
    pub returns_twice: bool,
}

pub(crate) fn contract(image: &Image, summaries: &Summaries, address: u64) -> Contract {
    let defined = summaries.signature(image, address);
    let declared = || {
        let signature = Signature::declared(image.convention, image.declaration(address)?);
        Some(Arc::new(Signature { params: image.convention.passable(signature.params), ..signature }))
    };
    let (is_defined, signature) = (defined.is_some(), defined.or_else(declared));
    Contract {
        is_open: signature.as_ref().is_none_or(|it| it.named.is_some() || !(is_defined || it.follows_prototype)),
        signature,
        is_defined,
        returns: image.returns(address),
        returns_twice: image.returns_twice(address),
    }
}
