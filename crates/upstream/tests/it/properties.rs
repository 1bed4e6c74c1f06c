//! Well-formed responses, with frames dropped, repeated and moved, and cut at any byte.

use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};
use runstream_agent::{UpstreamEvent, UpstreamRequest};
use runstream_testkit::sample_frames;
use runstream_upstream::Format;

use crate::soundness;

#[test]
fn a_response_is_whole_only_with_its_end() {
    for format in Format::ALL {
        let frames = sample_frames(format.name());
        let last = |body: &[u8]| format.play(&UpstreamRequest::new(&[]), [body]).pop().unwrap();
        let whole = last(frames.concat().as_bytes());
        assert!(matches!(whole, Ok(UpstreamEvent::Finish(_))), "{format}: {whole:?}");
        let start = frames[..frames.len() / 2].concat();
        for length in frames[0].len()..start.len() {
            let error = last(&start.as_bytes()[..length]).unwrap_err();
            assert_eq!(error.code, "interrupted", "{format} at {length}: {error:?}");
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_damage_leaves_a_sound_log(
        format in prop::sample::select(Format::ALL),
        edits in prop::collection::vec(any::<(Index, Index, bool, bool)>(), 0..4),
        cut in prop::option::weighted(0.2, any::<Index>()),
        read in 1..64_usize,
    ) {
        let mut frames = sample_frames(format.name());
        for (from, to, keeps, puts) in edits {
            let from = from.index(frames.len());
            let frame = if keeps { frames[from].clone() } else { frames.remove(from) };
            if puts {
                frames.insert(to.index(frames.len()), frame);
            }
        }
        let mut body = frames.concat().into_bytes();
        body.truncate(cut.map_or(usize::MAX, |cut| cut.index(body.len())));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(soundness::check(format, &body, read));
    }
}
