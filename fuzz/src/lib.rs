//! What the targets share.

use tokio::runtime::{Builder, Runtime};

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(work))
}

/// Strings these pieces together with any other text. A byte from 128 on picks a piece.
pub fn compose(bytes: &[u8], pieces: &[&str]) -> String {
    bytes.iter().fold(String::new(), |mut text, &byte| {
        match byte.checked_sub(128) {
            Some(number) => text.push_str(pieces[usize::from(number) % pieces.len()]),
            None => text.push(byte.into()),
        }
        text
    })
}
