//! Cubins, PTX, AMD code objects, SPIR-V and NVVM IR.

#![no_main]

use kernpack_formats::{amdgpu, cubin, fatbin, nvvm, ptx, spirv};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for describe in [
        cubin::describe,
        ptx::describe,
        amdgpu::describe,
        spirv::describe,
        nvvm::describe,
    ] {
        if let Ok(info) = describe(data) {
            _ = fatbin::entry(&info, &data[..info.size as usize]);
        }
    }
    for kernels in [
        cubin::kernels,
        ptx::kernels,
        amdgpu::kernels,
        spirv::kernels,
    ] {
        _ = kernels(data);
    }
    if let Ok(Some((text, _))) = ptx::repair(data) {
        assert!(text.is_ascii());
    }
});
