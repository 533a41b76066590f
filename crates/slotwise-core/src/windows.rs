use std::ops::Range;

/// A part of a long text that a model reads at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The units that it holds.
    pub units: Range<usize>,
    /// Where its values count. One that touches a cut may be a fragment, and lies whole in a neighbour.
    pub trusted: Range<usize>,
}

/// Covers units of the given `sizes` with windows of at most `limit`, or of one unit.
///
/// A text that does not fit is cut at `sentence_ends`, since models learn from sentences. A sentence that does not
/// fit is read in windows that overlap by about two thirds.
pub fn windows(sizes: &[usize], sentence_ends: impl Iterator<Item = usize>, limit: usize) -> Vec<Window> {
    let reach = |start: usize, limit: usize| {
        let totals = sizes[start..].iter().scan(0, |total, size| {
            *total += size;
            Some(*total)
        });
        start + totals.take_while(|&total| total <= limit).count().max(1)
    };
    let (mut windows, mut first, fits) = (Vec::new(), 0, reach(0, limit) >= sizes.len());
    for last in sentence_ends.filter(|_| !fits).chain([sizes.len()]) {
        // A model with a wide window has learnt from passages, so short sentences stay together.
        if last <= first || (last < sizes.len() && last < reach(first, limit / 8)) {
            continue;
        }
        for start in std::iter::successors(Some(first), |&start| Some(reach(start, limit / 3))) {
            let (end, next) = (reach(start, limit).min(last), reach(start, limit / 3));
            let seen_before = windows.last().is_some_and(|before: &Window| before.trusted.end > start);
            let seen_after = end < last && next + 1 < end;
            windows.push(Window {
                units: start..end,
                trusted: start + usize::from(seen_before)..end - usize::from(seen_after),
            });
            if end == last {
                break;
            }
        }
        first = last;
    }
    windows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_text_is_cut_only_if_it_does_not_fit_and_then_between_sentences() {
        let cut = |sizes: &[usize], limit| {
            Vec::from_iter(windows(sizes, [3].into_iter(), limit).into_iter().map(|window| window.units))
        };
        assert_eq!(cut(&[1; 12], 12), vec![0..12; 1]);
        assert_eq!(cut(&[1; 12], 9), [0..3, 3..12]);
        assert_eq!(cut(&[1; 12], 6), [0..3, 3..9, 5..11, 7..12]);
        assert_eq!(cut(&[], 4), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn windows_fit_and_every_unit_is_trusted_somewhere(
            sizes in prop::collection::vec(1..9usize, 0..200),
            limit in 1..40usize,
            sentence in 1..60usize,
        ) {
            let mut trusted = vec![false; sizes.len()];
            for window in windows(&sizes, (0..sizes.len()).step_by(sentence), limit) {
                prop_assert!(window.units.len() == 1 || sizes[window.units].iter().sum::<usize>() <= limit);
                window.trusted.for_each(|unit| trusted[unit] = true);
            }
            prop_assert!(trusted.into_iter().all(|trusted| trusted));
        }
    }
}
