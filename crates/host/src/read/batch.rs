use runstream_store::Lines;

/// Committed events of one run, in order, as they are written on the wire. Readers share the bytes.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Apart from the rest, so that the usual batch needs no allocation.
    first: Lines,
    rest: Vec<Lines>,
    len: usize,
    byte_len: usize,
}

impl Batch {
    /// Each event's `seq`, and its JSON on one line.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let parts = std::iter::once(&self.first).chain(&self.rest);
        parts.flat_map(Lines::iter).map(|line| (line.seq, line.json))
    }

    /// How many events there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A little more than the size of all the JSON.
    pub fn byte_len(&self) -> usize {
        self.byte_len
    }

    /// Adds events until there are `limit`, and gives the `seq` of the last one added.
    pub(crate) fn fill(&mut self, lines: &Lines, limit: usize) -> u64 {
        let room = (limit - self.len) as u64;
        let lines = lines.slice(lines.after(), lines.after().saturating_add(room));
        let last = lines.last();
        self.len += lines.len();
        self.byte_len += lines.bytes().len();
        match self.first.is_empty() {
            true => self.first = lines,
            false => self.rest.push(lines),
        }
        last
    }
}
