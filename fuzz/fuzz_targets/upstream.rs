//! Any response of an outside agent, in any format.
//!
//! The first byte picks the format, the second the size of a read, and the rest is the body.

#![no_main]

#[path = "../../crates/upstream/tests/it/soundness.rs"]
mod soundness;

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};
use runstream_fuzz::block_on;
use runstream_testkit::sample_frames;
use runstream_upstream::Format;

fn format(byte: u8) -> Format {
    Format::ALL[usize::from(byte) % Format::ALL.len()]
}

fuzz_target!(|data: &[u8]| -> Corpus {
    let [choice, read, body @ ..] = data else { return Corpus::Reject };
    block_on(soundness::check(format(*choice), body, usize::from(*read) + 1));
    Corpus::Keep
});

// Now and then it starts afresh from a well-formed response that lacks one frame, so it needs no
// corpus to begin with.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if !seed.is_multiple_of(512) {
        return fuzzer_mutate(data, size, max_size);
    }
    let [_, _, choice, left_out] = seed.to_le_bytes();
    let frames = sample_frames(format(choice).name()).into_iter().enumerate();
    let body: String = frames.filter(|it| it.0 != usize::from(left_out % 32)).map(|it| it.1).collect();
    let fresh = [&[choice, left_out], body.as_bytes()].concat();
    let size = fresh.len().min(max_size);
    data[..size].copy_from_slice(&fresh[..size]);
    size
});
