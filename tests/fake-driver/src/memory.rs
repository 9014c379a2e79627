//! One GPU's memory, and the one kernel that runs in it.

use std::collections::BTreeMap;

use crate::status::{Result, Status};

const LARGEST_ALLOCATION: usize = 1 << 30;

/// Device addresses are not host addresses, so that a test which mixes them up fails.
#[derive(Default)]
pub(crate) struct Memory {
    allocations: BTreeMap<u64, Vec<u8>>,
}

impl Memory {
    /// Allocates at an address made from `id`, which must be new.
    pub(crate) fn allocate(&mut self, id: usize, size: usize) -> Result<u64> {
        match size {
            0 => Err(Status::INVALID_VALUE),
            1..=LARGEST_ALLOCATION => {
                let address = (id as u64) << 32;
                self.allocations.insert(address, vec![0; size]);
                Ok(address)
            }
            _ => Err(Status::OUT_OF_MEMORY),
        }
    }

    pub(crate) fn free(&mut self, address: u64) -> Result {
        self.allocations
            .remove(&address)
            .map(drop)
            .ok_or(Status::INVALID_VALUE)
    }

    /// The bytes at `address`, if one allocation holds them all.
    pub(crate) fn bytes(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        (self.allocations.range_mut(..=address).next_back())
            .and_then(|(start, bytes)| bytes.get_mut((address - start) as usize..)?.get_mut(..size))
            .ok_or(Status::INVALID_VALUE)
    }

    /// y = a * x + y for `count` elements, fused as on a GPU.
    pub(crate) fn saxpy(&mut self, count: u64, a: f32, x: u64, y: u64) -> Result {
        for offset in (0..count).map(|i| i * size_of::<f32>() as u64) {
            let x = f32::from_le_bytes(*self.float(x + offset)?);
            let y = self.float(y + offset)?;
            *y = a.mul_add(x, f32::from_le_bytes(*y)).to_le_bytes();
        }
        Ok(())
    }

    fn float(&mut self, address: u64) -> Result<&mut [u8; 4]> {
        let bytes = self.bytes(address, size_of::<f32>()).ok();
        bytes
            .and_then(|bytes| bytes.first_chunk_mut())
            .ok_or(Status::ILLEGAL_ADDRESS)
    }
}
