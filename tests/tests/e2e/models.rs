//! Training, saving and loading, on a tiny random base.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::harness::{Scratch, TINY_DATA};

pub fn files(scratch: &Scratch, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(scratch.path(folder)).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

pub fn manifest(scratch: &Scratch, folder: &str) -> Value {
    serde_json::from_slice(&files(scratch, folder)["slotwise.json"]).unwrap()
}

#[test]
fn each_prompted_method_learns_its_examples_and_scores_the_same_once_saved() {
    let scratch = Scratch::with_tiny_base();
    for method in ["inverse", "template"] {
        let train = format!(
            "train data.txt --base base -o model --method {method} --epochs 400 --rate 0.01 --dropout 0"
        );
        let trained = scratch.run(&format!("{train} --test data.txt --json")).exits(0).json_lines();
        assert!(trained[0]["recall"].as_f64().unwrap() > 0.6, "{method}: {trained:?}");
        assert_eq!(scratch.run("eval -m model data.txt --json").exits(0).json_lines(), trained);
    }
}

#[test]
fn labels_are_kept_exactly_and_spoken_as_the_files_say() {
    let scratch = Scratch::with_tiny_base();
    let labels = ["City", "PER", "Restaurant Name", "city", "from-city", "fromloc.city_name", "価格"];
    let line =
        |label| format!(r#"{{"text":"to rome","slots":[{{"slot":"{label}","start":3,"end":7}}]}}"#) + "\n";
    scratch.write("labels.jsonl", String::from_iter(labels.map(line)));
    scratch.write("slots.toml", "\"価格\" = \"price\"").write("prompts.toml", "cue = \"the {slot} is\"");
    scratch.run("train labels.jsonl --base base -o model --slots slots.toml --prompts prompts.toml").exits(0);
    let slots = manifest(&scratch, "model")["slots"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(slots.iter().map(|slot| &slot["label"])), labels);
    let explained = scratch.run("tag -m model --explain rome").exits(0);
    explained.prints("the price is").prints("the person is").prints("the City is").prints("the city is");

    scratch.write("slots.toml", "City = \"town\"\ncity = \"town\"");
    scratch
        .run("train labels.jsonl --base base -o model --slots slots.toml")
        .exits(1)
        .says("`City` and `city`");
}

#[test]
fn decoding_work_grows_no_faster_than_slots_or_length() {
    let scratch = Scratch::with_tiny_base();
    let tokens = |slots: usize, repeats: usize| {
        scratch.write(
            "many.txt",
            String::from_iter((0..slots).map(|slot| format!("go to [rome]({:02}s) now\n", slot))),
        );
        scratch.write("test.txt", "go to [rome](00s) now ".repeat(repeats));
        let bench = "bench --train many.txt --test test.txt --methods inverse --base base --epochs 30 --rate 0.01 --rounds 1 --json";
        let summary: Value = serde_json::from_str(&scratch.run(bench).exits(0).stdout).unwrap();
        summary[0]["tokens"]["mean"].as_f64().unwrap()
    };
    assert!(tokens(80, 1) < 8.5 * tokens(10, 1));
    assert!(tokens(10, 400) < 11.0 * tokens(10, 40));
}

#[test]
fn saving_replaces_only_a_model_and_keeps_the_files_beside_it() {
    let scratch = Scratch::with_tiny_base();
    scratch.write("notes/todo", "keep");
    for place in ["notes", "data.txt"] {
        scratch.run(&format!("train data.txt --base base -o {place}")).exits(1).says("not a slotwise model");
    }
    assert_eq!(fs::read_to_string(scratch.path("data.txt")).unwrap(), TINY_DATA);
    scratch.run("train data.txt --base base -o model").exits(0);
    scratch.write("model/README", "keep").run("train data.txt --base base -o model --seed 5").exits(0);
    assert_eq!(files(&scratch, "model").len(), 3);
    assert_eq!(files(&scratch, "model")["README"], b"keep");

    scratch.run("train data.txt --from model -o model").exits(0);
    assert_eq!(manifest(&scratch, "model")["adapters"].as_array().unwrap().len(), 2);
    scratch.run("tag -m model rome").exits(0);
}

#[test]
fn a_damaged_or_newer_model_or_base_names_the_file_and_the_remedy() {
    let scratch = Scratch::with_tiny_base();
    scratch.run("train data.txt --base base -o model").exits(0);
    let damageable = [("model", "train it again"), ("base", "download or copy it again")];
    for (folder, remedy) in damageable {
        for (name, bytes) in files(&scratch, folder) {
            scratch.write(&format!("{folder}/{name}"), &bytes[..bytes.len() / 2]);
            scratch.run("tag -m model rome").exits(1).says(&name).says(remedy);
            scratch.write(&format!("{folder}/{name}"), bytes);
        }
    }
    let mut newer = manifest(&scratch, "model");
    newer["format_version"] = 2.into();
    scratch
        .write("newer/slotwise.json", newer.to_string())
        .run("tag -m newer rome")
        .exits(1)
        .says("upgrade slotwise");
    scratch.run("tag -m base rome").exits(1).says("not a slotwise model");
}

#[test]
fn a_start_is_trained_on_many_schemas_and_keeps_its_shape() {
    let scratch = Scratch::with_tiny_base();
    scratch.write("other.txt", "play [jazz](genre)\nplay some [folk](genre)");
    scratch.run("start data.txt other.txt --base base --shape fast --sentences 40 -o start").exits(0);
    scratch.run("tag -m start rome").exits(1).says("no slots");
    scratch.write("raw.txt", "go to bonn\nfly to nice\n\ngo to bonn\n");
    scratch.run("train data.txt --from start --unlabelled raw.txt -o model").exits(0);
    let model = manifest(&scratch, "model");
    assert_eq!(model["decoder_layers"], serde_json::json!([0, 2]));
    assert_eq!(
        Vec::from_iter(model["adapters"].as_array().unwrap().iter().map(|run| &run["sentences"])),
        [40, 2, 4]
    );
    fs::remove_dir_all(scratch.path("start")).unwrap();
    assert!(!scratch.run("tag -m model --explain rome").exits(0).stdout.contains("refers to"));
}

#[test]
fn a_sweep_resumes_and_draws_its_plots() {
    let scratch = Scratch::with_tiny_base();
    let sweep =
        "bench --base base --methods inverse,template --shots 1,2 --seeds 2 --epochs 1 --limit 5 -o out";
    let first = scratch.run(sweep).exits(0).prints("round 1 precision").prints("±");
    assert_eq!(first.stderr.matches("F1").count(), 8);
    let (name, bytes) = files(&scratch, "out/runs").pop_first().unwrap();
    scratch.write(&format!("out/runs/{name}"), &bytes[..9]);
    assert_eq!(scratch.run(sweep).exits(0).stderr.matches("F1").count(), 1);
    for plot in ["cost-by-length", "cost-by-slots", "f1-by-shots"] {
        assert!(fs::read_to_string(scratch.path(&format!("out/{plot}.svg"))).unwrap().contains("template"));
    }
}

#[test]
fn cross_validation_scores_every_sentence() {
    let report =
        Scratch::with_tiny_base().run("eval --folds 2 data.txt --base base --json").exits(0).json_lines();
    assert_eq!(report[0]["support"], 5);
}

#[test]
fn a_base_whose_mask_has_no_embedding_still_trains() {
    let scratch = Scratch::with_tiny_base();
    let mut tokenizer: Value = serde_json::from_slice(&files(&scratch, "base")["tokenizer.json"]).unwrap();
    let vocabulary = tokenizer["model"]["vocab"].as_object_mut().unwrap();
    vocabulary.insert("<mask>".into(), vocabulary.len().into());
    scratch.write("base/tokenizer.json", tokenizer.to_string());
    scratch.run("train data.txt --base base -o model").exits(0);
}
