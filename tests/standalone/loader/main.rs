//! The libraries, as an application uses them. Loads go to the fake driver.

mod damage;
mod driver;
mod generic;
mod load;
mod names;
mod properties;
mod selection;
mod tile;

use kernpack::Pack;
use kernpack_packer::{Input, Level, Packer};
use kernpack_tests::fixture_path;

/// The pack of the fixtures with these names.
fn pack_bytes(names: &str, level: Level) -> Vec<u8> {
    let inputs = names.split(' ').map(|name| Input::path(fixture_path(name)));
    inputs
        .fold(Packer::new().level(level), Packer::input)
        .to_bytes()
        .unwrap()
        .0
}

fn pack(names: &str) -> Pack {
    Pack::from_bytes(pack_bytes(names, Level::Default)).unwrap()
}
