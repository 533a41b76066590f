//! Scores, the error split and cross-validation.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use slotwise_core::{Example, Span};
use slotwise_eval::{ErrorSplit, FoldError, Report, cross_validate};

/// Each letter of `slots` labels a run of characters, and a dot none.
fn example(slots: &str) -> Example {
    let (mut spans, mut start) = (Vec::new(), 0);
    for run in slots.as_bytes().chunk_by(|a, b| a == b) {
        spans.extend((run[0] != b'.').then(|| Span::new(char::from(run[0]), start..start + run.len())));
        start += run.len();
    }
    Example::new("x".repeat(slots.len()), spans).unwrap()
}

#[test]
fn the_table_is_laid_out_as_seqevals() {
    let table = "              precision    recall  f1-score   support

           a       1.00      0.50      0.67         2
           b       0.00      0.00      0.00         0

   micro avg       0.50      0.50      0.50         2
   macro avg       0.50      0.25      0.33         2
weighted avg       1.00      0.50      0.67         2
";
    assert_eq!(Report::new(&[example("a.a")], &[example("a.b")]).to_string(), table);
}

#[test]
fn mistakes_are_told_apart() {
    let split = ErrorSplit::new(&[example("a...a.aaa.c")], &[example("..a.b.baa.c")]);
    assert_eq!(split, ErrorSplit { missed: 1, spurious: 2, wrong_slot: 1, wrong_boundary: 1 });
}

#[test]
fn each_sentence_is_predicted_once_by_a_model_that_has_not_seen_it() {
    let examples: Vec<Example> = (0..14).map(|index| example(&"a".repeat(1 + index % 7))).collect();
    let mut tested = Vec::new();
    let predicted = cross_validate(&examples, 3, 1, |train, test| {
        assert!(test.iter().all(|example| !train.contains(example)) && train.len() + test.len() == 14);
        tested.push(test.len());
        Ok::<_, FoldError>(test.to_vec())
    });
    assert_eq!((predicted.as_ref(), tested), (Ok(&examples), vec![6, 4, 4]));
    let too_many = cross_validate(&examples, 8, 1, |_, test| Ok(test.to_vec()));
    assert_eq!(too_many, Err(FoldError::Folds { folds: 8, sentences: 7 }));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_span_is_right_or_in_one_mistake(gold in "[ab.]{12}", predicted in "[ab.]{12}") {
        let (gold, predicted) = ([example(&gold)], [example(&predicted)]);
        let right = gold[0].spans.iter().filter(|span| predicted[0].spans.contains(span)).count();
        let split = ErrorSplit::new(&gold, &predicted);
        let paired = right + split.wrong_slot + split.wrong_boundary;
        prop_assert_eq!((paired + split.missed, paired + split.spurious), (gold[0].spans.len(), predicted[0].spans.len()));
        prop_assert_eq!(Report::new(&gold, &predicted).recall, right as f64 / gold[0].spans.len().max(1) as f64);
    }
}
