//! Which image a load takes, what it tries after a refusal, and how it explains a failure.

use kernpack::{Device, ErrorKind, Jit, Pack};
use kernpack_packer::{Input, Packer};
use kernpack_tests::{driver_calls, fixture, make, sha256, with_fake_driver};

use crate::pack;

const SAXPY: &str = "saxpy.sm_80.cubin saxpy.sm_90.cubin saxpy.sm_90a.cubin saxpy.compute_50.ptx saxpy.compute_75.ptx";

fn loaded(pack: &Pack, device: &Device) -> String {
    pack.load("saxpy", device)
        .unwrap()
        .origin()
        .image()
        .to_string()
}

#[test]
fn each_gpu_gets_its_own_image_byte_for_byte() {
    if with_fake_driver(&[("KERNPACK_FAKE_GPUS", "9.0,8.6,12.0,6.1")]) {
        let pack = pack(SAXPY);
        let images = [0, 1, 2, 3].map(|gpu| loaded(&pack, &Device::open(gpu).unwrap()));
        assert_eq!(
            images,
            [
                "sm_90a cubin",
                "sm_80 cubin",
                "compute_75 PTX",
                "compute_50 PTX"
            ]
        );
        let log = std::fs::read_to_string(std::env::var("KERNPACK_FAKE_LOG").unwrap()).unwrap();
        assert!(log.contains(&format!(
            "gpu=1 kind=cubin target=sm_80 sha256={}",
            sha256(&fixture("saxpy.sm_80.cubin"))
        )));
        // PTX is loaded with `cuLibraryLoadData`, which compiles without stalling other threads.
        assert_eq!(
            (
                driver_calls("cuModuleLoadData").len(),
                driver_calls("cuLibraryLoadData").len()
            ),
            (2, 2)
        );
    }
}

#[test]
fn refused_images_give_way_to_the_next() {
    if with_fake_driver(&[(
        "KERNPACK_FAKE_REFUSE",
        "sm_90a=200,sm_90=209,compute_75=218",
    )]) {
        let module = pack(SAXPY)
            .load("saxpy", &Device::open(0).unwrap())
            .unwrap();
        let origin = module.origin();
        let refused: Vec<_> = origin
            .refused()
            .iter()
            .map(|passed_over| passed_over.image().to_string())
            .collect();
        assert_eq!(refused, ["sm_90a cubin", "sm_90 cubin", "compute_75 PTX"]);
        assert!(
            origin
                .to_string()
                .starts_with("compute_50 PTX, compiled in "),
            "{origin}"
        );
        assert!(
            origin.to_string().contains("CUDA_ERROR_INVALID_IMAGE"),
            "{origin}"
        );
    }
}

#[test]
fn errors_300_and_227_lead_on_to_the_ptx() {
    if with_fake_driver(&[("KERNPACK_FAKE_REFUSE", "sm_90a=300,sm_90=227")]) {
        assert_eq!(
            loaded(&pack(SAXPY), &Device::open(0).unwrap()),
            "compute_75 PTX"
        );
    }
}

#[test]
fn other_errors_end_the_load() {
    if with_fake_driver(&[("KERNPACK_FAKE_REFUSE", "sm_90a=2")]) {
        let error = pack(SAXPY)
            .load("saxpy", &Device::open(0).unwrap())
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.driver_code()),
            (ErrorKind::Driver, Some(2))
        );
        assert_eq!(
            driver_calls("cuModuleLoadData").len() + driver_calls("cuLibraryLoadData").len(),
            1
        );
    }
}

#[test]
fn a_missing_jit_library_skips_all_ptx_and_is_named() {
    if with_fake_driver(&[("KERNPACK_FAKE_GPUS", "8.7"), ("KERNPACK_FAKE_NO_JIT", "1")]) {
        let error = pack(SAXPY)
            .load("saxpy", &Device::open(0).unwrap())
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoJitLibrary);
        assert_eq!(driver_calls("cuLibraryLoadData").len(), 1);
        // The sm_80 cubin may or may not run on this GPU, so it is tried after the PTX.
        assert_eq!(
            driver_calls("cuModuleLoadData"),
            ["cuModuleLoadData gpu=0 kind=cubin target=sm_80 result=209"]
        );
    }
}

#[test]
fn no_image_shows_the_platform_each_reason_and_the_remedy() {
    if with_fake_driver(&[
        ("KERNPACK_FAKE_GPUS", "12.0=RTX 5090"),
        ("KERNPACK_FAKE_CUDA", "12.8"),
    ]) {
        let pack = pack("saxpy.sm_80.cubin saxpy.sm_90a.cubin saxpy.compute_90.ptx");
        let error = pack.load("saxpy", &Device::open(0).unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoImage);
        let expected = "\
no image of module `saxpy` runs on GPU 0 (RTX 5090, sm_120) with driver 570 (CUDA 12.8)
  sm_80 cubin      runs on sm_80 to sm_89
  sm_90a cubin     runs on sm_90 only
  compute_90 PTX   needs PTX 9.0, from driver 580 (CUDA 13.0); this driver knows 8.7
help: update to driver 580 (CUDA 13.0) or later, or rebuild with `--arch 12.0`";
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn a_jit_error_carries_the_log() {
    if with_fake_driver(&[]) {
        let ptx = Input::bytes("saxpy.ptx", make::saxpy_ptx("7.0", "sm_90"));
        let pack = Pack::from_bytes(Packer::new().input(ptx).to_bytes().unwrap().0).unwrap();
        let error = pack.load("saxpy", &Device::open(0).unwrap()).unwrap_err();
        assert!(
            error.to_string().contains("does not support .target sm_90"),
            "{error}"
        );
    }
}

#[test]
fn the_options_override_the_environment_and_its_long_names_the_short() {
    let variables = [
        ("CUDA_FORCE_JIT", "1"),
        ("CUDA_DISABLE_JIT", "1"),
        ("CUDA_DISABLE_PTX_JIT", "0"),
    ];
    if with_fake_driver(&variables) {
        let (pack, device) = (pack(SAXPY), Device::open(0).unwrap());
        assert_eq!(loaded(&pack, &device), "compute_75 PTX");
        assert_eq!(loaded(&pack, &device.with_jit(Jit::Allow)), "sm_90a cubin");
    }
}

#[test]
fn disabled_jit_keeps_ptx_from_the_driver() {
    if with_fake_driver(&[("KERNPACK_FAKE_GPUS", "12.0")]) {
        let device = Device::open(0).unwrap().with_jit(Jit::Disable);
        let error = pack(SAXPY).load("saxpy", &device).unwrap_err();
        assert!(error.to_string().contains("help: allow JIT"), "{error}");
        assert!(driver_calls("cuLibrary").is_empty());
    }
}

#[test]
fn a_kernel_keeps_its_module_and_a_module_its_context() {
    if with_fake_driver(&[]) {
        let device = Device::open(0).unwrap();
        let kernel = pack(SAXPY)
            .load("saxpy", &device)
            .unwrap()
            .kernel("saxpy")
            .unwrap();
        drop(device);
        assert!(
            driver_calls("cuModuleUnload").is_empty()
                && driver_calls("cuDevicePrimaryCtxRelease").is_empty()
        );
        // The context that the load used was not left current.
        assert!(Device::current().is_err());
        drop(kernel);
        let expected = [
            "cuModuleUnload gpu=0 kind=cubin target=sm_90a result=0",
            "cuDevicePrimaryCtxRelease gpu=0 result=0",
        ];
        assert!(
            driver_calls("cu").ends_with(&expected.map(String::from)),
            "{:?}",
            driver_calls("cu")
        );
    }
}

#[test]
fn unknown_names_are_not_found() {
    if with_fake_driver(&[]) {
        let (pack, device) = (pack(SAXPY), Device::open(0).unwrap());
        let error = pack.load("daxpy", &device).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the pack has no module `daxpy`; it has `saxpy`"
        );
        let module = pack.load("saxpy", &device).unwrap();
        for name in ["daxpy", "sax\0py"] {
            assert_eq!(module.kernel(name).unwrap_err().kind(), ErrorKind::NotFound);
        }
    }
}

#[test]
fn sixteen_threads_load_at_once() {
    if with_fake_driver(&[("KERNPACK_FAKE_GPUS", "9.0,12.0")]) {
        let (pack, devices) = (pack("images"), [0, 1].map(|gpu| Device::open(gpu).unwrap()));
        std::thread::scope(|scope| {
            for device in devices.iter().cycle().take(16) {
                scope.spawn(|| {
                    for name in ["saxpy", "poly", "reduce"] {
                        pack.prefetch("tiles", device.platform()).unwrap();
                        pack.load(name, device).unwrap().kernel(name).unwrap();
                        pack.release_memory();
                    }
                });
            }
        });
        drop(devices);
        assert_eq!(
            (
                driver_calls("cuModuleLoadData").len(),
                driver_calls("cuModuleUnload").len()
            ),
            (48, 48)
        );
        assert_eq!(
            driver_calls("cuDevicePrimaryCtxRetain").len(),
            driver_calls("cuDevicePrimaryCtxRelease").len()
        );
    }
}
