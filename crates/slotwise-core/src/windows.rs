use std::ops::Range;

/// A part of a long text that a model reads at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The units that it holds.
    pub units: Range<usize>,
    /// The values that start in this range are its to report. These ranges tile the text.
    pub owned: Range<usize>,
}

/// Covers units of the given sizes with windows of at most `limit`, or one unit, that overlap by about half.
pub fn windows(sizes: &[usize], limit: usize) -> Vec<Window> {
    let reach = |start: usize, limit: usize| {
        let totals = sizes[start..].iter().scan(0, |total, size| {
            *total += size;
            Some(*total)
        });
        start + totals.take_while(|&total| total <= limit).count().max(1)
    };
    let (mut windows, mut start, mut owned_from) = (Vec::new(), 0, 0);
    while owned_from < sizes.len() {
        let (end, next) = (reach(start, limit), reach(start, limit / 2));
        // A value runs to the right of its start, so that side of the overlap gets more room.
        let owned_to = if end == sizes.len() { end } else { (next + (end - next) / 3).max(owned_from) };
        windows.push(Window { units: start..end, owned: owned_from..owned_to });
        (start, owned_from) = (next, owned_to);
    }
    windows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_short_text_is_one_window() {
        assert_eq!(windows(&[1, 2, 1], 4), [Window { units: 0..3, owned: 0..3 }]);
        assert_eq!(windows(&[], 4), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn windows_fit_and_own_every_unit_once(sizes in prop::collection::vec(1..9usize, 0..200), limit in 1..40usize) {
            let mut next = 0;
            for Window { units, owned } in windows(&sizes, limit) {
                prop_assert!(units.len() == 1 || sizes[units.clone()].iter().sum::<usize>() <= limit);
                prop_assert!(owned.start == next && units.start <= owned.start && owned.end <= units.end);
                next = owned.end;
            }
            prop_assert_eq!(next, sizes.len());
        }
    }
}
