//! The JIT policy. It is an `int` in C, where an enum can hold any number too.

use std::ffi::c_int;

use kernpack::Jit;

use crate::boundary::Result;
use crate::status::Failure;

/// A load follows CUDA_FORCE_PTX_JIT and CUDA_DISABLE_PTX_JIT. For a named GPU, this allows JIT.
pub const JIT_DEFAULT: c_int = 0;
/// The driver compiles PTX where no cubin fits.
pub const JIT_ALLOW: c_int = 1;
/// Cubins are ignored. This tests the PTX that future GPUs will get.
pub const JIT_FORCE: c_int = 2;
/// PTX is ignored, so that a load never waits for the compiler.
pub const JIT_DISABLE: c_int = 3;

/// The policy that a constant stands for, or `None` for the default.
pub(crate) fn policy(constant: c_int) -> Result<Option<Jit>> {
    match constant {
        JIT_DEFAULT => Ok(None),
        JIT_ALLOW => Ok(Some(Jit::Allow)),
        JIT_FORCE => Ok(Some(Jit::Force)),
        JIT_DISABLE => Ok(Some(Jit::Disable)),
        _ => Err(Failure::invalid(format!("{constant} is not a JIT policy"))),
    }
}
