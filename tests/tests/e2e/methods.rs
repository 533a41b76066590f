//! What is particular to the methods that learn from sources, on a tiny random base.

use serde_json::{Value, json};

use crate::harness::Scratch;
use crate::marks::model_finds;
use crate::models::{files, manifest};

const MUSIC: &str =
    "play [jazz](genre:jazz music)\nplay some [folk](genre) by [ann](artist)\nput on [bo](artist)\nstop\n";

fn scratch() -> Scratch {
    let scratch = Scratch::with_tiny_base();
    scratch.write("music.txt", MUSIC);
    scratch
}

fn labels(scratch: &Scratch, folder: &str) -> Vec<Value> {
    manifest(scratch, folder)["slots"].as_array().unwrap().iter().map(|slot| slot["label"].clone()).collect()
}

#[test]
fn a_new_support_set_is_swapped_in_without_changing_the_weights() {
    for method in ["ltapnet", "projection", "example"] {
        let scratch = scratch();
        let start = format!("start music.txt --method {method} --base bert --sentences 16 -o start");
        scratch.run(&start).exits(0);
        scratch.run("train music.txt --from start -o model").exits(0);
        scratch.run("train data.txt --from model -o model").exits(0);
        assert!(files(&scratch, "model").keys().eq(files(&scratch, "start").keys()));
        assert_eq!(labels(&scratch, "model"), ["city", "day"]);
        assert!(!manifest(&scratch, "model").to_string().contains("jazz"), "the old examples are gone");
        scratch.run("tag -m model --slots genre rome").exits(1).says("cannot find a slot by its name");
    }
}

#[test]
fn each_part_of_ltapnet_changes_what_is_learnt_and_is_then_fixed() {
    let (scratch, mut seen) = (scratch(), Vec::new());
    let train =
        "train data.txt --method ltapnet --base bert --source music.txt --source-sentences 16 -o model --set";
    for part in
        ["names=0.5", "names=0", "prototypes=0", "nulling=false", "pairwise=false", "transitions=false"]
    {
        scratch.run(&format!("{train} {part} --test data.txt")).exits(0);
        let weights = manifest(&scratch, "model")["adapters"][0]["file"].clone();
        assert!(!seen.contains(&weights), "{part}");
        seen.push(weights);
    }
    scratch.run("train data.txt --from model -o model --set decoding=rule --test data.txt").exits(0);
    scratch.run("train data.txt --from model -o model --set names=0").exits(1).says("trained with names=0.5");
    scratch
        .run("train data.txt --from model -o model --set depth=3")
        .exits(1)
        .says("it has names, prototypes");
}

fn episode_files(scratch: &Scratch) {
    for domain in ["a", "b", "c", "d"] {
        let set = |words: &[&str]| {
            let tags = json!(["O", format!("B-{domain}")]);
            json!({ "seq_ins": Vec::from_iter(words.iter().map(|word| [domain, word])), "seq_outs": vec![tags; words.len()] })
        };
        let episodes = [["x", "y"], ["x", "x"], ["y", "z"]]
            .map(|queries| json!({ "support": set(&["x"]), "batch": set(&queries) }));
        scratch.write(&format!("episodes/{domain}.json"), json!({ domain: episodes }).to_string());
    }
}

#[test]
fn episodes_run_for_any_method_and_resume() {
    let scratch = scratch();
    episode_files(&scratch);
    for (methods, base) in [("ltapnet,simbert,example,taglm,transfer", "bert"), ("inverse", "base")] {
        let bench = format!(
            "bench --episodes episodes --methods {methods} --base {base} --epochs 1 --source-sentences 8 --folds 2,4 --json"
        );
        let run = |options: &str| {
            serde_json::from_str::<Value>(&scratch.run(&format!("{bench} {options}")).exits(0).stdout)
                .unwrap()
        };
        let (first, saved) =
            (run("--limit 2"), scratch.path("bench-results/runs").read_dir().unwrap().count());
        let rows = |rows: &Value, key: &str| json!(Vec::from_iter((0..3).map(|row| &rows[row][key])));
        assert_eq!(
            [rows(&first, "domain"), rows(&first, "episodes")],
            [json!(["b", "d", "mean"]), json!([2, 2, 4])]
        );
        assert_eq!(run("--limit 2"), first, "even the timings are those that were saved");
        assert_eq!(rows(&run("--limit 1 --validate"), "domain"), json!(["c", "a", "mean"]));
        let added = scratch.path("bench-results/runs").read_dir().unwrap().count() - saved;
        assert_eq!(added, 2 * methods.split(',').count(), "the starts are used again");
    }
    scratch.run("bench --episodes episodes --methods inverse:fast").exits(2).says("have seen SNIPS");
    scratch
        .run("train data.txt --method ltapnet --base bert --source episodes --source-sentences 8 -o model")
        .exits(0);
}

#[test]
fn episodes_are_drawn_from_corpora_leaving_one_out() {
    let bench = "bench --domains music.txt data.txt --shots 1 --limit 3 --methods projection --base bert --source-sentences 8";
    scratch().run(bench).exits(0).prints("projection 1-shot music").prints("projection 1-shot data");
}

#[test]
fn a_source_teaches_the_target_only_through_what_they_share() {
    let scratch = scratch();
    scratch.write("towns.txt", "he lives near [bonn](LOC) now\nshe lives near [nice](LOC) now\nnear here\n");
    scratch.write("map.toml", "LOC = \"city\"");
    let train = "train data.txt --method transfer --source towns.txt -o model";
    scratch.run(&format!("{train} --label-map map.toml")).exits(0);
    model_finds(&scratch, &["he lives near [bonn](city) now", "go to [rome](city)"]);
    for (sharing, has_source_words) in [("b", true), ("c", false)] {
        scratch.run(&format!("{train} --set sharing={sharing}")).exits(0);
        model_finds(&scratch, &["go to [rome](city)"]);
        assert_eq!(manifest(&scratch, "model")["vocabulary"].to_string().contains("lives"), has_source_words);
        assert_eq!(
            (labels(&scratch, "model").len(), &manifest(&scratch, "model")["base"]),
            (2, &Value::Null)
        );
    }
    scratch.write("map.toml", "").run(&format!("{train} --label-map map.toml")).exits(1).says("no labels");
    scratch.run(&format!("{train} --set sharing=a")).exits(1).says("needs a label map");
    scratch
        .write("map.toml", "LOC = \"town\"")
        .run(&format!("{train} --label-map map.toml"))
        .exits(1)
        .says("`town`");
}

#[test]
fn taglm_learns_with_each_language_model_at_each_place() {
    let scratch = scratch();
    scratch.write("raw.txt", "go to bonn\ngo to nice on monday\n".repeat(3));
    for options in
        ["--set lm_at=input", "--set lm_at=output,cell=gru,layers=1", "--set lm=none", "--unlabelled raw.txt"]
    {
        scratch.run(&format!("train data.txt --method taglm --base bert -o model {options}")).exits(0);
        model_finds(&scratch, &["from [oslo](city) on [monday](day)"]);
    }
    scratch.run("train music.txt data.txt --from model -o model").exits(0);
    model_finds(&scratch, &["play [jazz](genre)", "go to [rome](city)"]);
    let model = manifest(&scratch, "model");
    assert_eq!(
        (&model["lm"], &model["base"], files(&scratch, "model").len()),
        (&json!("lstm"), &Value::Null, 3)
    );
    scratch
        .run("train data.txt --method taglm --set lm=lstm -o model")
        .exits(1)
        .says("needs unlabelled text");
}

#[test]
fn pretrained_vectors_carry_over_to_words_that_training_never_met() {
    let scratch = Scratch::new();
    let word = |n: usize| String::from_iter([n / 26, n % 26].map(|letter| char::from(b'a' + letter as u8)));
    // Nothing in a word's spelling tells its slot.
    let is_food = |n: usize| n * n * 37 % 101 < 50;
    let line = |n| format!("see [{}]({})", word(n), if is_food(n) { "food" } else { "town" });
    let vector = |n| format!("{} {}\n", word(n), if is_food(n) { "2 0 -2" } else { "-2 2 0" });
    scratch.write("vectors.txt", String::from_iter((0..120).map(vector)));
    scratch.write("data.txt", Vec::from_iter((0..80).map(line)).join("\n"));
    scratch.write("test.txt", Vec::from_iter((80..120).map(line)).join("\n"));
    let f1 = |options: &str| {
        let train = "train data.txt --method taglm --set lm=none,hidden=16 -o model --test test.txt --json";
        scratch.run(&format!("{train} {options}")).exits(0).json_lines()[0]["f1"].as_f64().unwrap()
    };
    let scores = [f1("--embeddings vectors.txt"), f1("")];
    assert!(scores[0] > 0.9 && scores[1] < 0.7, "{scores:?}");
}

#[test]
fn the_epoch_that_is_kept_is_the_one_that_scored_best_on_dev() {
    let scratch = scratch();
    scratch.write("dev.txt", "go to [oslo](city)\nin [rome](city) on [friday](day)\n[hello](day)");
    let outcome =
        scratch.run("train data.txt --method transfer --dev dev.txt --test dev.txt --json -o model").exits(0);
    let f1 = 100.0 * outcome.json_lines()[0]["f1"].as_f64().unwrap();
    assert!(f1 > 0.0);
    outcome.says(&format!("with F1 {f1:.1} on held-out sentences"));
}
