//! The form of a segment of a log, a part of a blob and a snapshot: a Zstandard frame with a
//! checksum.

use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};

use crate::{BLOB_PART_BYTES, Result, StoreError};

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

/// The parts of a blob, in order.
pub(crate) fn pack_parts(content: &[u8]) -> impl Iterator<Item = Result<Vec<u8>>> {
    content.chunks(BLOB_PART_BYTES).map(pack)
}

/// Joins consecutive frames whose sizes are not kept.
pub(crate) fn unpack_all(frames: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for frame in frames {
        zstd::stream::copy_decode(frame.as_ref(), &mut bytes).map_err(damaged)?;
    }
    Ok(bytes)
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
