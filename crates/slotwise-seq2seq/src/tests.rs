//! The networks against the transformers library, and decoding against its definition.

use std::path::PathBuf;

use candle_core::Tensor;
use serde::Deserialize;
use slotwise_core::{Observer, UnitSpan, Units};
use slotwise_iterative::{Answerer, Question};
use slotwise_method::{Reading, Sentence};
use slotwise_nn::{Base, BaseId, Dropout, Loader, Precision, Recipe, fit, seeded};
use slotwise_prompts::{Slot, Templates, name_slots};

use crate::forest::Forest;
use crate::inverse::{self, Cues, Decoder};
use crate::network::Network;
use crate::template::{self, Claims};
use crate::*;

const INVERSE: Method = Method::Inverse { rounds: 2, gate: 0.9, floor: 0.0 };

fn reference(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/reference").join(name)
}

fn open(name: &str) -> Result<Base> {
    // Two downloads of one file give up waiting for each other.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let folder = reference(name);
    let id = BaseId::parse(if folder.exists() { folder.to_str().unwrap() } else { name });
    Base::open(&id, &Observer::default())
}

fn design(method: Method) -> Design {
    Design { method, decoder_layers: None, templates: Templates::default() }
}

fn network(base: &Base, method: Method, precision: Precision, training_seed: Option<u64>) -> Result<Network> {
    Network::load(
        base,
        &design(method),
        &Loader { checkpoint: &base.checkpoint, adapters: &[], precision, training_seed },
    )
}

fn sentence(base: &Base, text: &str) -> Result<Sentence> {
    Sentence::new(Some(&base.tokenizer), &Units::new(text), false)
}

fn slots() -> Vec<Slot> {
    name_slots(&["arrival", "day", "departure", "time"], &Default::default()).unwrap()
}

fn relative_error(found: &Tensor, recorded: &[Vec<f32>]) -> Result<f32> {
    let found = found.to_vec2::<f32>()?;
    assert_eq!(found.len(), recorded.len());
    let pairs = found
        .iter()
        .zip(recorded)
        .flat_map(|(found, kept)| found.iter().step_by(found.len() / kept.len()).zip(kept));
    let (error, size) =
        pairs.fold((0.0, 0.0), |(error, size), (a, b)| (error + (a - b).powi(2), size + b * b));
    Ok((error / size).sqrt())
}

#[test]
fn a_tree_of_prompts_has_the_states_that_transformers_gives_each_alone() -> Result<()> {
    #[derive(Deserialize)]
    struct Recorded {
        base: String,
        sentence: String,
        prompts: Vec<String>,
        states: Vec<Vec<f32>>,
        units: Vec<Vec<f32>>,
    }
    let lines = std::fs::read_to_string(reference("states.jsonl")).unwrap();
    assert_eq!(lines.lines().count(), 5);
    for recorded in lines.lines().map(|line| serde_json::from_str::<Recorded>(line).unwrap()) {
        let base = open(&recorded.base)?;
        for (precision, tolerance) in [(Precision::F32, 1e-3), (Precision::Int8, 0.15)] {
            let (network, words) =
                (network(&base, INVERSE, precision, None)?, sentence(&base, &recorded.sentence)?);
            let batch = [&words];
            let mut forest = Forest::new(&network, &batch, 0, None)?;
            let tips = recorded
                .prompts
                .iter()
                .map(|prompt| Ok(forest.extend(forest.root(0), &base.tokenizer.encode(prompt)?)));
            let tips = tips.collect::<Result<Vec<_>>>()?;
            let (states, units) = forest.run(&tips)?;
            let errors =
                [relative_error(&states, &recorded.states)?, relative_error(&units, &recorded.units)?];
            println!("{} in {precision:?}: {errors:?}", recorded.base);
            assert!(
                errors.iter().all(|&error| error < tolerance),
                "{} in {precision:?}: {errors:?}",
                recorded.base
            );
        }
    }
    Ok(())
}

#[test]
fn ten_words_and_four_slots_take_55_template_prompts_and_4_inverse_ones() -> Result<()> {
    let base = open("facebook/bart-base")?;
    for (method, prompts) in [
        (Method::Template { max_span: usize::MAX }, 55),
        (Method::Inverse { rounds: 1, gate: 0.9, floor: 0.0 }, 4),
    ] {
        let tagger = Prompter::load(&base, &[], design(method), slots(), Precision::Int8)?;
        let (reading, text) = (
            Reading { window: 256, ..Reading::NEW },
            "book a flight from beijing to new york tomorrow morning",
        );
        let (_, counts) = slotwise_method::tag(&tagger, (&reading, &slots()), &[text], false)?;
        assert_eq!(counts.prompts, prompts);
    }
    Ok(())
}

#[test]
fn every_trainable_weight_gets_a_gradient() -> Result<()> {
    let (base, templates) = (open("tiny-bart")?, Templates::default());
    let (cues, claims) = (
        Cues::new(&base.tokenizer, &templates, &slots())?,
        Claims::new(&base.tokenizer, &templates, &slots())?,
    );
    let (words, spans) = (sentence(&base, "from new york to rome")?, [(2, 1..3), (0, 4..5)]);
    let spans = spans.map(|(slot, units)| UnitSpan { slot, units, score: 1.0 });
    for method in [INVERSE, Method::Template { max_span: 3 }] {
        let (network, batch) = (network(&base, method, Precision::Int8, Some(1))?, [&words]);
        let loss = |_: &[usize], rng: &mut _| {
            let mut forest = Forest::new(&network, &batch, 0, Some(Dropout::default()))?;
            match method {
                Method::Inverse { .. } => inverse::loss(&mut forest, &[(&cues, &spans)], 9, rng),
                Method::Template { max_span } => {
                    template::loss(&mut forest, &[(&claims, &spans)], max_span, rng)
                }
            }
        };
        // One half of each adapter starts at zero, which hides the other half from the first step.
        let recipe = Recipe { epochs: 1, batch: 1, rate: 1e-3, dropout: 0.0, seed: 1 };
        fit(&network.trainables(), &[1], &recipe, &Observer::default(), loss)?;
        let gradients = loss(&[], &mut seeded(1, "test"))?.sum.backward()?;
        let mut checked = 0;
        for module in network.trainables() {
            for (name, gradient) in module.split(gradients.get(module.tracked().unwrap()).unwrap())? {
                assert!(
                    gradient.data.chunks(gradient.cols).all(|row| row.iter().any(|&x| x != 0.0)),
                    "{name}"
                );
                checked += 1;
            }
        }
        // Seven attention blocks, four feed-forward blocks, two outer norms and the head.
        assert_eq!(checked, 7 * 7 + 4 * 5 + 2 + 2);
    }
    Ok(())
}

#[test]
fn answers_keep_clear_of_the_context_and_ignore_the_rest_of_the_batch() -> Result<()> {
    let base = open("tiny-bart")?;
    let (network, cues) = (
        network(&base, INVERSE, Precision::Int8, None)?,
        Cues::new(&base.tokenizer, &Templates::default(), &slots())?,
    );
    let text = |seed: usize| {
        Vec::from_iter(
            (0..2 + seed % 9)
                .map(|at| ["a", "to", "rome", "7", "we", "go", "x"][(seed * seed + at * at) % 7]),
        )
        .join(" ")
    };
    let sentences = (0..40).map(|seed| sentence(&base, &text(seed))).collect::<Result<Vec<_>>>()?;
    let ask = |batch: &[&Sentence]| {
        let context = vec![UnitSpan { slot: 0, units: 1..2, score: 1.0 }];
        let questions = Vec::from_iter((0..batch.len()).map(|sentence| Question {
            sentence,
            context: context.clone(),
            slots: vec![1, 2, 3],
        }));
        Decoder::new(&mut Forest::new(&network, batch, 0, None)?, &cues).answer(&questions)
    };
    let together = ask(&Vec::from_iter(&sentences))?;
    assert!(
        together.iter().flatten().map(|answer| answer.values.len()).sum::<usize>() > 40,
        "too few values to tell"
    );
    for (words, answers) in sentences.iter().zip(together) {
        for values in answers.iter().map(|answer| &answer.values) {
            assert!(values.iter().all(|value| !value.units.contains(&1) && value.units.end <= words.len()));
            assert!(values.windows(2).all(|pair| pair[0].units.end <= pair[1].units.start));
        }
        assert_eq!(ask(&[words])?, [answers]);
    }
    Ok(())
}
