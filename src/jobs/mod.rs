//! Jobs: the kernels, run over whole inputs on several threads.

pub(crate) mod inspect;
pub(crate) mod unpack;
