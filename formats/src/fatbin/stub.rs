//! What stands in a host file for a fatbin whose images have moved to a pack.
//!
//! A stub starts as a fatbin without entries, so a driver that is given one finds no image.
//! `docs/format.md` has the layout.

use super::{HEADER_LEN, START};

/// What follows the empty fatbin in every stub.
const MARK: [u8; 8] = *b"kernstub";

/// The bytes with which every stub starts.
pub const PREFIX: [[u8; 8]; 3] = [START, [0; 8], MARK];

/// Stands in for the module's position if none of the fatbin's images was kept.
pub const NO_MODULE: u64 = u64::MAX;

/// Tells one build of the runtime from another. It is eight hex digits.
pub type RuntimeId = [u8; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stub {
    /// The one runtime that serves this stub. Others in the process pass it on.
    pub runtime: RuntimeId,
    /// The position of its module in the pack.
    pub module: u64,
    /// The pack's address, minus the stub's.
    pub distance_to_pack: i64,
}

impl Stub {
    pub const LEN: usize = HEADER_LEN + 4 * 8;

    pub fn to_bytes(self) -> Vec<u8> {
        let (module, distance) = (
            self.module.to_le_bytes(),
            self.distance_to_pack.to_le_bytes(),
        );
        [PREFIX, [self.runtime, module, distance]].concat().concat()
    }

    /// Reads the stub that `bytes` start with, if they start with one.
    ///
    /// Reading stops at the first byte that differs from a stub, so `bytes` may read from memory whose
    /// length is unknown.
    pub fn parse(bytes: impl IntoIterator<Item = u8>) -> Option<Self> {
        let mut bytes = bytes.into_iter();
        for &expected in PREFIX.as_flattened() {
            bytes.next().filter(|&byte| byte == expected)?;
        }
        let mut fields = [[0; 8]; 3];
        for byte in fields.as_flattened_mut() {
            *byte = bytes.next()?;
        }
        Some(Self {
            runtime: fields[0],
            module: u64::from_le_bytes(fields[1]),
            distance_to_pack: i64::from_le_bytes(fields[2]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_stub_is_read_as_one() {
        let stub = Stub {
            runtime: *b"0123abcd",
            module: 7,
            distance_to_pack: -48,
        };
        let bytes = stub.to_bytes();
        assert_eq!(bytes.len(), Stub::LEN);
        assert_eq!(Stub::parse(bytes.clone()), Some(stub));
        assert_eq!(Stub::parse(bytes[..Stub::LEN - 1].to_vec()), None);
        assert_eq!(Stub::parse(crate::fatbin::emptied()), None);
    }
}
