//! Tags lines, and writes the answers as `fly to [Rome](city)`.

use std::process::Command;

use serde_json::Value;

use crate::harness::{Outcome, Scratch};

/// Tags a text a line, and checks what must hold for any answer.
pub fn tag_with(model: &Scratch, command: &mut Command, lines: &[&str]) -> Vec<Value> {
    let input = Scratch::new();
    input.write("lines", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    command.arg("-m").arg(model.path("model")).stdin(std::fs::File::open(input.path("lines")).unwrap());
    let answers = Outcome::of(command).exits(0).json_lines();
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| answer["text"].as_str().unwrap())), lines);
    for (answer, line) in answers.iter().zip(lines) {
        let (chars, mut previous_end) = (Vec::from_iter(line.chars()), 0);
        for found in answer["slots"].as_array().unwrap() {
            let [start, end] = ["start", "end"].map(|key| found[key].as_u64().unwrap() as usize);
            assert!(previous_end <= start && start < end, "{answer}");
            assert_eq!(found["value"], String::from_iter(&chars[start..end]));
            assert!((0.0..=1.0).contains(&found["score"].as_f64().unwrap()));
            previous_end = end;
        }
    }
    answers
}

pub fn marked(answer: &Value) -> String {
    let mut chars = Vec::from_iter(answer["text"].as_str().unwrap().chars().map(String::from));
    for found in answer["slots"].as_array().unwrap() {
        chars[found["start"].as_u64().unwrap() as usize].insert(0, '[');
        chars[found["end"].as_u64().unwrap() as usize - 1] +=
            &format!("]({})", found["slot"].as_str().unwrap());
    }
    chars.concat()
}

pub fn unmarked(line: &str) -> String {
    let parts = line
        .split("](")
        .enumerate()
        .map(|(index, part)| if index == 0 { part } else { part.split_once(')').unwrap().1 });
    parts.collect::<String>().replace('[', "")
}

#[track_caller]
pub fn model_finds(model: &Scratch, expected: &[&str]) {
    let lines = Vec::from_iter(expected.iter().map(|line| unmarked(line)));
    let answers =
        tag_with(model, &mut model.command("tag"), &Vec::from_iter(lines.iter().map(String::as_str)));
    assert_eq!(Vec::from_iter(answers.iter().map(marked)), expected);
}
