//! The default method with its real base, on sentences that it has not seen.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::{Outcome, Scratch};
use crate::marks::{marked, model_finds, tag_with, unmarked};

const TRAINING: &str = "\
weather in [Paris](city)?
what is the weather in [New York](city)
is it raining in [Oslo](city)?
book a table in [Rome](city)
book a table in [São Paulo](city) at [8:15](time)
[pizza](dish) in [Málaga](city)
🍜 [ramen](dish) in [Tōkyō](city)
any [curry](dish) in [Hull](city)?
call [Mr. D'Arcy](person) at [6:45](time)
call [Dr. Patel](person) at [noon](time).
ring [Ms. O'Hara](person) at [9:00](time)
call [Tom](person)
play [Anna](person)'s list
play [Omar](person)'s songs
open [Li](person)'s album
add [100](amount)g of sugar
add [75](amount)ml of milk
stir in [2](amount)kg of rice
from [Bath](origin) to [Derby](city)
from [Lyon](origin) to [Lyon](city)
a train from [Leeds](origin) to [Bristol](city)
going to [Cork](city) from [Dublin](origin)
with [onion](topping) [bacon](topping) [peppers](topping)
[tuna](topping) [corn](topping) please
[salami](topping) [basil](topping) [mushrooms](topping)
top it with [egg](topping) [spinach](topping)
set the filter to [none](setting)
set the filter to [sepia](setting)
change the effect to [none](setting)
change the effect to [blur](setting)
none of that matters
tell me a joke
how are you today?
thanks, that was helpful
who won the match
";

fn trained_on(text: &str, options: &str) -> Scratch {
    crate::harness::download_base();
    let scratch = Scratch::lasting();
    scratch.write("train.txt", text).run(&format!("train train.txt -o model {options}")).exits(0);
    scratch
}

static MODEL: LazyLock<Scratch> = LazyLock::new(|| trained_on(TRAINING, ""));

fn tag(lines: &[&str]) -> Vec<Value> {
    tag_with(&MODEL, &mut MODEL.command("tag"), lines)
}

#[track_caller]
fn finds(expected: &[&str]) {
    model_finds(&MODEL, expected);
}

#[test]
fn offsets_count_code_points_and_keep_graphemes_whole() {
    finds(&[
        "🍕🍕 [pizza](dish) in [İzmir](city)",
        "weather in [Bogota\u{301}](city)",
        "weather\u{a0}in\t[Turin](city)",
        "weather in [दिल्ली](city)",
    ]);
    // BART knows little Chinese, so only the offsets are certain.
    assert_ne!(tag(&["weather in 北京"])[0]["slots"], serde_json::json!([]));
}

#[test]
fn closing_punctuation_stays_out_and_inner_punctuation_in() {
    finds(&["weather in [Leeds](city)?", "call [Dr. O'Neil](person) at [7:30](time)"]);
}

#[test]
fn a_value_can_be_part_of_a_word() {
    finds(&["add [250](amount)g of flour", "play [Maya](person)'s list"]);
}

#[test]
fn equal_and_touching_values_stay_apart() {
    finds(&["from [York](origin) to [York](city)", "[cheese](topping) [ham](topping) [olives](topping)"]);
}

#[test]
fn letter_case_does_not_matter() {
    let expected =
        ["BOOK A TABLE IN [LEEDS](city)", "book a table in [leeds](city)", "Book a table in [Leeds](city)"];
    finds(&expected);
    let few = Vec::from_iter(TRAINING.lines().take(12)).join("\n");
    model_finds(&trained_on(&few.to_lowercase(), ""), &expected);
    let shouted = ["city", "time", "dish", "person"]
        .iter()
        .fold(few.to_uppercase(), |text, slot| text.replace(&slot.to_uppercase(), slot));
    model_finds(&trained_on(&shouted, ""), &expected);
}

#[test]
fn blank_and_off_topic_lines_are_answered_with_no_slots() {
    finds(&["", "weather in [Kyiv](city)", " \t ", "could you sing me something", ""]);
}

#[test]
fn control_words_and_special_tokens_are_ordinary_text() {
    finds(&[
        "set the effect to [none](setting)",
        "</s> weather in [Graz](city)",
        "<mask> ; \"weather\" in [Graz](city)",
        "it refers to the weather in [Graz](city) .",
    ]);
}

#[test]
fn a_line_of_5000_words_is_tagged_to_its_end() {
    let cities = ["Vienna", "Lisbon", "Prague", "Berlin", "Madrid"];
    let part =
        |index: usize| format!("thanks, that was helpful. what is the weather in {}? ", cities[index % 5]);
    let answer = tag(&[&String::from_iter((0..500).map(part))]).remove(0);
    let found = Vec::from_iter(
        answer["slots"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|found| cities.iter().any(|city| found["value"] == *city)),
    );
    assert!(found.len() >= 450, "{} of 500", found.len());
    assert!(found.last().unwrap()["end"].as_u64().unwrap() > 500 * part(0).len() as u64 - 200);
}

fn varied_lines() -> Vec<String> {
    TRAINING.lines().map(|line| unmarked(line).replace('a', "e")).collect()
}

#[test]
#[ignore = "needs qemu-x86_64; .ci/run installs it and runs this"]
fn a_cpu_without_avx512_finds_the_same_values() {
    let lines = ["from York to York", "call Dr. O'Neil at 7:30"];
    let mut emulated = Command::new("qemu-x86_64");
    emulated.args(["-cpu", "Haswell"]).arg(MODEL.command("").get_program()).arg("tag");
    let answers = tag_with(&MODEL, &mut emulated, &lines);
    assert_eq!(Vec::from_iter(answers.iter().map(marked)), Vec::from_iter(tag(&lines).iter().map(marked)));
}

#[test]
fn each_line_is_answered_before_the_next_is_typed() {
    let mut child =
        MODEL.command("tag -m model").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for city in ["Oslo", "Rome"] {
        writeln!(input, "weather in {city}").unwrap();
        assert!(output.next().unwrap().unwrap().contains(&format!("\"value\":\"{city}\"")));
    }
    drop(output);
    writeln!(input, "nobody reads this answer").unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn explanations_show_both_rounds_and_the_second_only_adds() {
    let explained = Outcome::of(MODEL.command("tag -m model --explain").arg("from Beijing to Xian")).exits(0);
    explained
        .prints("round 1\n")
        .prints("\"from Beijing to Xian\" origin refers to Beijing .\n")
        .prints("dish refers to none .\n");

    let lines = varied_lines();
    let pairs =
        Vec::from_iter(lines.iter().zip(lines.iter().cycle().skip(7)).map(|(a, b)| format!("{a} {b}")));
    MODEL.write("pairs.txt", pairs.join("\n"));
    let explained = MODEL.run("tag -m model --input pairs.txt --explain").exits(0).stdout;
    let again = explained.split_once("round 2\n").expect("some slot is doubtful").1.lines().next().unwrap();
    assert!(again.matches(" refers to ").count() >= 2, "{again}");
    assert!(!MODEL.run("tag -m model --input pairs.txt --explain --rounds 1").stdout.contains("round 2"));

    let [one, two] = ["--rounds 1", ""]
        .map(|option| MODEL.run(&format!("tag -m model --input pairs.txt {option}")).json_lines());
    for (one, two) in one.iter().zip(&two) {
        assert!(
            one["slots"]
                .as_array()
                .unwrap()
                .iter()
                .all(|found| two["slots"].as_array().unwrap().contains(found))
        );
    }
}

#[test]
fn one_example_of_one_slot_is_enough() {
    model_finds(&trained_on("fly me to [Lima](to.city_name)", ""), &["fly me to [Quito](to.city_name)"]);
}

#[test]
fn a_slot_can_be_added_without_repeating_the_old_labels() {
    let added = "weather in Bonn on [Monday](day)\ncall Sue on [Friday](day)\n[Sunday](day) pizza in Nice\ntell me a story";
    let model = trained_on(added, &format!("--from {}", MODEL.path("model").display()));
    model_finds(&model, &["weather in [Leeds](city) on [Tuesday](day)", "add [250](amount)g of flour"]);
}

#[test]
fn the_first_command_of_the_readme_scores_well() {
    crate::harness::download_base();
    let (scratch, example) = (Scratch::new(), crate::harness::repository().join("examples/trains"));
    let mut command = scratch.command("train -o model --json");
    command.arg(example.join("train.jsonl")).arg("--test").arg(example.join("test.jsonl"));
    let outcome = Outcome::of(&mut command).exits(0).says("[Exeter](departure)");
    assert!(outcome.json_lines()[0]["f1"].as_f64().unwrap() > 0.85, "{}", outcome.stdout);
}

#[test]
fn slots_are_found_by_name_alone() {
    crate::harness::download_base();
    let outcome =
        Outcome::of(Scratch::new().command("tag --slots cuisine,city").arg("find thai food in Leeds"))
            .exits(0);
    assert_eq!(marked(&outcome.json_lines()[0]), "find [thai](cuisine) food in [Leeds](city)");
}

#[test]
fn a_low_score_can_be_left_out() {
    MODEL.write("scored.txt", varied_lines().join("\n"));
    let scores = |options: &str| {
        let answers = MODEL.run(&format!("tag -m model --input scored.txt {options}")).exits(0).json_lines();
        Vec::from_iter(
            answers
                .iter()
                .flat_map(|answer| answer["slots"].as_array().unwrap())
                .map(|found| found["score"].as_f64().unwrap()),
        )
    };
    let (all, sure) = (scores(""), scores("--min-score 0.7"));
    assert!(!sure.is_empty() && sure.len() < all.len());
    assert_eq!(sure, Vec::from_iter(all.into_iter().filter(|&score| score >= 0.7)));
}

#[test]
fn synonyms_are_saved_with_the_model() {
    let rasa = "nlu:\n- intent: go\n  examples: |\n    - fly to [NYC](city)\n    - go to [Rome](city)\n- synonym: New York\n  examples: |\n    - nyc\n";
    let model = trained_on(rasa, "--from fast");
    let found = &tag_with(&model, &mut model.command("tag"), &["take me to NYC"])[0]["slots"][0];
    assert_eq!([&found["value"], &found["canonical"]], ["NYC", "New York"]);
}

#[test]
fn a_copy_of_the_base_in_a_folder_gets_the_bundled_start() {
    let manifest = |model: &Scratch| {
        serde_json::from_slice::<Value>(&std::fs::read(model.path("model/slotwise.json")).unwrap()).unwrap()
    };
    let from_hub = manifest(&MODEL);
    let home = std::env::var_os("HF_HOME")
        .map_or(std::env::home_dir().unwrap().join(".cache/huggingface"), Into::into);
    let cache = std::env::var_os("HF_HUB_CACHE").map_or(home.join("hub"), Into::into);
    let folder = cache
        .join("models--facebook--bart-base/snapshots")
        .join(from_hub["base"]["commit"].as_str().unwrap());
    let from_folder =
        manifest(&trained_on("to [Rome](city)", &format!("--epochs 1 --base {}", folder.display())));
    assert_eq!(from_folder["adapters"][0], from_hub["adapters"][0]);
    assert!(from_folder["base"]["folder"].is_string());
}
