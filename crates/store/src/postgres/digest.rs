//! A digest tells other nodes what a commit holds, so that their readers need not ask the database.
//!
//! It travels as a notification, which any role that may connect can hear or send. So it is
//! encrypted and authenticated, under a key that comes from the store's secret.

use aws_lc_rs::{
    aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::{Buf, BufMut};

use crate::{
    Append, Lines, Notice, Result, StoreError,
    leases::random_bytes,
    packing::{pack, unpack_all},
};

/// Events beyond these sizes are only announced, and read from the database by whoever wants them.
const APPEND_BYTES: usize = 16 << 10;
const DIGEST_BYTES: usize = 512 << 10;

/// Of each append: its flags, the `seq` that it follows, and two lengths.
const HEADER_BYTES: usize = 17;

const RELEASES: u8 = 1;
const FINISHES: u8 = 2;
const LEAVES_OUT_LINES: u8 = 4;

pub(super) struct DigestKey(LessSafeKey);

impl DigestKey {
    pub(super) fn new(secret: &[u8]) -> Result<Self> {
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), b"digests of commits");
        let key = UnboundKey::new(&AES_256_GCM_SIV, key.as_ref()).map_err(cannot_encrypt)?;
        Ok(Self(LessSafeKey::new(key)))
    }

    /// `None` if the appends hold nothing that a reader waits for.
    pub(super) fn seal(&self, appends: &[Append]) -> Result<Option<String>> {
        let size =
            |it: &Append| HEADER_BYTES + it.lease.run.as_str().len() + it.lines.bytes().len();
        let mut records =
            Vec::with_capacity(appends.iter().map(size).sum::<usize>().min(DIGEST_BYTES));
        for append in appends.iter().filter(|it| it.release.is_some() || !it.lines.is_empty()) {
            let (run, lines) = (append.lease.run.as_str().as_bytes(), append.lines.bytes());
            let fits = lines.len() <= APPEND_BYTES && records.len() < DIGEST_BYTES;
            let flag = |flag, is_set| if is_set { flag } else { 0 };
            records.put_u8(
                flag(RELEASES, append.release.is_some())
                    | flag(FINISHES, append.status().is_finished())
                    | flag(LEAVES_OUT_LINES, !fits),
            );
            records.put_u64(append.lines.after());
            for field in [run, if fits { lines } else { &[] }] {
                records.put_u32(field.len() as u32);
                records.put_slice(field);
            }
        }
        if records.is_empty() {
            return Ok(None);
        }
        let mut sealed = pack(&records)?;
        // The system's random numbers, since the library's own take tens of milliseconds to seed.
        let nonce: [u8; NONCE_LEN] = random_bytes()?;
        self.0
            .seal_in_place_append_tag(Nonce::from(&nonce), Aad::empty(), &mut sealed)
            .map_err(cannot_encrypt)?;
        sealed.extend_from_slice(&nonce);
        Ok(Some(BASE64_STANDARD.encode(sealed)))
    }

    /// `None` if no node of this store sealed it.
    pub(super) fn open(&self, digest: &str) -> Option<Vec<Notice>> {
        let mut sealed = BASE64_STANDARD.decode(digest).ok()?;
        let (sealed, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
        let packed = self.0.open_in_place(Nonce::from(&*nonce), Aad::empty(), sealed).ok()?;
        let records = unpack_all(&[packed]).ok()?;
        let (mut rest, mut notices) = (records.as_slice(), Vec::new());
        while let Ok(flags) = rest.try_get_u8() {
            let after = rest.try_get_u64().ok()?;
            let run = str::from_utf8(take_field(&mut rest)?).ok()?;
            // A copy, so that a run's few events do not keep the whole digest in memory.
            let lines = Lines::new(after, take_field(&mut rest)?.to_vec());
            notices.push(match flags & LEAVES_OUT_LINES {
                0 => Notice::Committed { run: run.into(), lines, finished: flags & FINISHES != 0 },
                _ => Notice::Appended(run.into()),
            });
            notices.extend((flags & RELEASES != 0).then(|| Notice::Released(run.into())));
        }
        Some(notices)
    }
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32().ok()?;
    rest.split_off(..length as usize)
}

fn cannot_encrypt(_: aws_lc_rs::error::Unspecified) -> StoreError {
    StoreError::Failed("A notification could not be encrypted.".into())
}
