//! The commands that need no model.

use std::process::Stdio;

use crate::harness::Scratch;

#[test]
fn tokenized_predictions_are_scored_against_running_text() {
    let scratch = Scratch::new();
    scratch.write("gold", "Well, [Leeds](city)? At [six](time)").write("other", "to [York](city)");
    scratch.write("tagged", "Well O\n, O\nLeeds B-city\n? O\nAt O\nsix O\n");
    scratch.run("eval --predictions tagged gold").exits(0).prints("errors: 1 missed, 0 spurious");
    let report = scratch.run("eval --predictions tagged gold --json").json_lines().remove(0);
    assert_eq!([&report["precision"], &report["recall"], &report["slots"]["city"]["f1"]], [1.0, 0.5, 1.0]);
    assert_eq!(report["slots"]["time"]["support"], 1);
    scratch.run("eval --predictions other gold").exits(1).says("other:1: the prediction is for \"to York\"");
}

#[test]
fn check_finds_each_kind_of_trouble() {
    let scratch = Scratch::new();
    scratch.write("train", "to [York](city)\nin [Bath](City)\n").write("test", "at [six](time)\nTo York\n");
    let outcome =
        scratch.run("check train test").exits(0).prints("sentences: 4, of which without slots: 1; spans: 3");
    let outcome = outcome.prints("`time` has too few examples: 1").prints("letter case: `City`, `city`");
    outcome
        .prints("two ways\n  train:1: city = \"York\"\n  test:2: no slots")
        .prints("first is at train:1 and test:2");
    scratch.run("check train --strict").exits(1);
}

#[test]
fn convert_says_what_the_format_cannot_hold() {
    let outcome = Scratch::new().write("a", "to [NYC](city:New York)?").run("convert a --to conll");
    outcome
        .prints("to\tO\nNYC\tB-city\n?\tO\n\n")
        .says("canonical values left out: 1")
        .says("into tokens: 1");
}

#[test]
fn a_seed_fixes_the_sample() {
    let scratch = Scratch::new();
    scratch.write("a", (0..50).map(|n| format!("at [{n}](time)\n")).collect::<String>());
    let draw = |seed| scratch.run(&format!("sample a --shots 3 --seed {seed}")).exits(0).json_lines();
    assert_eq!((draw(1).len(), draw(1) == draw(1), draw(1) == draw(2)), (3, true, false));
    scratch.run("sample a --shots 60").exits(0).says("`time` fewer than 60 times: 50");
    scratch.run("sample a --shots 0").exits(2);
}

#[test]
fn a_closed_pipe_is_a_quiet_success() {
    let scratch = Scratch::new();
    let mut command = scratch.write("a", "to [York](city)\n".repeat(20_000)).command("convert a --to jsonl");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn every_command_has_an_example_and_completions() {
    let scratch = Scratch::new();
    let help = scratch.run("--help").stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let names: Vec<&str> = names.filter(|name| *name != "help").collect();
    assert!(names.contains(&"convert"), "{help}");
    for name in names {
        scratch
            .run(&format!("{name} --help"))
            .exits(0)
            .prints(&format!("slotwise {name} "))
            .prints("Example");
        scratch.run("completions fish").exits(0).prints(name);
    }
}
