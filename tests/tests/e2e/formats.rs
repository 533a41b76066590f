//! Reading files as people save them. Every fixture holds the same three model-labelled sentences.

use std::fs;

use crate::harness::{Outcome, Scratch, repository};

const SENTENCES: [&str; 3] = [
    "fly to New York on friday|city=New York|day=friday",
    "thanks a lot",
    "weather in İzmir today|city=İzmir|day=today",
];

/// Each sentence as `text|slot=value>canonical`.
fn sentences(outcome: Outcome) -> Vec<String> {
    let brief = |line: &serde_json::Value| {
        let values = line["slots"].as_array().unwrap().iter().map(|slot| {
            let canonical = slot["canonical"].as_str().map(|value| format!(">{value}")).unwrap_or_default();
            format!("|{}={}{canonical}", slot["slot"].as_str().unwrap(), slot["value"].as_str().unwrap())
        });
        line["text"].as_str().unwrap().to_owned() + &values.collect::<String>()
    };
    outcome.exits(0).json_lines().iter().map(brief).collect()
}

fn convert(name: &str, bytes: impl AsRef<[u8]>, options: &str) -> Outcome {
    Scratch::new().write(name, bytes).run(&format!("convert {name} --to jsonl {options}"))
}

#[test]
fn every_format_reads_the_same_however_it_is_saved() {
    for entry in fs::read_dir(repository().join("tests/fixtures")).unwrap().flatten() {
        let (name, clean) =
            (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap());
        let mut variants = vec![
            clean.clone(),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            format!("\u{feff}{clean}"),
            clean.trim_end().into(),
            format!("\n\n{clean}\n \n"),
        ];
        if name.ends_with(".csv") {
            let (header, rows) = clean.split_once('\n').unwrap();
            variants.extend([
                clean.replace(',', ";"),
                clean.replace(',', "\t"),
                clean.replace('\n', "\n,\n\n"),
                format!("Labelled requests, March\n\n{}\n{rows}", header.to_uppercase()),
            ]);
        }
        if name.ends_with(".bio") {
            variants.extend([
                clean.replace('\t', ";"),
                format!("Tag\tWord\n{clean}"),
                format!("Requests\n\nTAG;TOKEN\n{}", clean.replace('\t', ";")),
            ]);
        }
        for variant in variants {
            assert_eq!(sentences(convert(&name, &variant, "")), SENTENCES, "{name}: {variant:?}");
        }
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        assert_eq!(sentences(convert(&name.to_uppercase(), utf16, "")), SENTENCES, "{name}");
    }
}

#[test]
fn a_folder_mixes_formats_and_names_what_it_skips() {
    let scratch = Scratch::new();
    scratch.write("d/a/seq.in", "to  York \r\n").write("d/a/seq.out", "O B-city").write("d/a/label", "go\n");
    scratch.write("d/b.txt", "at [six](time)").write("d/README.md", "See [this](that).");
    let outcome = scratch.run("convert d --to jsonl").says("README.md: skipped").prints(r#""intent":"go""#);
    assert_eq!(sentences(outcome), ["to York|city=York", "at six|time=six"]);
}

#[test]
fn roles_and_synonyms_are_kept() {
    let rasa = r#"nlu:
- intent: no
  examples:
  - text: from [NYC]{"entity":"city","role":"from","group":"1"} to [LA](city:Los Angeles)
- synonym: New York
  examples: |
    - nyc
"#;
    assert_eq!(
        sentences(convert("a.yml", rasa, "").says("groups not used: 1")),
        ["from NYC to LA|city.from=NYC>New York|city=LA>Los Angeles"]
    );
    let snips = "type: intent\nname: go\nutterances:\n- to [to:city](NYC)\n- to [to]\n---\ntype: entity\nname: city\nvalues:\n- [New York, nyc]\n";
    assert_eq!(sentences(convert("a.yml", snips, "").says("has no text: 1")), ["to NYC|to=NYC>New York"]);
}

#[test]
fn repairs_and_skips_are_counted() {
    let prodigy = "{\"text\":\"to York\",\"spans\":[[2,7,\"c\"]]}\n{\"text\":\"a\",\"answer\":\"reject\"}";
    let outcome =
        convert("a", prodigy, "").says("white space at an edge: 1").says("ignored annotations skipped: 1");
    assert_eq!(sentences(outcome), ["to York|c=York"]);
    let conll = "-DOCSTART- -X- O O\n\n# SYM O O\nYork NNP B-NP I-LOC\n";
    assert_eq!(
        sentences(convert("a", conll, "").says("I- tag, as conlleval reads them: 1").says("--tag-column")),
        ["# York|LOC=York"]
    );
    assert_eq!(sentences(convert("a", conll, "--tag-column 3")), ["# York|NP=York"]);
    let tasks = r#"[{"data":{"body":"🍕 York"},"annotations":[{"was_cancelled":true},{"result":[{"type":"relation"},
        {"value":{"start":3,"end":7,"text":"York","labels":["c"]}}]}]}, {"data":{"body":"a"},"predictions":[{}]}]"#;
    let outcome =
        convert("a", tasks, "").says("cancelled annotations skipped: 1").says("other types skipped: 1");
    assert_eq!(
        sentences(outcome.says("UTF-16 units: 1").says("no annotations skipped: 1")),
        ["🍕 York|c=York"]
    );
}

#[test]
fn every_bad_line_is_listed_or_counted() {
    let line = |slots: &str| format!("{{\"text\":\"to York\",\"slots\":[{slots}]}}\n");
    let span = |start, end| format!(r#"{{"slot":"c","start":{start},"end":{end}}}"#);
    let slots = [
        span(3, 7),
        span(3, 9),
        span(5, 3),
        format!("{},{}", span(0, 5), span(3, 7)),
        span(3, 7).replace('}', r#","value":"Leeds"}"#),
    ];
    let file: String = slots.iter().map(|slots| line(slots)).collect();
    let outcome = convert("a", &file, "")
        .exits(1)
        .says("a:2: offsets 3..9 lie outside")
        .says("a:3: offsets 5..3 are reversed");
    outcome.says(r#"a:4: "to Yo" overlaps "York""#).says(r#"a:5: offsets 3..7 give "York", not "Leeds""#);
    assert_eq!(sentences(convert("a", &file, "--skip-invalid").says("skipped: 4")), ["to York|c=York"]);
}

#[test]
fn refusals_name_the_cause() {
    for (bytes, message) in [
        (&b" \n"[..], "a is empty"),
        (b"just words", "not labelled data"),
        (b"a O\ncaf\xe9 O\n", "a:2: these bytes are not UTF-8; name the file's encoding, as in --encoding"),
        (
            b"a O\nb B-c\nYork city\n",
            "a:3: \"city\" is not a tag such as O, B-city or I-city\n  | York city\n  |      ^",
        ),
        (
            b"nlu:\n- intent: a\n  examples: |\n    - b\n    - to [York](city\n",
            "a:5: this `(` is never closed\n  |     - to [York](city\n  |                ^",
        ),
        (b"{\n \"rasa_nlu_data\": {,\n}", "a:2: invalid JSON"),
        (b"[York](city) O\n", "could be inline or conll"),
        (b"intent,text\na,\"to [York](c)\nb,at [six](t)\n", "a:2: a quote is not closed"),
        (b"{\"tokens\":[\"York\"],\"ner_tags\":[1]}", "--tag-names"),
    ] {
        convert("a", bytes, "").exits(1).says(message);
    }
    Scratch::new().run("check absent").exits(1).says("cannot read absent");
    assert_eq!(sentences(convert("a", b"caf\xe9 B-c", "--encoding latin1")), ["café|c=café"]);
    assert_eq!(
        sentences(convert("a", r#"{"tokens":["York"],"ner_tags":[1]}"#, "--tag-names O,B-c")),
        ["York|c=York"]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn input_past_a_limit_is_refused_within_a_gigabyte() {
    let levels: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let scratch = Scratch::new();
    scratch.write("aliases", format!("a0: &a0 [x]\n{levels}nlu: *a29\n"));
    let (block, uses) = ("  - [a](b)\n".repeat(50_000), "- {intent: a, examples: *t}\n".repeat(90));
    scratch.write("long-aliases", format!("t: &t |\n{block}nlu:\n{uses}"));
    scratch.write("deep-yaml", format!("nlu: []\nx: {}{}", "[".repeat(100), "]".repeat(100)));
    scratch.write(
        "deep-json",
        format!(r#"{{"annotations":[],"data":{{"a":{}{}}}}}"#, "[".repeat(1 << 20), "]".repeat(1 << 20)),
    );
    scratch.write("sentence", "[a](b) ".repeat(600_000));
    fs::File::create(scratch.path("line")).unwrap().set_len(4 << 30).unwrap();
    for (name, message) in [
        ("aliases", "limit"),
        ("long-aliases", "limit"),
        ("deep-yaml", "limit"),
        ("deep-json", "recursion limit"),
        ("sentence", "limit of 1 MiB"),
        ("line", "limit of 8 MiB"),
    ] {
        let mut capped = std::process::Command::new("sh");
        capped
            .args(["-c", r#"ulimit -v 1000000 && exec "$0" check "$1""#])
            .arg(scratch.command("").get_program());
        Outcome::of(capped.arg(scratch.path(name))).exits(1).says(message);
    }
}

#[test]
fn bare_labels_form_runs_unless_every_word_has_one() {
    let columns = "-DOCSTART- O O\n\nto TO O\nNew NNP LOC\nYork NNP LOC\n";
    assert_eq!(
        sentences(convert("a", columns, "--format conll --tag-column 2")),
        ["to New York|TO=to|NNP=New|NNP=York"]
    );
    assert_eq!(
        sentences(convert("a", columns, "--format conll --tag-column 3")),
        ["to New York|LOC=New York"]
    );
}
