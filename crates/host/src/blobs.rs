//! Large strings, such as files, are stored once and outside the JSON that holds them.
//!
//! In stored JSON such a string is its first kilobyte and then a *reference*: a tag, the hash of the
//! rest, and the size of the rest. That is still a JSON string, so a log can be parsed, folded and
//! redacted without its blobs. A blob holds its bytes as JSON escapes them, so replacing a reference
//! by them gives the original back, in any bytes that the string has been copied into.
//!
//! The tag comes from the store's secret and is never shown, so no input can pass for a reference.

use std::{collections::HashSet, ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use memchr::memmem::Finder;
use runstream_store::{BLOB_PART_BYTES, Blob, Encoded, Refusal, Repository, Result, StoreError};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::backoff::retry_briefly;

/// A string that is longer than this, as JSON, becomes a blob.
const INLINE_BYTES: usize = 32 << 10;
/// How much of it stays in place, which is enough for a title or a preview.
const PREFIX_BYTES: usize = 1 << 10;
/// The same for a text that many runs have in common. None of it stays in place.
const COMMON_BYTES: usize = 1 << 10;
const ID_DIGITS: usize = 64;
const SIZE_DIGITS: usize = 12;
/// For a caller that wants a whole blob.
const PARTS_PER_READ: u32 = 32;

/// Makes and follows the references of one store.
#[derive(Clone)]
pub(crate) struct Blobs {
    store: Repository,
    tag: Arc<Finder<'static>>,
}

/// A reference that has been found in some bytes.
struct Reference {
    place: Range<usize>,
    id: String,
    size: usize,
}

impl Blobs {
    pub(crate) fn new(store: Repository, secret: &[u8; 32]) -> Self {
        let tag = Sha256::new().chain_update("blob reference").chain_update(secret).finalize();
        Self {
            store,
            tag: Arc::new(Finder::new(&format!("~{}", hex::encode(&tag[..16]))).into_owned()),
        }
    }

    /// Takes the large strings out of this JSON.
    pub(crate) fn extract(&self, json: String) -> Encoded<String> {
        let large = long_strings(&json, INLINE_BYTES, PREFIX_BYTES);
        self.take_out(json, large)
    }

    /// For JSON whose strings recur from run to run, such as instructions and the definitions of tools.
    pub(crate) fn extract_common(&self, json: String) -> Encoded<String> {
        let long = long_strings(&json, COMMON_BYTES, 0);
        self.take_out(json, long)
    }

    fn take_out(&self, json: String, large: Vec<Range<usize>>) -> Encoded<String> {
        let size = json.len() as u64;
        if large.is_empty() {
            return Encoded { value: json, blobs: Vec::new(), size };
        }
        let (mut value, mut blobs, mut copied) = (String::new(), Vec::new(), 0);
        let (json, tag) = (Bytes::from(json), String::from_utf8_lossy(self.tag.needle()));
        for place in large {
            let content = json.slice(place.clone());
            let (id, size) = (hex::encode(Sha256::digest(&content)), content.len());
            value += &String::from_utf8_lossy(&json[copied..place.start]);
            value += &format!("{tag}{id}{size:0SIZE_DIGITS$}");
            blobs.push(Blob { id, content });
            copied = place.end;
        }
        value += &String::from_utf8_lossy(&json[copied..]);
        Encoded { value, blobs, size }
    }

    pub(crate) fn has_references(&self, bytes: &[u8]) -> bool {
        self.tag.find(bytes).is_some()
    }

    /// How large the bytes are once they are expanded.
    pub(crate) fn expanded_size(&self, bytes: &[u8]) -> usize {
        bytes.len() + self.references(bytes).map(|reference| reference.size).sum::<usize>()
    }

    /// How much loading a value would add to it.
    pub(crate) fn size_in(&self, value: &impl Serialize) -> Result<usize> {
        Ok(self.references(&serde_json::to_vec(value)?).map(|reference| reference.size).sum())
    }

    /// The ids of the blobs that a value refers to.
    pub(crate) fn ids_in(&self, value: &impl Serialize) -> Result<HashSet<String>> {
        Ok(self.references(&serde_json::to_vec(value)?).map(|reference| reference.id).collect())
    }

    /// A text up to its first reference.
    pub(crate) fn inline_part<'a>(&self, text: &'a str) -> &'a str {
        &text[..self.tag.find(text.as_bytes()).unwrap_or(text.len())]
    }

    /// The value with the content of all its blobs.
    pub(crate) async fn load<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T> {
        self.load_some(value, |_| true).await
    }

    /// The value with the content of the blobs whose ids are wanted.
    pub(crate) async fn load_some<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<T> {
        match self.expand_some(&serde_json::to_vec(&value)?, is_wanted).await? {
            Some(json) => Ok(serde_json::from_slice(&json)?),
            None => Ok(value),
        }
    }

    /// The bytes with the content of the wanted blobs, or `None` if they refer to none of those.
    pub(crate) async fn expand_some(
        &self,
        bytes: &[u8],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<Vec<u8>>> {
        let wanted: Vec<_> = self.references(bytes).filter(|it| is_wanted(&it.id)).collect();
        if wanted.is_empty() {
            return Ok(None);
        }
        let size = bytes.len() + wanted.iter().map(|reference| reference.size).sum::<usize>();
        let (mut whole, mut copied) = (Vec::with_capacity(size), 0);
        for reference in wanted {
            whole.extend_from_slice(&bytes[copied..reference.place.start]);
            for first in (0..reference.parts()).step_by(PARTS_PER_READ as usize) {
                whole.extend(self.read(&reference, first..first + PARTS_PER_READ).await?);
            }
            copied = reference.place.end;
        }
        whole.extend_from_slice(&bytes[copied..]);
        Ok(Some(whole))
    }

    /// The expanded bytes, in pieces. Each part of a blob is read only when it is asked for.
    pub(crate) fn stream(&self, bytes: Bytes) -> impl Stream<Item = Result<Bytes>> + use<> {
        let (mut pieces, mut copied) = (Vec::new(), 0);
        for reference in self.references(&bytes) {
            let before = bytes.slice(copied..reference.place.start);
            copied = reference.place.end;
            pieces.push((before, Arc::new(reference)));
        }
        let blobs = self.clone();
        let with_blobs = stream::iter(pieces).flat_map(move |(before, reference)| {
            let blobs = blobs.clone();
            let parts = stream::iter(0..reference.parts()).then(move |part| {
                let (blobs, reference) = (blobs.clone(), reference.clone());
                Box::pin(
                    async move { retry_briefly(|| blobs.read(&reference, part..part + 1)).await },
                )
            });
            stream::iter([Ok(before)]).chain(parts.map_ok(Bytes::from))
        });
        with_blobs.chain(stream::iter([Ok(bytes.slice(copied..))]))
    }

    async fn read(&self, reference: &Reference, parts: Range<u32>) -> Result<Vec<u8>> {
        let offset = |part: u32| reference.size.min(part as usize * BLOB_PART_BYTES);
        let expected = offset(parts.end) - offset(parts.start);
        match self.store.blob(&reference.id, parts).await? {
            bytes if bytes.len() == expected => Ok(bytes),
            bytes if bytes.is_empty() => Err(Refusal::UnknownBlob.into()),
            _ => Err(StoreError::Damaged("a part of a file is missing".into())),
        }
    }

    fn references<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Reference> + 'a {
        self.tag.find_iter(bytes).filter_map(|start| {
            let fields = start + self.tag.needle().len();
            let end = fields + ID_DIGITS + SIZE_DIGITS;
            let (id, size) =
                str::from_utf8(bytes.get(fields..end)?).ok()?.split_at_checked(ID_DIGITS)?;
            Some(Reference { place: start..end, id: id.into(), size: size.parse().ok()? })
        })
    }
}

impl Reference {
    fn parts(&self) -> u32 {
        self.size.div_ceil(BLOB_PART_BYTES) as u32
    }
}

/// Where the strings of more than `over` bytes are, from the end of their prefixes to their closing quotes.
fn long_strings(json: &str, over: usize, prefix: usize) -> Vec<Range<usize>> {
    let (bytes, mut found) = (json.as_bytes(), Vec::new());
    // Where the open string starts, and where its prefix ends, which is never inside an escape.
    let mut open: Option<(usize, usize)> = None;
    let mut from = if json.len() > over { 0 } else { json.len() };
    while let Some(offset) = memchr::memchr2(b'"', b'\\', &bytes[from..]) {
        let at = from + offset;
        from = at + 1;
        open = match (bytes[at], open) {
            (_, None) => Some((from, from + prefix)),
            (b'"', Some((start, cut))) => {
                found.extend((at - start > over).then(|| json.ceil_char_boundary(cut)..at));
                None
            }
            (_, Some((start, cut))) => {
                from += if bytes[from] == b'u' { 5 } else { 1 };
                Some((start, if at < cut { cut.max(from) } else { cut }))
            }
        };
    }
    found
}
