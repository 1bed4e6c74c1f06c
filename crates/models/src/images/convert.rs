//! Fits one image. This takes long, so it runs off the async threads.

use std::{io::Cursor, num::NonZero};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{
    AnimationDecoder, DynamicImage, ImageDecoder,
    ImageFormat::{self, Gif, Jpeg, Png, WebP},
    ImageReader, Limits,
    codecs::{gif::GifDecoder, jpeg::JpegEncoder},
    metadata::Orientation,
};

pub(super) const FORMATS: [ImageFormat; 4] = [Png, Jpeg, WebP, Gif];
/// A small file can declare any size, so this is checked before a pixel is decoded.
const MOST_DECODED_BYTES: u64 = 384 << 20;
const JPEG_QUALITY: u8 = 85;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Bounds {
    pub(super) side: u32,
    /// Of the base64 text.
    pub(super) bytes: usize,
    /// Which of [`FORMATS`] the model takes.
    pub(super) formats: [bool; 4],
}

impl Bounds {
    fn takes(self, format: ImageFormat) -> bool {
        FORMATS.into_iter().zip(self.formats).any(|known| known == (format, true))
    }
}

pub(super) struct Fitted {
    /// What the content is, whatever the file was called.
    pub(super) media_type: &'static str,
    /// `None` if the content fits as it is.
    pub(super) data: Option<String>,
}

/// An image whose header has been read.
struct Opened<D> {
    decoder: D,
    format: ImageFormat,
    /// Providers ignore the tag that says which way up a photograph is.
    orientation: Orientation,
    fits: bool,
}

fn open(bytes: &[u8], bounds: Bounds) -> Option<Opened<impl ImageDecoder>> {
    let format = image::guess_format(bytes).ok()?;
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits());
    let mut decoder = reader.into_decoder().ok()?;
    let (width, height) = decoder.dimensions();
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let fits = width.max(height) <= bounds.side
        && bytes.len().div_ceil(3) * 4 <= bounds.bytes
        && bounds.takes(format)
        && orientation == Orientation::NoTransforms;
    Some(Opened { decoder, format, orientation, fits })
}

/// What [`fit`] would give, if the header alone shows that the image can stay as it is.
pub(super) fn keep(data: &str, bounds: Bounds) -> Option<Fitted> {
    let bytes = BASE64_STANDARD.decode(data).ok()?;
    let Opened { format, fits, .. } = open(&bytes, bounds)?;
    (fits && format != Gif).then(|| Fitted { media_type: format.to_mime_type(), data: None })
}

pub(super) fn fit(data: &str, bounds: Bounds) -> Option<Fitted> {
    let bytes = BASE64_STANDARD.decode(data).ok()?;
    let Opened { decoder, format, orientation, fits } = open(&bytes, bounds)?;
    if fits && !(format == Gif && is_animated(&bytes)) {
        return Some(Fitted { media_type: format.to_mime_type(), data: None });
    }
    if decoder.total_bytes() > MOST_DECODED_BYTES {
        return None;
    }
    let mut image = DynamicImage::from_decoder(decoder).ok()?;
    if image.width().max(image.height()) > bounds.side {
        image = image.thumbnail(bounds.side, bounds.side);
    }
    image.apply_orientation(orientation);

    // Text and lines stay sharp in PNG, so only a photograph goes straight to JPEG.
    let mut as_png = bounds.takes(Png) && (format != Jpeg || !bounds.takes(Jpeg));
    loop {
        let data = BASE64_STANDARD.encode(if as_png { png(&image) } else { jpeg(&image) }?);
        if data.len() <= bounds.bytes {
            let media_type = if as_png { Png } else { Jpeg }.to_mime_type();
            return Some(Fitted { media_type, data: Some(data) });
        }
        if as_png && bounds.takes(Jpeg) {
            as_png = false;
            continue;
        }
        let scale = (bounds.bytes as f64 / data.len() as f64).sqrt() * 0.9;
        let side = NonZero::new((f64::from(image.width().max(image.height())) * scale) as u32)?;
        image = image.thumbnail(side.get(), side.get());
    }
}

fn limits() -> Limits {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MOST_DECODED_BYTES);
    limits
}

/// OpenAI refuses an animation, and the others read only its first frame.
fn is_animated(gif: &[u8]) -> bool {
    GifDecoder::new(Cursor::new(gif)).is_ok_and(|mut decoder| {
        decoder.set_limits(limits()).is_ok()
            && decoder.into_frames().map_while(Result::ok).nth(1).is_some()
    })
}

fn png(image: &DynamicImage) -> Option<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, Png).ok()?;
    Some(bytes.into_inner())
}

fn jpeg(image: &DynamicImage) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let encoder = JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY);
    let written = match image.color().has_alpha() {
        true => on_white(image).write_with_encoder(encoder),
        false => image.write_with_encoder(encoder),
    };
    written.ok().map(|()| bytes)
}

/// JPEG has no transparency, and dark lines on nothing would become dark lines on black.
fn on_white(image: &DynamicImage) -> DynamicImage {
    let mut pixels = image.to_rgba8();
    for [red, green, blue, alpha] in pixels.pixels_mut().map(|pixel| &mut pixel.0) {
        for channel in [red, green, blue] {
            *channel = 255 - (u16::from(255 - *channel) * u16::from(*alpha) / 255) as u8;
        }
    }
    DynamicImage::from(pixels).into_rgb8().into()
}
