//! The form of a segment: a stretch of one run's lines, as a Zstandard frame with a checksum.

use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};

use crate::{Result, StoreError};

/// A segment of this many bytes compresses well.
pub(crate) const SEGMENT_BYTES: usize = 16 << 10;

thread_local! {
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = const { RefCell::new(None) };
}

pub(crate) fn pack(bytes: &[u8]) -> Result<Vec<u8>> {
    let packed = COMPRESSOR.with_borrow_mut(|slot| match slot {
        Some(compressor) => compressor.compress(bytes),
        None => {
            let mut compressor = Compressor::new(1)?;
            compressor.include_checksum(true)?;
            slot.insert(compressor).compress(bytes)
        }
    });
    packed.map_err(|error| StoreError::Failed(format!("Events could not be compressed: {error}.")))
}

pub(crate) struct Unpacker(Decompressor<'static>);

impl Unpacker {
    pub(crate) fn new() -> Result<Self> {
        Decompressor::new().map(Self).map_err(damaged)
    }

    pub(crate) fn unpack(&mut self, data: &[u8], size: usize) -> Result<Vec<u8>> {
        self.0.decompress(data, size).map_err(damaged)
    }
}

pub(crate) fn damaged(error: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(error.to_string())
}
