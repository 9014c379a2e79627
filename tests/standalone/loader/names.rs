//! Finding kernels and variables by their names in the source.

use kernpack::{Device, ErrorKind, Jit, Symbol};
use kernpack_tests::{Sandbox, with_fake_driver};

use crate::pack;

#[test]
fn a_kernel_has_the_same_names_in_a_cubin_and_in_ptx() {
    if with_fake_driver(&[]) {
        let pack = pack("tiles.sm_90.cubin tiles.compute_75.ptx");
        for jit in [Jit::Disable, Jit::Force] {
            let device = Device::open(0).unwrap().with_jit(jit);
            let module = pack.load("tiles", &device).unwrap();
            let handle = |name: &str| module.kernel(name).unwrap().as_raw();
            assert_eq!(
                handle("matmul<float, 16, 4>"),
                handle("_Z6matmulIfLi16ELi4EEviPKT_S2_PS0_")
            );
            assert_eq!(
                handle("transpose"),
                handle("transpose<16>(int, const float*, float*)")
            );
            assert_eq!(module.kernels().len(), 16);
            for kernel in module.kernels() {
                assert_eq!(handle(kernel.name()), handle(kernel.symbol()));
            }
            let error = module.kernel("stencil").unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NotFound);
            assert_eq!(
                error.to_string().matches("\n  stencil<").count(),
                6,
                "{error}"
            );
        }
    }
}

#[test]
fn every_name_that_the_command_lists_finds_its_kernel() {
    let ran = Sandbox::default().ok("list @tiles.sm_90.cubin --kernels --json");
    let symbols = pack("tiles.sm_90.cubin").images("tiles").unwrap()[0]
        .symbols()
        .unwrap();
    let rows = ran.rows("/images/0/kernels", &["symbol", "name"]);
    assert_eq!(rows.len(), 16);
    for row in rows {
        let (symbol, name) = row.split_once(' ').unwrap();
        assert_eq!(symbols.kernel(name).unwrap().symbol(), symbol);
    }
}

#[test]
fn each_load_has_variables_of_its_own_which_keep_it_loaded() {
    if with_fake_driver(&[]) {
        let pack = pack("poly.sm_90.cubin poly.compute_75.ptx");
        for jit in [Jit::Disable, Jit::Force] {
            let device = Device::open(0).unwrap().with_jit(jit);
            let [first, second] = [(); 2].map(|()| pack.load("poly", &device).unwrap());
            assert!(
                first
                    .variables()
                    .iter()
                    .map(Symbol::name)
                    .eq(["coefficients"])
            );
            let error = first.variable("poly").unwrap_err().to_string();
            assert!(
                error.ends_with("has no variable `poly`; it has:\n  coefficients"),
                "{error}"
            );

            let [own, cloned, other] = [first.clone(), first, second]
                .map(|module| module.variable("coefficients").unwrap());
            assert_eq!((own.address(), own.size()), (cloned.address(), 16));
            assert_ne!(own.address(), other.address());
            let unloads = |call| kernpack_tests::driver_calls(call).len();
            let count = || unloads("cuModuleUnload") + unloads("cuLibraryUnload");
            let before = count();
            drop((own, cloned, other));
            assert_eq!(count(), before + 2);
        }
    }
}
