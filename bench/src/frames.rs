//! The least work that splits a response into server-sent events.

use anyhow::Result;
use memchr::memmem::Finder;

/// Calls `each` with every frame, borrowed from the chunk that it came in wherever it is whole.
pub(crate) async fn read(
    response: reqwest::Response,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut response, mut held) = (response.error_for_status()?, Vec::new());
    let blank_line = Finder::new(b"\n\n");
    let mut split = |bytes: &[u8]| -> Result<usize> {
        let mut start = 0;
        while let Some(length) = blank_line.find(&bytes[start..]) {
            each(&bytes[start..start + length])?;
            start += length + 2;
        }
        Ok(start)
    };
    while let Some(chunk) = response.chunk().await? {
        if held.is_empty() {
            let used = split(&chunk)?;
            held.extend(&chunk[used..]);
        } else {
            held.extend(&chunk);
            let used = split(&held)?;
            held.drain(..used);
        }
    }
    Ok(())
}
