use kernpack_packer::{Input, Packer};

fn main() -> kernpack_packer::Result<()> {
    let packer = Packer::new().input(Input::path("src/saxpy.cu"));
    packer.build("kernels.kpk")
}
