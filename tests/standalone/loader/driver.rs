//! Finding the driver, and telling its failures apart.

use kernpack::{Device, Driver, Error, ErrorKind, Version};
use kernpack_tests::{driver_calls, in_own_process, with_fake_driver};

use crate::pack;

/// Asserts that opening GPU 0 fails in this way, and returns the error.
fn open_fails(kind: ErrorKind, text: &str) -> Error {
    let error = Device::open(0).unwrap_err();
    assert_eq!(error.kind(), kind);
    assert!(error.to_string().contains(text), "{error}");
    error
}

#[test]
fn no_driver() {
    if in_own_process(&[("KERNPACK_LIBCUDA", "no-such-library")]) {
        assert!(open_fails(ErrorKind::NoDriver, "no-such-library").is_no_gpu());
    }
}

#[test]
fn the_toolkits_stub() {
    if with_fake_driver(&[("KERNPACK_FAKE_STUB", "1")]) {
        assert!(open_fails(ErrorKind::StubDriver, "stub").is_no_gpu());
    }
}

#[test]
fn no_visible_gpu() {
    if with_fake_driver(&[("CUDA_VISIBLE_DEVICES", "")]) {
        assert!(open_fails(ErrorKind::NoGpu, "CUDA_VISIBLE_DEVICES").is_no_gpu());
    }
}

#[test]
fn a_driver_that_cannot_start_is_explained_and_counts_as_no_gpu() {
    // Each code's own process finds its row again by the variable.
    let rows = [
        ("802", "(CUDA_ERROR_SYSTEM_NOT_READY)\nhelp: a service"),
        ("803", "reboot after an update"),
        ("804", "cuda-compat"),
        ("700", "(CUDA_ERROR_ILLEGAL_ADDRESS)\nhelp: `nvidia-smi`"),
    ];
    for (code, words) in rows {
        if with_fake_driver(&[("KERNPACK_FAKE_INIT", code)])
            && std::env::var("KERNPACK_FAKE_INIT").unwrap() == code
        {
            let error = open_fails(ErrorKind::NoGpu, words);
            assert!(error.is_no_gpu());
            assert_eq!(error.driver_code(), code.parse().ok());
        }
    }
}

#[test]
fn a_gpu_that_is_not_there() {
    if with_fake_driver(&[]) {
        assert_eq!(Device::open(1).unwrap_err().kind(), ErrorKind::NoGpu);
        assert_eq!(Driver::get().unwrap().devices().unwrap().len(), 1);
    }
}

#[test]
fn a_driver_without_the_newer_calls_works() {
    let library = kernpack_fake_driver::old_library();
    if in_own_process(&[
        ("KERNPACK_LIBCUDA", library.to_str().unwrap()),
        ("KERNPACK_FAKE_GPUS", "3.0,7.5"),
    ]) {
        assert_eq!(Driver::get().unwrap().version(), Version::new(10, 2));
        let pack = pack("images");
        for (gpu, expected) in [(0, "sm_30 cubin"), (1, "compute_75 PTX")] {
            let module = pack.load("saxpy", &Device::open(gpu).unwrap()).unwrap();
            assert_eq!(module.origin().image().to_string(), expected);
        }
        assert_eq!(driver_calls("cuModuleLoadData").len(), 2);
    }
}
