use std::collections::HashMap;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use slotwise_core::Example;

/// Why cross-validation could not go on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum FoldError {
    #[error(
        "cannot cut {sentences} different sentences into {folds} folds; there must be from 2 to one a sentence"
    )]
    Folds { folds: usize, sentences: usize },
    #[error("a fold of {sentences} sentences got {predictions} predictions")]
    Predictions { sentences: usize, predictions: usize },
}

/// Predicts every example with a model that has not seen it, and returns the predictions in the same order.
///
/// `predict` is called once a fold with the training and the test examples. Copies of a sentence share a
/// fold, so that none is tested on after being trained on.
pub fn cross_validate<E: From<FoldError>>(
    examples: &[Example],
    folds: usize,
    seed: u64,
    mut predict: impl FnMut(&[Example], &[Example]) -> Result<Vec<Example>, E>,
) -> Result<Vec<Example>, E> {
    let mut order: Vec<usize> = (0..examples.len()).collect();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    let (mut ranks, mut rank_of) = (HashMap::new(), vec![0; examples.len()]);
    for index in order {
        let next = ranks.len();
        rank_of[index] = *ranks.entry(examples[index].text.trim().to_lowercase()).or_insert(next);
    }
    if !(2..=ranks.len()).contains(&folds) {
        return Err(FoldError::Folds { folds, sentences: ranks.len() }.into());
    }

    let mut predictions = vec![Example::default(); examples.len()];
    let pick = |indices: &[usize]| indices.iter().map(|&index| examples[index].clone()).collect::<Vec<_>>();
    for fold in 0..folds {
        let (test, train): (Vec<usize>, Vec<usize>) =
            (0..examples.len()).partition(|&index| rank_of[index] % folds == fold);
        let predicted = predict(&pick(&train), &pick(&test))?;
        if predicted.len() != test.len() {
            return Err(FoldError::Predictions { sentences: test.len(), predictions: predicted.len() }.into());
        }
        test.into_iter().zip(predicted).for_each(|(index, example)| predictions[index] = example);
    }
    Ok(predictions)
}
