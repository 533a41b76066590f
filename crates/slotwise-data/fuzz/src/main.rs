//! Feeds arbitrary bytes to the reader that `READER` names: a format, `records`, or `all`.
#![no_main]

use std::io::{self, Cursor};
use std::path::Path;
use std::sync::LazyLock;

use slotwise_data::{Format, OutputFormat, ReadOptions, RecordFormat, RecordOptions, Records, Writer};

static READER: LazyLock<String> = LazyLock::new(|| std::env::var("READER").unwrap_or("all".into()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let chosen = |name: &str| *READER == name || *READER == "all";
    if chosen("all") {
        read_and_write(bytes, None);
    }
    for name in Format::names().filter(|name| chosen(name)) {
        read_and_write(bytes, name.parse().ok());
    }
    if chosen("seq") {
        // This format is a folder, so the bytes are cut in two.
        static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
        let (words, tags) = bytes.split_at(bytes.len() / 2);
        for (name, part) in [("seq.in", words), ("seq.out", tags)] {
            std::fs::write(FOLDER.path().join(name), part).unwrap();
        }
        let dataset = slotwise_data::read(&[FOLDER.path()], &ReadOptions { skip_invalid: true, ..Default::default() });
        dataset.unwrap_or_default().examples.iter().for_each(|example| example.check().unwrap());
    }
    if chosen("records") {
        for format in [RecordFormat::Text, RecordFormat::Jsonl, RecordFormat::Csv] {
            let options = RecordOptions { format, ..Default::default() };
            Records::new(Path::new("input"), Cursor::new(bytes.to_vec()), options).for_each(drop);
        }
    }
});

fn read_and_write(bytes: &[u8], format: Option<Format>) {
    let options = ReadOptions { format, skip_invalid: true, ..Default::default() };
    let examples = match slotwise_data::read_from(Path::new("input"), bytes, &options) {
        Ok(dataset) => dataset.examples,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    for name in OutputFormat::names() {
        let mut writer = Writer::new(io::sink(), name.parse().unwrap(), Default::default());
        for example in &examples {
            example.check().unwrap();
            writer.write(example).unwrap();
        }
    }
}
