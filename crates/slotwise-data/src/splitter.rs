//! Cuts text into lines, and lines into cells at white space.

/// Keeps the memory for one endless line small.
pub(crate) const MAX_COLUMNS: usize = 64;

/// Finds ASCII white space 64 bytes at a time. A branch for each byte would be most of the cost of reading.
pub(crate) struct Splitter<'a> {
    text: &'a str,
    /// Where the next line starts.
    at: usize,
    /// Where the current block ends, and a bit for each of its spaces that is not yet passed.
    block_end: usize,
    spaces: u64,
}

impl<'a> Splitter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, block_end: 0, spaces: 0 }
    }

    #[inline]
    fn next_space(&mut self) -> usize {
        while self.spaces == 0 {
            let Some(rest) = self.text.as_bytes().get(self.block_end..) else { return self.text.len() };
            self.spaces = match rest.first_chunk() {
                Some(block) => space_bits(block),
                None => space_bits(&std::array::from_fn(|index| rest.get(index).copied().unwrap_or(b'x'))),
            };
            self.block_end += 64;
        }
        let space = self.block_end - 64 + self.spaces.trailing_zeros() as usize;
        self.spaces &= self.spaces - 1;
        space
    }

    /// Returns the next line, and puts its cells in `cells`.
    #[inline]
    pub fn next_line(&mut self, cells: &mut Vec<&'a str>) -> Option<&'a str> {
        let line_start = Some(self.at).filter(|&at| at < self.text.len())?;
        cells.clear();
        loop {
            let end = self.next_space();
            if end > self.at && cells.len() < MAX_COLUMNS {
                cells.push(&self.text[self.at..end]);
            }
            self.at = end + 1;
            if matches!(self.text.as_bytes().get(end), None | Some(b'\n')) {
                return Some(&self.text[line_start..end]);
            }
        }
    }
}

fn space_bits(block: &[u8; 64]) -> u64 {
    let flags = block.map(|byte| u8::from((byte == b' ') | (byte.wrapping_sub(b'\t') <= b'\r' - b'\t')));
    // The product gathers the low bits of eight bytes in its top byte.
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn agrees_with_the_standard_library(text in "[aé价🍕\u{1} \t\r\n]{0,150}") {
            let (mut splitter, mut cells) = (Splitter::new(&text), Vec::new());
            for line in text.split_terminator('\n') {
                prop_assert_eq!(splitter.next_line(&mut cells), Some(line));
                prop_assert_eq!(&cells, &line.split_ascii_whitespace().collect::<Vec<_>>());
            }
            prop_assert_eq!(splitter.next_line(&mut cells), None);
        }
    }
}
