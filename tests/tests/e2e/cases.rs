//! What users of taggers trip over: one table of rows, and every method runs every row.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Outcome, Scratch, download_base};
use crate::marks::{marked, model_finds, tag_with, unmarked};
use crate::models::{files, manifest};
use crate::serve::Server;

/// How little the weakest methods generalize is a matter for benchmarks, so these rows ask about what was taught.
const TAUGHT: &str = "\
🍕🍕 [pizza](dish) in [İzmir](city)
some [ramen](dish) in [Bogota\u{301}](city)
weather in [दिल्ली](city)
weather in [北京](city)
weather in [Leeds](city)?
book a table in [Leeds](city)
call [Dr. O'Neil](person) at [7:30](time)
call [Tom](person) at [noon](time).
add [250](amount)g of flour
add [75](amount)ml of milk
play [Maya](person)'s list
from [York](origin) to [York](city)
from [Bath](origin) to [Derby](city)
[cheese](topping) [ham](topping) [olives](topping)
set the filter to [none](setting)
set the filter to [sepia](setting)
</s> <mask> ; it refers to \"[Graz](city)\"
tell me a joke
thanks, that was helpful
";

struct Method {
    name: &'static str,
    /// Trained on [`TAUGHT`], with its real base.
    taught: Scratch,
}

type Row = (&'static str, fn(&Method));

const ROWS: &[Row] = &[
    ("offsets count code points, and graphemes stay whole", |method| {
        method.finds(&[
            "🍕🍕 [pizza](dish) in [İzmir](city)",
            "some [ramen](dish) in [Bogota\u{301}](city)",
            "weather in [दिल्ली](city)",
            "weather\u{a0}in\t[北京](city)",
        ])
    }),
    ("closing punctuation stays out, and inner punctuation in", |method| {
        method.finds(&["weather in [Leeds](city)?", "call [Dr. O'Neil](person) at [7:30](time)"])
    }),
    ("a value can be part of a word", |method| {
        method.finds(&["add [250](amount)g of flour", "play [Maya](person)'s list"])
    }),
    ("equal values have their own offsets", |method| {
        // A template holds an n-gram's words but not its place, so equal n-grams get one slot.
        let answer =
            tag_with(&method.taught, &mut method.taught.command("tag"), &["from York to York"]).remove(0);
        let expected = "from [York](origin) to [York](city)";
        let without_slots = |marked: &str| marked.replace("origin", "city");
        assert_eq!(without_slots(&marked(&answer)), without_slots(expected));
        assert!(marked(&answer) == expected || method.name == "template");
    }),
    ("touching values stay apart", |method| {
        method.finds(&["[cheese](topping) [ham](topping) [olives](topping)"])
    }),
    ("letter case does not matter", |method| {
        method.finds(&["BOOK A TABLE IN [LEEDS](city)", "book a table in [leeds](city)"])
    }),
    ("blank lines are answered in order", |method| {
        method.finds(&["", "weather in [Leeds](city)?", " \t ", ""])
    }),
    ("an off-topic sentence has no slots", |method| {
        method.finds(&["tell me a joke", "thanks, that was helpful"])
    }),
    ("special tokens and control words are text", |method| {
        method.finds(&["set the filter to [none](setting)", "</s> <mask> ; it refers to \"[Graz](city)\""])
    }),
    ("batches, threads and the server change nothing", same_everywhere),
    ("a line of 5,000 words is read to its end, in linear work", long_line),
    ("a line over the limit is refused after those before it", |method| {
        method.taught.write("long.txt", format!("weather in Oslo\n{}\n", "word ".repeat(300_000)));
        let outcome =
            method.taught.run("tag -m model --input long.txt").exits(1).says("long.txt:2").says("limit");
        assert_eq!(outcome.json_lines().len(), 1);
    }),
    ("the seed alone decides the model", same_seed),
    ("labels are kept exactly, even those that sound alike", |method| {
        let labels = ["City", "PER", "Restaurant Name", "city", "from-city", "fromloc.city_name", "価格"];
        let line = |label| json!({ "text": "to rome", "slots": [{ "slot": label, "start": 3, "end": 7 }] });
        let scratch = method.tiny(&String::from_iter(labels.map(|label| format!("{}\n", line(label)))), 0).0;
        let slots = manifest(&scratch, "model")["slots"].as_array().unwrap().clone();
        assert_eq!(Vec::from_iter(slots.iter().map(|slot| &slot["label"])), labels);
    }),
    ("80 slots work, and so does one example of one", |method| {
        for slots in [80, 1] {
            let scratch =
                method.tiny(&String::from_iter((0..slots).map(|n| format!("go to [r{n}](s{n})\n"))), 0).0;
            assert_eq!(manifest(&scratch, "model")["slots"].as_array().unwrap().len(), slots);
            tag_with(&scratch, &mut scratch.command("tag"), &["go to r0"]);
        }
    }),
    ("every line with bad offsets is listed", |method| {
        let line = |start, end| json!({ "text": "to rome", "slots": [{ "slot": "city", "start": start, "end": end }] });
        let lines = format!("{}\n{}\n{}\n", line(3, 99), line(3, 7), line(5, 4));
        method.tiny(&lines, 1).1.says("data.txt:1").says("data.txt:3");
    }),
    ("a span that ends inside a word is widened and counted", |method| {
        method
            .tiny("go to [rom](city)e\ngo to [oslo](city)", 0)
            .1
            .says("widened to whole words or numbers: 1");
    }),
    ("a stray inside tag opens a span", |method| {
        assert_eq!(
            manifest(&method.tiny("go O\nto O\nrome I-city\n", 0).0, "model")["slots"][0]["label"],
            "city"
        );
    }),
    ("data with nothing to learn names the cause", |method| {
        method.tiny(r#"{"text":"hello","slots":[]}"#, 1).1.says("no sentence has a labelled span");
        let (scratch, outcome) = method.tiny("", 1);
        outcome.says("data.txt");
        scratch.run(&method.tiny_command().replace("data.txt", "missing.txt")).exits(1).says("missing.txt");
        assert!(!scratch.path("model").exists());
    }),
    #[cfg(unix)]
    ("a kill or a full disk while saving leaves the earlier model", interrupted_save),
    ("a truncated model names the file and the remedy", |method| {
        let scratch = method.tiny(TAUGHT, 0).0;
        for (name, bytes) in files(&scratch, "model") {
            scratch.write(&format!("model/{name}"), &bytes[..bytes.len() / 2]);
            scratch.run("tag -m model rome").exits(1).says(&name).says("train it again");
            scratch.write(&format!("model/{name}"), bytes);
        }
    }),
    ("a CPU without AVX-512 finds the same values", without_avx512),
];

impl Method {
    #[track_caller]
    fn finds(&self, expected: &[&str]) {
        model_finds(&self.taught, expected);
    }

    fn tiny_command(&self) -> String {
        let base = if ["inverse", "template"].contains(&self.name) { "base" } else { "bert" };
        format!(
            "train data.txt -o model --method {} --base {base} --epochs 1 --source-sentences 8",
            self.name
        )
    }

    /// Trains briefly on a tiny random base, and expects this exit `code`.
    fn tiny(&self, data: &str, code: i32) -> (Scratch, Outcome) {
        let scratch = Scratch::with_tiny_base();
        let outcome = scratch.write("data.txt", data).run(&self.tiny_command()).exits(code);
        (scratch, outcome)
    }
}

fn same_everywhere(Method { taught, .. }: &Method) {
    let lines = Vec::from_iter(TAUGHT.lines().step_by(2).map(|line| unmarked(line).replace('a', "e")));
    let mut lines = Vec::from_iter(lines.iter().map(String::as_str));
    let expected = tag_with(taught, &mut taught.command("tag"), &lines);
    let server = Server::of(Scratch::new(), &format!("-m {}", taught.path("model").display()), None);
    for (line, expected) in lines.iter().zip(&expected) {
        assert_eq!(server.post("/tag", json!({ "text": line })), *expected);
    }
    lines.reverse();
    for threads in ["1", "5"] {
        let answers = tag_with(taught, taught.command("tag").env("RAYON_NUM_THREADS", threads), &lines);
        assert!(answers.iter().rev().eq(&expected));
    }
}

/// A window is tagged alone, so each copy of a sentence gets the same values and costs the same.
fn long_line(method: &Method) {
    let sentence = "thanks, that was helpful. book a table in Leeds now. ";
    let (scratch, data) =
        (Scratch::with_tiny_base(), "thanks, that was helpful.\nbook a table in [Leeds](city) now.");
    let well = "--epochs 200 --rate 0.01 --dropout 0";
    scratch.write("data.txt", data).run(&method.tiny_command().replace("--epochs 1", well)).exits(0);
    let answer = tag_with(&scratch, &mut scratch.command("tag"), &[&sentence.repeat(500)]).remove(0);
    assert_eq!(marked(&answer), format!("{} ", data.replace('\n', " ")).repeat(500));
    let tokens = |copies| {
        scratch.write("test.txt", format!("{} ", data.replace('\n', " ")).repeat(copies));
        let summary = scratch.run("bench -m model --test test.txt --json").exits(0).stdout;
        serde_json::from_str::<Value>(&summary).unwrap()[0]["tokens"]["mean"].as_f64().unwrap()
    };
    assert!(tokens(100) < 10.5 * tokens(10));
}

fn same_seed(method: &Method) {
    let scratch = method.tiny(TAUGHT, 0).0;
    let model = |seed: u64, threads: &str| {
        let mut command = scratch.command(&format!("{} --seed {seed}", method.tiny_command()));
        Outcome::of(command.env("RAYON_NUM_THREADS", threads)).exits(0);
        files(&scratch, "model")
    };
    let first = model(1, "1");
    assert!(first == model(1, "3"));
    assert!(first.keys().ne(model(2, "1").keys()) || method.name == "simbert");
}

#[cfg(unix)]
fn interrupted_save(method: &Method) {
    let scratch = method.tiny("go to [rome](city)", 0).0;
    let before = files(&scratch, "model");
    scratch.write("data.txt", TAUGHT);
    // A write past the size limit kills the process, or fails if that signal is ignored.
    for (setup, code) in [("", None), ("trap '' XFSZ;", Some(1))] {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup} ulimit -f 2; exec \"$0\" {}", method.tiny_command())]);
        shell.arg(scratch.command("").get_program()).current_dir(scratch.path(""));
        assert_eq!(Outcome::of(&mut shell).code, code);
        assert!(
            before.iter().all(|(name, bytes)| fs::read(scratch.path("model").join(name)).unwrap() == *bytes)
        );
        scratch.run("tag -m model rome").exits(0);
    }
}

/// Emulation is slow, so this row runs only where `SLOTWISE_TEST_QEMU` is set, as it is in `.ci/run`.
fn without_avx512(method: &Method) {
    if std::env::var_os("SLOTWISE_TEST_QEMU").is_none() {
        return;
    }
    let scratch = Scratch::with_tiny_base();
    let well = method.tiny_command().replace("--epochs 1", "--epochs 200 --rate 0.01 --dropout 0");
    scratch.write("data.txt", "go to [rome](city)\nnot now").run(&well).exits(0);
    let mut emulated = Command::new("qemu-x86_64");
    emulated.args(["-cpu", "Haswell"]).arg(scratch.command("").get_program()).arg("tag");
    assert_eq!(marked(&tag_with(&scratch, &mut emulated, &["go to rome"])[0]), "go to [rome](city)");
}

fn passes_every_row(name: &'static str, options: &str) {
    download_base();
    let taught = Scratch::new();
    taught
        .write("taught.txt", TAUGHT)
        .run(&format!("train taught.txt -o model --method {name} {options}"))
        .exits(0);
    let method = Method { name, taught };
    let failed = ROWS.iter().filter(|(_, row)| catch_unwind(AssertUnwindSafe(|| row(&method))).is_err());
    assert_eq!(Vec::from_iter(failed.map(|(title, _)| *title)), [""; 0]);
}

macro_rules! methods {
    ($($name:ident $options:literal)*) => {
        $(#[test]
        fn $name() {
            passes_every_row(stringify!($name), $options);
        })*

        #[test]
        fn no_method_is_left_out() {
            let listed = format!("[possible values: {}]", [$(stringify!($name)),*].join(", "));
            Scratch::new().run("train a -o b --method ?").exits(2).says(&listed);
        }
    };
}

// The template baseline sees a few of the n-grams in each pass, and needs more passes to learn a sentence by heart.
methods! {
    inverse ""
    template "--epochs 40"
    ltapnet ""
    projection ""
    simbert ""
    example ""
    taglm ""
    transfer ""
}
