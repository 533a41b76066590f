//! A forward and a backward LSTM language model over words. They share nothing.

use candle_core::Tensor;
use slotwise_core::{Example, Units};
use slotwise_method::{Course, Task, WINDOW_TOKENS, items};
use slotwise_nn::{Adapter, Error, Lists, Loss, Parameter, Result, fit, log_softmax_at, select};

use crate::Design;
use crate::layers::{Builder, Direction, Noise, beside};
use crate::recurrence::{Cell, Steps};
use crate::vocabulary::{Index, Vocabulary, count_words};

const WORD_WIDTH: usize = 128;
const HIDDEN: usize = 256;
/// The width of both directions' states together.
pub const WIDTH: usize = 2 * HIDDEN;
/// The output layer is most of the cost of training.
const MAX_WORDS: usize = 6000;

pub struct LanguageModel {
    index: Index,
    ways: [(Tensor, Direction); 2],
}

impl LanguageModel {
    pub fn new(builder: &mut Builder, vocabulary: &Vocabulary) -> Result<Self> {
        let mut way = |name: &str| -> Result<_> {
            let table = builder.embeddings(&format!("{name}.words"), [vocabulary.word_rows(), WORD_WIDTH])?;
            Ok((table, builder.direction(name, Cell::Lstm, [WORD_WIDTH, HIDDEN], None)?))
        };
        Ok(Self { ways: [way("lm.forward")?, way("lm.backward")?], index: vocabulary.index() })
    }

    fn run(&self, way: usize, texts: &[Vec<usize>], noise: &mut Noise) -> Result<Tensor> {
        let ((table, layer), lengths) = (&self.ways[way], Vec::from_iter(texts.iter().map(Vec::len)));
        let words = noise.apply(&select(table, texts.iter().flatten().copied())?)?;
        layer.forward(&words, None, &Steps::new(&lengths, way == 1))
    }

    /// Each direction's state once it has read the word.
    pub fn states<'a>(&self, texts: impl Iterator<Item = &'a Units<'a>>) -> Result<Tensor> {
        let texts = Vec::from_iter(texts.map(|units| self.index.words(units)));
        beside(&[self.run(0, &texts, &mut Noise(None))?, self.run(1, &texts, &mut Noise(None))?])
    }
}

/// Trains the language models on `texts`, and gives `design` their vocabulary.
pub fn train_language_model(design: &mut Design, texts: Vec<String>, course: &Course) -> Result<Adapter> {
    let Course { recipe, precision, observer, .. } = course;
    let examples = texts.into_iter().map(|text| Example { text, ..Example::default() }).collect();
    let task = [Task { slots: Vec::new(), examples }];
    let items = items(None, &task, WINDOW_TOKENS[1], observer)?;
    if items.is_empty() {
        return Err(Error::BadInput("every unlabelled sentence is blank".into()));
    }
    let mut counts = Vec::from_iter(count_words(items.iter().flat_map(|item| item.units.iter())));
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    design.lm_vocabulary = Vocabulary::default();
    design
        .lm_vocabulary
        .add_words(counts.iter().filter(|(_, count)| *count > 1).take(MAX_WORDS).map(|(word, _)| word));

    let mut builder = Builder::new(&[], *precision, Some(recipe.seed));
    let (model, kept) = (LanguageModel::new(&mut builder, &design.lm_vocabulary)?, builder.parameters.len());
    // The last output is the border of the sentence.
    let border = design.lm_vocabulary.word_rows();
    let outputs =
        [builder.dense("next", HIDDEN, border + 1)?, builder.dense("previous", HIDDEN, border + 1)?];
    let trainables = Vec::from_iter(builder.parameters.iter().map(Parameter::trainable));
    let words = Vec::from_iter(items.iter().map(|item| model.index.words(&item.units)));
    fit(&trainables, &Vec::from_iter(words.iter().map(Vec::len)), recipe, observer, |shard, rng| {
        let (texts, mut noise) = (
            Vec::from_iter(shard.iter().map(|&index| words[index].clone())),
            Noise(Some((recipe.dropout, rng))),
        );
        let chances = outputs.iter().enumerate().map(|(way, output)| {
            let mut wanted = Lists::default();
            for text in &texts {
                let bordered = [&[border], &text[..], &[border]].concat();
                bordered.windows(3).for_each(|around| wanted.push([around[2 - 2 * way]]));
            }
            let states = model.run(way, &texts, &mut noise)?;
            Ok(log_softmax_at(&output.forward(&noise.apply(&states)?)?, &wanted)?)
        });
        let chances = Tensor::cat(&chances.collect::<Result<Vec<_>>>()?, 0)?;
        Ok(Loss { count: chances.dim(0)?, sum: chances.sum_all()?.neg()? })
    })?;
    Adapter::new(&trainables[..kept], course.storage)
}
