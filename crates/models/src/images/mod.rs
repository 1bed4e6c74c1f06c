//! Fits a request's images to a provider's limits. The log keeps the originals.

mod cache;
mod convert;

use std::{num::NonZero, sync::Arc};

use runstream_protocol::{File, Message, PartKind};
use tokio::{sync::Semaphore, task::spawn_blocking};

use self::convert::{Bounds, FORMATS, Fitted};
use crate::profile::Traits;

/// How many images a process decodes at once, which bounds the memory that they take.
static DECODERS: Semaphore = Semaphore::const_new(2);
/// No image is made smaller than this for the sake of the others.
const SMALLEST_SHARE: usize = 32 * 1024;

/// Whether the file is an image that can be given a format which the model takes.
pub(crate) fn can_convert(traits: &Traits, file: &File) -> bool {
    is_readable(file) && (traits.takes_file("image/png") || traits.takes_file("image/jpeg"))
}

fn is_readable(file: &File) -> bool {
    let media_type = file.media_type.as_str();
    media_type == "image/jpg" || FORMATS.iter().any(|format| format.to_mime_type() == media_type)
}

/// An image that cannot be fitted stays as it is, for the provider to judge.
pub(crate) async fn fit(traits: &Traits, messages: &mut Arc<Vec<Message>>) {
    if !messages.iter().flat_map(Message::files).any(|file| can_convert(traits, file)) {
        return;
    }
    let parts = Arc::make_mut(messages).iter_mut().flat_map(|message| &mut message.parts);
    let files = parts.flat_map(|part| match &mut part.kind {
        PartKind::File(file) => std::slice::from_mut(file),
        PartKind::ToolResult(result) => result.files.as_mut_slice(),
        _ => &mut [],
    });
    let mut images: Vec<_> = files.filter(|file| can_convert(traits, file)).collect();
    let limits = traits.images;
    let surplus = images.len().saturating_sub(limits.count.map_or(usize::MAX, NonZero::get));
    // A file with no content is sent as a note.
    images.drain(..surplus).for_each(|oldest| oldest.data.clear());

    let are_many = limits.many.is_some_and(|many| images.len() > many);
    let sides = [limits.side, limits.side_of_many.filter(|_| are_many)];
    let side = sides.into_iter().flatten().min().map_or(u32::MAX, NonZero::get);
    // Halving keeps the bound, and so the images and the provider's cache, the same for many steps.
    let mut bytes = limits.bytes.map_or(1 << 30, NonZero::get);
    let total = |each: usize| images.iter().map(|it| it.data.len().min(each)).sum::<usize>();
    while bytes > SMALLEST_SHARE && limits.total_bytes.is_some_and(|most| total(bytes) > most.get())
    {
        bytes /= 2;
    }
    let formats = FORMATS.map(|format| traits.takes_file(format.to_mime_type()));
    for image in images {
        if let Some(fitted) = fitted(image, Bounds { side, bytes, formats }).await {
            image.media_type = fitted.media_type.into();
            fitted.data.iter().for_each(|data| image.data.clone_from(data));
        }
    }
}

async fn fitted(image: &File, bounds: Bounds) -> Option<Arc<Fitted>> {
    let key = cache::key(&image.data, bounds);
    if let Some(known) = cache::get(key) {
        return known;
    }
    // An image that needs no work does not wait behind those that do.
    let data = image.data.clone();
    let (kept, data) = spawn_blocking(move || (convert::keep(&data, bounds), data)).await.ok()?;
    if let Some(kept) = kept.map(Arc::new) {
        cache::put(key, Some(kept.clone()));
        return Some(kept);
    }
    let turn = DECODERS.acquire().await.ok()?;
    let work = move || {
        let _turn = turn;
        // Another request may have had the same image while this one waited.
        cache::get(key).unwrap_or_else(|| {
            let fitted = convert::fit(&data, bounds).map(Arc::new);
            cache::put(key, fitted.clone());
            fitted
        })
    };
    spawn_blocking(work).await.ok()?
}
