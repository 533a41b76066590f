//! Between spans and a tag for each unit.

use slotwise_core::UnitSpan;
use slotwise_nn::Matrix;

/// How spans are written as tags. Tag 0 is `O`, and each slot's tags follow in the order of the scheme's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    /// Begin and inside.
    Bio,
    /// Begin, inside, end and single.
    Bioes,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Begin,
    Inside,
    End,
    Single,
}

impl Scheme {
    fn parts(self) -> &'static [Part] {
        match self {
            Self::Bio => &[Part::Begin, Part::Inside],
            Self::Bioes => &[Part::Begin, Part::Inside, Part::End, Part::Single],
        }
    }

    /// The number of tags for `slots` slots.
    pub fn count(self, slots: usize) -> usize {
        1 + self.parts().len() * slots
    }

    /// The slot of `tag` and its place in a value, unless it is `O`.
    pub(crate) fn meaning(self, tag: usize) -> Option<(usize, Part)> {
        let (index, parts) = (tag.checked_sub(1)?, self.parts());
        Some((index / parts.len(), parts[index % parts.len()]))
    }

    /// The tag of each of `units` units.
    pub fn tags(self, spans: &[UnitSpan], units: usize) -> Vec<usize> {
        let mut tags = vec![0; units];
        for UnitSpan { slot, units, .. } in spans {
            for unit in units.clone() {
                let part = match (unit == units.start, self == Self::Bioes && unit + 1 == units.end) {
                    (true, false) => Part::Begin,
                    (false, false) => Part::Inside,
                    (false, true) => Part::End,
                    (true, true) => Part::Single,
                };
                tags[unit] = self.count(*slot) + part as usize;
            }
        }
        tags
    }

    /// The slot of the value that may go on after `tag`.
    fn open(self, tag: usize) -> Option<usize> {
        self.meaning(tag).filter(|(_, part)| matches!(part, Part::Begin | Part::Inside)).map(|(slot, _)| slot)
    }

    /// The slot of the value that `tag` goes on with.
    fn continued(self, tag: usize) -> Option<usize> {
        self.meaning(tag).filter(|(_, part)| matches!(part, Part::Inside | Part::End)).map(|(slot, _)| slot)
    }

    /// Whether [`tags`](Self::tags) ever writes `to` after `from`.
    pub(crate) fn allows(self, from: usize, to: usize) -> bool {
        self.open(from) == self.continued(to) || (self == Self::Bio && self.continued(to).is_none())
    }

    /// Transitions that are 0, or `penalty` where the scheme has no such move.
    pub fn bans(self, slots: usize, penalty: f32) -> Matrix {
        // The borders of a sentence behave as `O`.
        let tags = Vec::from_iter((0..self.count(slots)).chain([0]));
        let cells = tags.iter().flat_map(|&from| tags.iter().map(move |&to| self.allows(from, to)));
        Matrix { data: cells.map(|allowed| if allowed { 0.0 } else { penalty }).collect(), cols: tags.len() }
    }

    /// Reads any tags, as conlleval does. A value's score is the lowest of its units' `chances`.
    pub fn spans(self, tags: &[usize], chances: &[f32]) -> Vec<UnitSpan> {
        let (mut spans, mut open) = (Vec::<UnitSpan>::new(), None);
        for (unit, (&tag, &chance)) in tags.iter().zip(chances).enumerate() {
            match (self.meaning(tag), spans.last_mut()) {
                (None, _) => {}
                (_, Some(last)) if open.is_some() && open == self.continued(tag) => {
                    (last.units.end, last.score) = (unit + 1, last.score.min(chance));
                }
                (Some((slot, _)), _) => spans.push(UnitSpan { slot, units: unit..unit + 1, score: chance }),
            }
            open = self.open(tag);
        }
        spans
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_stray_inside_tag_opens_a_value() {
        let spans = Scheme::Bio.spans(&[0, 2, 2, 4, 3, 1], &[1.0, 0.9, 0.5, 1.0, 1.0, 1.0]);
        let found = Vec::from_iter(spans.into_iter().map(|span| (span.slot, span.units, span.score)));
        assert_eq!(found, [(0, 1..3, 0.5), (1, 3..4, 1.0), (1, 4..5, 1.0), (0, 5..6, 1.0)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn exactly_the_allowed_tags_survive_a_round_trip(tags in prop::collection::vec(0..9usize, 1..4)) {
            for scheme in [Scheme::Bio, Scheme::Bioes] {
                let bordered = [&[0], &tags[..], &[0]].concat();
                let is_allowed = bordered.windows(2).all(|pair| scheme.allows(pair[0], pair[1]));
                prop_assert_eq!(scheme.tags(&scheme.spans(&tags, &[1.0; 4]), tags.len()) == tags, is_allowed);
            }
        }
    }
}
