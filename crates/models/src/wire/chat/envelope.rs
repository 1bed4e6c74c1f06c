//! Skips the fields that a server repeats before `choices` in every chunk. They are most of its
//! bytes, and none of them is read.

const CHOICES: &str = "\"choices\":";
const LONGEST: usize = 1024;
/// How many envelopes may be learnt with none of them coming again.
const PATIENCE: u8 = 3;

#[derive(Default)]
pub(super) struct Envelope {
    /// A chunk's text up to and with its top-level `"choices":`.
    known: String,
    misses: u8,
    shortened: String,
}

impl Envelope {
    /// A chunk with the same meaning as `chunk`, and shorter if its envelope has been seen before.
    ///
    /// `says_nothing` must tell whether a text parses as a chunk with no field that is read. It is
    /// asked of the envelope closed by an empty `choices`, which is JSON only if that key is at the
    /// top level.
    pub(super) fn strip<'a>(
        &'a mut self,
        chunk: &'a str,
        says_nothing: fn(&str) -> bool,
    ) -> &'a str {
        match chunk.strip_prefix(&self.known).filter(|_| !self.known.is_empty()) {
            Some(rest) if rest.len() > LONGEST => chunk,
            Some(rest) => {
                self.misses = 0;
                self.shortened.clear();
                self.shortened.extend(["{", CHOICES, rest]);
                &self.shortened
            }
            None => {
                if self.misses < PATIENCE {
                    self.misses += 1;
                    self.learn(chunk, says_nothing);
                }
                chunk
            }
        }
    }

    fn learn(&mut self, chunk: &str, says_nothing: fn(&str) -> bool) {
        let Some(at) = chunk.find(CHOICES).filter(|at| *at <= LONGEST) else { return };
        let envelope = &chunk[..at + CHOICES.len()];
        if envelope[..at].ends_with(',') && says_nothing(&format!("{envelope}[]}}")) {
            self.known = envelope.into();
        }
    }
}
