//! Finding the kernels of real libraries by name, with `c++filt` as the second opinion.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use kernpack::Pack;
use kernpack_packer::{Input, Level, Packer};
use kernpack_tests::project::Project;
use kernpack_tests::{Ran, fetch};

#[test]
#[ignore = "needs downloads and c++filt"]
fn each_kernel_of_a_real_library_is_found_by_the_name_that_binutils_give_it() {
    for name in ["catboost", "nvjpeg"] {
        let wheel = fs::read_dir(fetch(name)).unwrap().next().unwrap().unwrap();
        let packer = Packer::new()
            .level(Level::None)
            .input(Input::path(wheel.path()));
        let pack = Pack::from_bytes(packer.to_bytes().unwrap().0).unwrap();
        let mut found = 0;
        for module in pack.modules() {
            let symbols = pack.images(module).unwrap()[0].symbols().unwrap();
            let mangled = Vec::from_iter(symbols.kernels().iter().map(|kernel| kernel.symbol()));
            let mut filter = Command::new("c++filt");
            let names = Ran::of(filter.arg("--").args(&mangled).arg("end")).stdout;
            for (name, symbol) in names.lines().zip(mangled) {
                assert_eq!(symbols.kernel(name).unwrap().symbol(), symbol);
                found += 1;
            }
        }
        assert!(found > 200, "{name} has {found}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn what_nvcc_compiles_is_found_as_the_source_spells_it() {
    let source = r#"
        #include <cuda_fp16.h>
        #include <cassert>
        #include <cstdint>
        namespace { __device__ int hidden; }
        static __device__ float twice(float x) { assert(x); return 2 * x + hidden; }
        namespace ops {
        __constant__ float table[4];
        __managed__ int count;
        template <class T, uint32_t N> __global__ void scale(const T* __restrict__ p) { count = table[N]; }
        template __global__ void scale<half, 3>(const half*);
        template __global__ void scale<uint64_t, 0>(const uint64_t*);
        template <float (*F)(float)> __global__ void map(float* p) { *p = F(*p); }
        template __global__ void map<twice>(float*);
        }
        __global__ void plain() { hidden++; }
    "#;
    let project = Project::with_cuda13();
    project
        .write("k.cu", source)
        .pack(0, &["k.cu", "--arch=8.0+PTX"]);
    for image in project.output().images("k").unwrap() {
        let symbols = image.symbols().unwrap();
        let names = [
            "ops::scale<half, 3>",
            "scale<std::uint64_t, 0>(const uint64_t*)",
            "ops::map<twice>",
            "plain",
        ];
        let by_symbol =
            BTreeMap::from(names.map(|name| (symbols.kernel(name).unwrap().symbol(), name)));
        assert_eq!(by_symbol.len(), symbols.kernels().len());
        let mut variables = Vec::from_iter(symbols.variables().iter().map(ToString::to_string));
        variables.sort();
        assert_eq!(
            variables,
            ["(anonymous namespace)::hidden", "ops::count", "ops::table"]
        );
        assert_eq!(
            symbols.variable("table").unwrap().symbol(),
            "_ZN3ops5tableE"
        );
    }
}
