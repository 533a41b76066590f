//! The manual's examples, run as they are written.

use std::fs;
use std::process::Command;

use crate::harness::{Outcome, Scratch, TINY_DATA, download_base, repository};

/// The commands that need the network or a corpus, or that never end. Only their arguments are checked.
const NOT_RUN: [&str; 3] = ["slotwise fetch", "slotwise bench", "slotwise serve"];

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let opened = text.split(&format!("```{language}\n")).skip(1).map(String::from).collect::<Vec<_>>();
    opened.iter().map(|rest| rest.split_once("```").unwrap().0.replace("\\\n", "")).collect()
}

/// A folder with every file that the manual speaks of.
fn workplace() -> Scratch {
    let (scratch, other) =
        (Scratch::new(), "play [jazz](genre)\nplay some [folk](genre) in [bonn](LOC)\nstop\n");
    scratch
        .write("sentences.txt", format!("{TINY_DATA}to [nice](city)\n"))
        .write("projects/music.txt", other);
    for (name, from, format) in [
        ("train.jsonl", "sentences.txt", "jsonl"),
        ("test.jsonl", "sentences.txt", "jsonl"),
        ("dev.jsonl", "sentences.txt", "jsonl"),
        ("tagged.jsonl", "sentences.txt", "jsonl"),
        ("test.conll", "sentences.txt", "conll"),
        ("nlu.yml", "sentences.txt", "rasa"),
        ("more.jsonl", "projects", "jsonl"),
        ("train.conll", "projects", "conll"),
        ("assistant.yml", "projects", "rasa"),
    ] {
        scratch.run(&format!("convert {from} --to {format} -o {name}")).exits(0);
    }
    scratch.write("train.csv", "text\nfly to [rome](city)\n").write("tickets.csv", "id,body\n1,go to bonn\n");
    scratch.write("text.txt", "go to bonn\n").write("raw.txt", "go to bonn\ngo to nice\n");
    scratch.write("vectors.txt", "go 1 0\nto 0 1\n").write("map.toml", "LOC = \"city\"\n");
    scratch.run("train train.jsonl --method transfer -o model").exits(0);
    scratch
}

fn run_page(page: &str) {
    download_base();
    let (scratch, text) = (workplace(), blocks(page, "sh").concat());
    let binary = std::path::PathBuf::from(scratch.command("").get_program());
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let lines = text.lines().map(|line| line.split(" #").next().unwrap().split(" && ").next().unwrap());
    let lines = Vec::from_iter(lines.filter(|line| line.starts_with("slotwise ")));
    assert!(!lines.is_empty());
    for line in lines {
        // These keep it short.
        let added = match line {
            _ if NOT_RUN.iter().any(|start| line.starts_with(start)) => "--help",
            _ if line.starts_with("slotwise start") => "--sentences 8",
            _ if line.starts_with("slotwise train") || line.contains("--folds") => {
                "--epochs 2 --source-sentences 8"
            }
            _ => "",
        };
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{line} {added}")]).env("PATH", &path).current_dir(scratch.path(""));
        let outcome = Outcome::of(&mut shell);
        assert_eq!(outcome.code, Some(0), "{page}: {line}\n{}", outcome.stderr);
    }
}

#[test]
#[cfg(unix)]
fn every_command_in_the_manual_runs() {
    run_page("README.md");
    for page in ["training", "methods", "formats", "evaluation", "serving", "benchmarks"] {
        run_page(&format!("docs/{page}.md"));
    }
}

#[test]
fn the_rust_example_is_the_one_that_cargo_builds() {
    let bare = |code: &str| code.split_whitespace().collect::<String>();
    let example = fs::read_to_string(repository().join("examples/quickstart.rs")).unwrap();
    assert!(bare(&example).contains(&bare(&blocks("docs/libraries.md", "rust")[0])));
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.filter(|path| path.is_file()).chain([repository().join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        // Inline marks look like links too.
        for link in links.filter(|link| link.contains(['.', '#']) && !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            let is_anchor = |line: &str| {
                line.trim_start_matches('#').to_lowercase().replace(' ', "-") == format!("-{anchor}")
            };
            assert!(
                anchor.is_empty() || fs::read_to_string(target).unwrap().lines().any(is_anchor),
                "{link}"
            );
        }
    }
}
