use kernpack_packer::{Input, Packer};

fn main() -> kernpack_packer::Result<()> {
    Packer::new()
        .input(Input::glob("kernels/*.cu"))
        .input(Input::path("kernels/count.cu").arch(">=8.0")?)
        .build("kernels.kpk")
}
