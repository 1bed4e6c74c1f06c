//! Anthropic's limits on images, which are the tightest of the large vendors'.

use base64::{Engine, prelude::BASE64_STANDARD};
use imagesize::ImageType;
use serde_json::Value;

use super::Verdict;

/// `sources` are those of a request's image blocks. Content that is no image passes, so that a
/// test can stand in any bytes for one.
pub(super) fn check(sources: &[&Value]) -> Verdict {
    require!(sources.len() <= 100, "there are more than 100 images");
    let longest_side = if sources.len() > 20 { 2_000 } else { 8_000 };
    for source in sources {
        let data = source["data"].as_str().unwrap_or_default();
        require!(data.len() <= 5 << 20, "an image has more than 5 MB");
        let bytes = BASE64_STANDARD.decode(data).unwrap_or_default();
        let Ok(size) = imagesize::blob_size(&bytes) else { continue };
        require!(
            size.width.max(size.height) <= longest_side,
            "an image has a side of more than {longest_side} pixels"
        );
        let kind = match imagesize::image_type(&bytes) {
            Ok(ImageType::Png) => "image/png",
            Ok(ImageType::Jpeg) => "image/jpeg",
            Ok(ImageType::Gif) => "image/gif",
            _ => "image/webp",
        };
        require!(source["media_type"] == kind, "an image is {kind}, and says that it is not");
    }
    Ok(())
}
