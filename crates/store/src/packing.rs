//! The form of a segment of a log, a part of a blob and whatever else is compressed: a Zstandard frame with a
//! checksum.

use std::{cell::RefCell, io::Cursor};

use zstd::{
    bulk::{Compressor, Decompressor},
    zstd_safe,
};

use crate::{BLOB_PART_BYTES, Lines, Result, StoreError};

/// A segment of this many bytes compresses well.
pub(crate) const SEGMENT_BYTES: usize = 16 << 10;

thread_local! {
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = const { RefCell::new(None) };
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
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

/// Adds what a frame holds to `bytes`.
pub(crate) fn unpack_into(bytes: &mut Vec<u8>, frame: &[u8]) -> Result<()> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten();
    let size = size.and_then(|size| usize::try_from(size).ok());
    bytes.try_reserve(size.ok_or_else(|| damaged("a frame has no header"))?).map_err(damaged)?;
    let mut end = Cursor::new(bytes);
    end.set_position(end.get_ref().len() as u64);
    DECOMPRESSOR
        .with_borrow_mut(|it| it.decompress_to_buffer(frame, &mut end))
        .map(drop)
        .map_err(damaged)
}

/// Joins consecutive frames.
pub(crate) fn unpack_all(frames: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    frames.iter().try_for_each(|frame| unpack_into(&mut bytes, frame.as_ref()))?;
    Ok(bytes)
}

/// Adds to the events that wait in memory for their segment. Every live run has some, so they grow by
/// a quarter and not by doubling.
pub(crate) fn extend_tail(tail: &mut Vec<u8>, lines: &Lines) {
    if tail.capacity() - tail.len() < lines.bytes().len() {
        tail.reserve_exact(lines.bytes().len() + tail.len() / 4);
    }
    tail.extend_from_slice(lines.bytes());
}

pub(crate) fn damaged(error: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(error.to_string())
}
