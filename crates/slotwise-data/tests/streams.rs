//! Records in, tagged records out.

use std::io::{self, Cursor, Read, Write};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use slotwise_core::{Example, Span};
use slotwise_data::RecordFormat::{self, Csv, Jsonl, Text};
use slotwise_data::{Content, Record, RecordOptions, Records, Writer};

fn records(format: RecordFormat, bytes: impl Read + Send + 'static) -> Records {
    Records::new(Path::new("in"), bytes, RecordOptions { format, ..Default::default() })
}

fn read(format: RecordFormat, bytes: &[u8]) -> Result<Vec<Record>, String> {
    records(format, Cursor::new(bytes.to_vec())).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

/// Tags each whole text as a city.
fn tag(format: RecordFormat, input: &str, to: &str) -> String {
    let mut bytes = Vec::new();
    let content = Content { predicted: true, slots: vec!["city".into()], ..Default::default() };
    let mut writer = Writer::new(&mut bytes, to.parse().unwrap(), content);
    for record in read(format, input.as_bytes()).unwrap() {
        let spans = vec![Span::new("city", 0..record.text.len())];
        writer.write_record(&record, &Example::new(&record.text, spans).unwrap()).unwrap();
    }
    writer.finish().unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn every_line_is_a_record_however_it_was_saved() {
    let utf16: Vec<u8> = "\u{feff}é\r\n\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (format, bytes) in [
        (Text, "é\n\nb\n".as_bytes()),
        (Text, &utf16),
        (Jsonl, "\u{feff}{\"text\":\"é\"}\r\n\r\n{\"Text\":\"b\"}".as_bytes()),
        (Csv, "Tickets, March\r\n\r\nid;TEXT\r\n1;é\r\n2;\r\n\r\n3;\"b\"".as_bytes()),
    ] {
        let texts: Vec<_> = read(format, bytes).unwrap().into_iter().map(|record| record.text).collect();
        assert_eq!(texts, ["é", "", "b"]);
    }
}

#[test]
fn a_line_is_yielded_while_the_input_stays_open() {
    let (reader, mut writer) = io::pipe().unwrap();
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        records(Text, reader).try_for_each(|record| sender.send(record.unwrap().text))
    });
    for line in ["", "to York"] {
        writeln!(writer, "{line}").unwrap();
        assert_eq!(receiver.recv_timeout(Duration::from_secs(10)).unwrap(), line);
    }
}

#[test]
fn an_endless_line_is_refused() {
    for (format, limit) in [(Text, "1 MiB"), (Jsonl, "8 MiB"), (Csv, "8 MiB")] {
        let start = if format == Csv { &b"text\n"[..] } else { b"\n" };
        let error = records(format, start.chain(io::repeat(b'a'))).find_map(Result::err).unwrap();
        assert_eq!(error.to_string(), format!("in:2: the line is longer than the limit of {limit}"));
    }
}

#[test]
fn bad_input_is_named_with_its_line() {
    for (format, bytes, message) in [
        (Text, &b"a\ncaf\xe9\n"[..], "in:2: these bytes are not UTF-8"),
        (Jsonl, b"{\"body\":\"a\"}", r#"in:1: no field is called "text"; choose one of ["body"]"#),
        (Csv, b"id,body\n1,a\n", r#"in:1: no field is called "text"; choose one of ["id", "body"]"#),
        (Csv, b"id,text\n1,a\n2,b,c\n", "in:3: 3 cells"),
        (Csv, b"id,text\r\n1,a\r\n\r\n2,b,c\r\n", "in:4: 3 cells"),
        (Csv, b"id,text\n1,\"a\n2,b\n", "in:2: a quote is never closed"),
    ] {
        let error = read(format, bytes).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn other_fields_keep_their_order_and_digits() {
    let output = tag(Jsonl, r#"{"z":1.50,"text":"York","a":[1],"slots":2}"#, "jsonl");
    assert!(output.ends_with("\"end\":4}],\"z\":1.50,\"a\":[1],\"input_slots\":2}\n"), "{output}");
}

#[test]
fn no_csv_cell_becomes_a_formula() {
    let expected = r#""'@id","n","text","annotation","city"
"'+A1","-5","'=1+1","[=1+1](city)","'=1+1"
"#;
    assert_eq!(tag(Csv, "@id,n,text\n+A1,-5,=1+1\n", "csv"), expected);
}

#[test]
fn episodes_keep_their_two_sets() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/episodes.json");
    let episode = slotwise_data::read_episodes(path).unwrap().remove(0);
    assert_eq!((&*episode.domain, episode.support.len()), ("travel", 2));
    assert_eq!(episode.query[0].value(&episode.query[0].spans[0]), "İzmir");
}
