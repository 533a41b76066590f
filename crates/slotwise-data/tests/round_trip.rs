//! Seeded properties of the writers, the readers and the sampler.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use slotwise_core::{Example, Span, Tagged};
use slotwise_data::{Content, Format, ReadOptions, Writer, count_slots, read_from, sample};

/// Sentences of words drawn from `word`, joined by single spaces.
fn examples(word: &'static str) -> impl Strategy<Value = Vec<Example>> {
    let slot = prop::sample::select(vec!["city", "from-city", "Restaurant Name", "価格", "a:b)"]);
    let chunk = (prop::collection::vec(word, 1..3), prop::option::of(slot));
    let intent = prop::option::of(prop::sample::select(vec!["book", "yes", "a: b"]));
    let example = (prop::collection::vec(chunk, 1..5), intent).prop_map(|(chunks, intent)| {
        let mut example = Example { intent: intent.map(Into::into), ..Example::default() };
        for (words, slot) in chunks {
            example.text += if example.text.is_empty() { "" } else { " " };
            let start = example.text.len();
            example.text += &words.join(" ");
            example.spans.extend(slot.map(|slot| Span::new(slot, start..example.text.len())));
        }
        example
    });
    prop::collection::vec(example, 1..6)
}

const PRINTABLE: &str = "[a-cé🍕价#\"'=@,;:(){}\\\\-]{1,4}";
const AWKWARD: &str = "[a🍕\\[]([\\[\\](){}:\"\t\r\n \u{a0}\u{1}\u{2028}]{0,3}[b\\]])?";

fn write(examples: &[Example], format: &str) -> (Vec<u8>, Vec<String>) {
    let (mut bytes, format) = (Vec::new(), format.parse().unwrap());
    let mut writer = Writer::new(&mut bytes, format, Content::of(examples, format, Default::default()));
    examples.iter().for_each(|example| writer.write(example).unwrap());
    let notices = writer.finish().unwrap();
    (bytes, notices)
}

fn read(bytes: &[u8], format: Option<&str>) -> Result<Vec<Example>, String> {
    let options = ReadOptions { format: format.map(|name| name.parse().unwrap()), ..Default::default() };
    read_from(Path::new("data"), bytes, &options)
        .map(|dataset| dataset.examples)
        .map_err(|error| error.to_string())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_output_is_recognised_and_reads_back(examples in examples(PRINTABLE)) {
        for format in slotwise_data::OutputFormat::names() {
            prop_assert_eq!(read(&write(&examples, format).0, None), Ok(examples.clone()), "{}", format);
        }
    }

    #[test]
    fn what_does_not_read_back_is_reported(examples in examples(AWKWARD)) {
        for format in slotwise_data::OutputFormat::names() {
            let (bytes, notices) = write(&examples, format);
            let is_lossy = ["conll", "rasa", "csv"].contains(&format);
            if !is_lossy || notices.iter().all(|notice| notice.contains("no_intent")) {
                prop_assert_eq!(read(&bytes, Some(format)), Ok(examples.clone()), "{}", format);
            }
        }
    }

    #[test]
    fn native_output_is_tagged_as_json(mut examples in examples(AWKWARD), score in 0f32..1.0) {
        for span in examples.iter_mut().flat_map(|example| &mut example.spans) {
            (span.score, span.canonical) = (Some(score), Some("x".into()));
        }
        let line = |example: &Example| serde_json::to_string(&Tagged::from(example.clone())).unwrap() + "\n";
        prop_assert_eq!(write(&examples, "jsonl").0, examples.iter().map(line).collect::<String>().into_bytes());
    }

    #[test]
    fn noise_gives_valid_examples_or_an_error(text in "([\\[\\](){}:,;\"#\t\n é]|O|B-x|nlu:|word,tag| <=> ){0,30}") {
        for format in Format::names().map(Some).chain([None]) {
            prop_assert!(read(text.as_bytes(), format).iter().flatten().all(|example| example.check().is_ok()));
        }
    }

    #[test]
    fn a_sample_covers_every_slot_with_no_sentence_to_spare(pool in examples("a"), shots in 1usize..4, seed: u64) {
        let covers = |support: &[Example]| count_slots(&pool).iter().all(|(slot, all)| {
            count_slots(support).get(slot).is_some_and(|count| count.spans >= shots.min(all.spans))
        });
        let support = sample(&pool, shots, seed);
        prop_assert!(covers(&support));
        for dropped in 0..support.len() {
            prop_assert!(!covers(&[&support[..dropped], &support[dropped + 1..]].concat()));
        }
    }
}
