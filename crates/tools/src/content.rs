//! Bytes as a model can take them: text, an image or a PDF.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs::{Decoder, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use runstream_protocol::File;

pub(crate) const MIB: usize = 1 << 20;
const PDF: &str = "application/pdf";

/// What a file holds.
pub(crate) enum Content<'a> {
    /// Yields UTF-8, with U+FFFD for bytes that are not text.
    Text(Box<dyn BufRead + 'a>),
    Media(File),
}

/// Tells what `source` holds from its first bytes. Only an image or a PDF is read whole.
pub(crate) fn read<'a>(name: &str, mut source: impl Read + 'a) -> io::Result<Content<'a>> {
    let head = read_up_to(&mut source, 8192)?;
    let media_type = media_type(&head);
    if media_type.is_none() && UTF_8.decode(&head).0.contains('\0') {
        return Err(io::Error::other(
            "it is not text (UTF-8, or UTF-16 with a byte-order mark), a PNG, JPEG, GIF or WebP \
             image, or a PDF",
        ));
    }
    let whole = Cursor::new(head).chain(source);
    if let Some(media_type) = media_type {
        let mut file = media(media_type, &read_up_to(whole, media_limit(media_type) + 1)?)?;
        file.name = Some(name.rsplit('/').next().unwrap_or(name).to_owned());
        return Ok(Content::Media(file));
    }
    let text =
        DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).build(whole);
    Ok(Content::Text(Box::new(BufReader::new(text))))
}

/// Keeps the model from taking a file in an older encoding to be what it seems.
pub(crate) fn damage_note(text: &str) -> Option<&'static str> {
    let note = "[The file is not all valid UTF-8: each \u{FFFD} stands for bytes that are not.]";
    text.contains(char::REPLACEMENT_CHARACTER).then_some(note)
}

pub(crate) fn read_up_to(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The kinds of file that every provider takes. One of another kind, or under a wrong label, would
/// make the provider refuse each later request of the conversation.
pub(crate) fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        [b'%', b'P', b'D', b'F', b'-', ..] => Some(PDF),
        _ => None,
    }
}

pub(crate) fn media_limit(media_type: &str) -> usize {
    if media_type == PDF { 20 * MIB } else { 5 * MIB }
}

pub(crate) fn media(media_type: &str, bytes: &[u8]) -> io::Result<File> {
    let limit = media_limit(media_type);
    if bytes.len() > limit {
        let limit = limit / MIB;
        return Err(io::Error::other(format!("it is over the {limit} MiB limit for {media_type}")));
    }
    Ok(File::new(media_type, BASE64_STANDARD.encode(bytes)))
}

/// Turns pieces of a stream into text, keeping whole a character that is split between two.
pub(crate) struct TextStream(Decoder);

impl TextStream {
    pub(crate) fn new(encoding: &'static encoding_rs::Encoding) -> Self {
        Self(encoding.new_decoder_with_bom_removal())
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) -> String {
        self.decode(bytes, false)
    }

    pub(crate) fn finish(mut self) -> String {
        self.decode(&[], true)
    }

    fn decode(&mut self, bytes: &[u8], last: bool) -> String {
        let room = self.0.max_utf8_buffer_length(bytes.len()).unwrap_or_default();
        let mut text = String::with_capacity(room);
        let _ = self.0.decode_to_string(bytes, &mut text, last);
        text
    }
}
