//! The least work that splits a response into its events.

use std::ops::Range;

use anyhow::Result;
use memchr::memmem::Finder;

/// Calls `each` with every server-sent event, borrowed from the chunk that it came in wherever it is whole.
pub(crate) async fn read(
    response: reqwest::Response,
    each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    read_with(response, ending_in("\n\n"), each).await
}

/// As [`read`]. `first` gives the place of the first whole event's content, and where that event ends.
pub(crate) async fn read_with(
    response: reqwest::Response,
    first: impl Fn(&[u8]) -> Option<(Range<usize>, usize)>,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut response, mut held) = (response.error_for_status()?, Vec::new());
    let mut split = |bytes: &[u8]| -> Result<usize> {
        let mut rest = bytes;
        while let Some((content, end)) = first(rest) {
            each(&rest[content])?;
            rest = &rest[end..];
        }
        Ok(bytes.len() - rest.len())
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

pub(crate) fn ending_in(
    blank_line: &'static str,
) -> impl Fn(&[u8]) -> Option<(Range<usize>, usize)> {
    let finder = Finder::new(blank_line);
    move |bytes| finder.find(bytes).map(|length| (0..length, length + blank_line.len()))
}

/// AWS's binary framing, with the headers skipped and the checksums left unchecked.
pub(crate) fn aws_payload(bytes: &[u8]) -> Option<(Range<usize>, usize)> {
    let number = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let (length, headers) = (number(0)?, number(4)?);
    (length <= bytes.len()).then(|| (12 + headers..length - 4, length))
}
