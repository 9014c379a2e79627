//! Why the driver did not start, in words.

use super::sys::CuResult;
use crate::{Error, ErrorKind};

const MPS_IS_DOWN: &str =
    "the Multi-Process Service does not answer; restart it, or unset CUDA_MPS_PIPE_DIRECTORY";
const MPS_IS_FULL: &str = "the Multi-Process Service has no room for another client; end one";

/// Each code that `cuInit` is known to return, with its name in `cuda.h` and its usual cause.
///
/// The names are listed here because a driver that cannot start may not answer `cuGetErrorName`.
#[rustfmt::skip]
const FAILURES: &[(CuResult, &str, &str)] = &[
    (1, "INVALID_VALUE", "the driver refuses a setting; check the variables whose names start with CUDA_"),
    (2, "OUT_OF_MEMORY", "the driver cannot reserve memory; raise a limit such as `ulimit -v`, or run without AddressSanitizer"),
    (3, "NOT_INITIALIZED", "a process that is forked after its parent has used CUDA cannot use it; start a new program instead of forking"),
    (4, "DEINITIALIZED", "the driver is shutting down, as it does while the process exits"),
    (36, "CALL_REQUIRES_NEWER_DRIVER", "the kernel module is too old for this driver library; update the driver"),
    (46, "DEVICE_UNAVAILABLE", "the GPU's compute mode reserves it for another process, or prohibits its use; see `nvidia-smi -q -d COMPUTE`"),
    (101, "INVALID_DEVICE", "a GPU is named twice in CUDA_VISIBLE_DEVICES, or one has failed; see `nvidia-smi`"),
    (102, "DEVICE_NOT_LICENSED", "this virtual GPU has no licence; see `nvidia-smi -q`"),
    (304, "OPERATING_SYSTEM", "a system call failed; a sandbox or the permissions of /dev/nvidia* may forbid it"),
    (800, "NOT_PERMITTED", "this process may not use the GPU; check the permissions of /dev/nvidia*"),
    (801, "NOT_SUPPORTED", "the driver does not support this GPU or system; install one that does"),
    (802, "SYSTEM_NOT_READY", "a service that the GPUs need is not running; with NVSwitch, start nvidia-fabricmanager of the driver's version"),
    (803, "SYSTEM_DRIVER_MISMATCH", "the driver library and the kernel module have different versions; reboot after an update, or take a `compat` folder off the library path"),
    (804, "COMPAT_NOT_SUPPORTED_ON_DEVICE", "this GPU does not support the forward-compatibility library (cuda-compat); take its `compat` folder off the library path, or update the driver"),
    (805, "MPS_CONNECTION_FAILED", MPS_IS_DOWN),
    (806, "MPS_RPC_FAILURE", MPS_IS_DOWN),
    (807, "MPS_SERVER_NOT_READY", "the Multi-Process Service is recovering from a fault; try again later"),
    (808, "MPS_MAX_CLIENTS_REACHED", MPS_IS_FULL),
    (809, "MPS_MAX_CONNECTIONS_REACHED", MPS_IS_FULL),
    (810, "MPS_CLIENT_TERMINATED", "the Multi-Process Service has ended this client; start the program again"),
    (999, "UNKNOWN", "the kernel module nvidia_uvm may be missing, or stuck after a suspend; load it again, or reboot"),
];

/// The error for a failure of `cuInit`. `ask_driver` describes a code that is not listed here.
///
/// Whatever the cause, the process has no GPU to use, so a program may fall back to the CPU.
pub(super) fn error(code: CuResult, ask_driver: impl FnOnce() -> String) -> Error {
    let (what, help) = match FAILURES.iter().find(|(own, ..)| *own == code) {
        Some((_, name, help)) => (format!("error {code} (CUDA_ERROR_{name})"), *help),
        None => (
            ask_driver(),
            "`nvidia-smi` and the kernel's log may say why",
        ),
    };
    let message =
        format!("the NVIDIA driver cannot start: cuInit failed with {what}\nhelp: {help}");
    Error::new(ErrorKind::NoGpu, message).with_driver_code(Some(code))
}
