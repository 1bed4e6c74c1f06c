//! Images, fitted to what a provider takes.

use std::io::Cursor;

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{
    DynamicImage, Frame, GenericImageView, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba,
    RgbaImage,
    codecs::{gif::GifEncoder, jpeg::JpegEncoder},
};
use runstream_agent::Model;
use runstream_models::Profile;
use runstream_protocol::File;
use runstream_testkit::{MockUpstream, check_request};
use serde_json::{Value, json};

use crate::{
    asking::{Asking, step},
    support::provider,
};

fn file(image: impl Into<DynamicImage>, format: ImageFormat) -> File {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    File::new(format.to_mime_type(), BASE64_STANDARD.encode(bytes.into_inner()))
}

pub(crate) fn png(width: u32, height: u32) -> File {
    file(RgbImage::new(width, height), ImageFormat::Png)
}

/// Transparent on the left, and on the right what no format can compress.
fn noise(side: u32, mut state: u32) -> File {
    let pixels = RgbaImage::from_fn(side, side, |x, _| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let [_, red, green, blue] = state.to_le_bytes();
        if x < side / 2 { Rgba([0; 4]) } else { Rgba([red, green, blue, 255]) }
    });
    file(pixels, ImageFormat::Png)
}

fn decoded(file: &File) -> DynamicImage {
    let format = ImageFormat::from_mime_type(&file.media_type).unwrap();
    let bytes = BASE64_STANDARD.decode(&file.data).unwrap();
    image::load_from_memory_with_format(&bytes, format).unwrap()
}

/// What Claude is sent for a tool's result with these images: the result, and the images in it.
async fn sent(profile: Value, images: Vec<File>) -> (Value, Vec<File>) {
    let mut asking = Asking::new();
    asking.messages.extend(step("a", "echo", "Here", images));
    let profile = Profile::from_json(profile).unwrap();
    let model = |mock: &_| provider("anthropic", mock).model("m").unwrap().profile(profile);
    let body = asking.of_model(model).await;
    let blocks = body["messages"][2]["content"][0]["content"].as_array().unwrap();
    let files = blocks[1..].iter().map(|block| {
        let field = |name: &str| block["source"][name].as_str().unwrap();
        File::new(field("media_type"), field("data"))
    });
    let files = files.collect();
    (body, files)
}

async fn fitted(profile: Value, image: File) -> File {
    sent(profile, vec![image]).await.1.remove(0)
}

#[tokio::test]
async fn an_image_that_fits_or_cannot_be_read_goes_as_it_is() {
    for image in [png(8_000, 4), File::new("image/png", "not base64")] {
        assert_eq!(fitted(json!({}), image.clone()).await, image);
    }
    let mut cut = noise(100, 4);
    cut.data.truncate(400);
    assert_eq!(fitted(json!({"images": {"side": 50}}), cut.clone()).await, cut);
}

#[tokio::test]
async fn a_long_side_is_shortened_and_more_so_among_many_images() {
    assert_eq!(decoded(&fitted(json!({}), png(10_000, 5)).await).dimensions(), (8_000, 4));
    for (count, size) in [(20, (4, 4_000)), (21, (2, 2_000))] {
        let (mut body, images) = sent(json!({}), vec![png(4, 4_000); count]).await;
        assert_eq!((images.len(), decoded(&images[0]).dimensions()), (count, size));
        body["messages"][2]["content"][0]["content"][1]["source"]["data"] =
            png(4, 4_000).data.into();
        assert_eq!(check_request("anthropic", &body).is_ok(), count == 20);
    }
}

#[tokio::test]
async fn too_many_bytes_become_a_jpeg_on_white_and_then_fewer_pixels() {
    for (bytes, keeps_its_pixels) in [(30_000, true), (4_000, false)] {
        let image = fitted(json!({"images": {"bytes": bytes}}), noise(160, 1)).await;
        assert!(image.data.len() <= bytes && image.media_type == "image/jpeg");
        let image = decoded(&image);
        assert_eq!(image.width() == 160, keeps_its_pixels);
        assert!(image.get_pixel(0, 0).0.iter().all(|channel| *channel > 245));
    }
}

#[tokio::test]
async fn the_images_of_a_request_fit_its_limits_together() {
    let images = vec![png(1, 1), png(2, 2), noise(200, 2), noise(200, 3)];
    let limits = json!({"images": {"total_bytes": 100_000, "count": 3}});
    assert!(images[2].data.len() > 60_000);
    let (body, sent) = sent(limits, images.clone()).await;
    assert!(sent.iter().map(|image| image.data.len()).sum::<usize>() <= 100_000);
    assert_eq!((sent.len(), &sent[0]), (3, &images[1]));
    assert!(body.to_string().contains("(image/png) is left out"));
}

#[tokio::test]
async fn a_photograph_is_turned_the_right_way_up() {
    let left_is_white = RgbImage::from_fn(64, 32, |x, _| Rgb([if x < 32 { 255 } else { 0 }; 3]));
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new(&mut bytes);
    // One tag: the orientation, which is a quarter turn clockwise.
    let exif = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    left_is_white.write_with_encoder(encoder).unwrap();
    let photograph = File::new("image/jpeg", BASE64_STANDARD.encode(bytes));
    for side in [64, 32] {
        let image = decoded(&fitted(json!({"images": {"side": side}}), photograph.clone()).await);
        assert_eq!(image.dimensions(), (side / 2, side));
        assert!(image.get_pixel(2, 2)[0] > 200 && image.get_pixel(2, side - 2)[0] < 50);
    }
}

#[tokio::test]
async fn an_image_gets_a_format_that_is_taken_and_its_true_label() {
    let red = || RgbaImage::from_pixel(4, 4, Rgba([255, 0, 0, 255]));
    let mut animation = Vec::new();
    let frames = [red(), RgbaImage::new(4, 4)].map(Frame::new);
    GifEncoder::new(&mut animation).encode_frames(frames).unwrap();
    let mut mislabelled = file(red(), ImageFormat::WebP);
    mislabelled.media_type = "image/jpeg".into();
    for (profile, image, media_type) in [
        (json!({}), file(red(), ImageFormat::Gif), "image/gif"),
        (json!({}), File::new("image/gif", BASE64_STANDARD.encode(animation)), "image/png"),
        (json!({}), mislabelled, "image/webp"),
        (json!({"files": ["image/png"]}), file(red(), ImageFormat::WebP), "image/png"),
        (json!({"files": ["image/jpeg"]}), file(red(), ImageFormat::Gif), "image/jpeg"),
    ] {
        let image = fitted(profile, image).await;
        assert!(image.media_type == media_type && decoded(&image).get_pixel(1, 1)[0] > 245);
    }
}

#[tokio::test]
async fn an_image_that_declares_a_huge_size_is_not_decoded() {
    let gif = file(RgbaImage::new(1, 1), ImageFormat::Gif);
    let mut bytes = BASE64_STANDARD.decode(gif.data).unwrap();
    bytes[6..10].fill(0xff);
    let huge = File::new("image/gif", BASE64_STANDARD.encode(bytes));
    let mut asking = Asking::new();
    asking.messages[0].parts.push(huge.clone().into());
    assert!(asking.of("openai", "m").await.to_string().contains(&huge.data));
}

#[test]
fn a_model_accepts_the_files_that_it_takes_or_that_can_be_converted() {
    let mock = MockUpstream::start([]);
    for (preset, name, media_type, accepted) in [
        ("gemini", "m", "image/gif", true),
        ("gemini", "m", "audio/mpeg", true),
        ("openai", "gpt-5", "application/pdf", true),
        ("openai", "gpt-5", "audio/mpeg", false),
        ("anthropic", "m", "image/heic", false),
        ("ollama", "m", "application/pdf", false),
        ("groq", "openai/gpt-oss-120b", "image/png", false),
        ("deepseek", "deepseek-chat", "image/png", false),
    ] {
        let model = provider(preset, &mock).model(name).unwrap();
        assert_eq!(model.accepts(&File::new(media_type, "AA==")), accepted, "{name} {media_type}");
        assert!(!model.accepts(&File::new(media_type, "")));
    }
}
