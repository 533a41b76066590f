use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::mpsc::channel;

use anyhow::Result;
use slotwise::{Explained, Model, Shape, Tagger};
use slotwise_data::{Record, Records};

use crate::data::print_notices;
use crate::highlight::{highlighted, printable};
use crate::input::InputArgs;
use crate::model::RunArgs;

/// Input that is held at once: a batch that keeps every core busy, and the next.
const READ_AHEAD_BYTES: usize = 256 << 10;

/// Find the values in text
#[derive(clap::Args)]
#[command(after_help = "Examples:
  slotwise tag -m model \"two adults to Bath\"
  slotwise tag --slots cuisine,location \"thai food in Leeds\"
  slotwise tag -m model < sentences.txt > tagged.jsonl
  slotwise tag -m model --input tickets.csv --text-field body --to csv")]
pub struct Args {
    /// Sentences to tag [default: a line at a time from standard input]
    #[arg(conflicts_with = "input")]
    text: Vec<String>,
    /// The model
    #[arg(short, long, value_name = "DIR", required_unless_present = "slots")]
    model: Option<PathBuf>,
    /// Find these slots by their names alone, without training; with -m, ask that model or start about them
    #[arg(long, value_name = "NAME,NAME...", value_delimiter = ',')]
    slots: Vec<String>,
    /// Print each round's prompts and answers before each result
    #[arg(long, conflicts_with = "to")]
    explain: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> Result<()> {
    let mut model = args.model.as_ref().map_or_else(|| Ok(Shape::default().bundled()), Model::load)?;
    if !args.slots.is_empty() {
        model = model.with_slots(&Vec::from_iter(
            args.slots.iter().map(|name| name.trim()).filter(|name| !name.is_empty()),
        ))?;
    }
    let records = args.text.is_empty().then(|| args.input.records()).transpose()?;
    let tagger = args.run.tagger(&model)?;
    let for_people = io::stdout().is_terminal() && args.input.to.is_none();
    let mut writer = args.input.writer(model.slots().map(String::from).collect());
    drop(model);

    let mut answer = |batch: &[Record]| -> Result<()> {
        if for_people || args.explain {
            return show(&tagger, batch, args.explain, for_people);
        }
        batch
            .iter()
            .zip(tagger.predict(batch)?)
            .try_for_each(|(record, tagged)| writer.write_record(record, &tagged))?;
        Ok(writer.flush()?)
    };
    let outcome = match records {
        Some(records) => in_batches(records, answer),
        None => answer(&Vec::from_iter(args.text.iter().cloned().map(Record::from))),
    };
    // What was tagged before a bad line still ends as a well-formed file.
    print_notices(&writer.finish()?);
    outcome
}

/// Hands over whatever has arrived, so that a person is answered at once and a file in large batches.
fn in_batches(records: Records, mut answer: impl FnMut(&[Record]) -> Result<()>) -> Result<()> {
    let (sender, receiver) = channel();
    let (done_sender, done) = channel::<usize>();
    std::thread::spawn(move || {
        let mut unanswered = 0;
        for record in records {
            unanswered += record.as_ref().map_or(0, size);
            sender.send(record).ok()?;
            unanswered -= done.try_iter().sum::<usize>();
            while unanswered >= READ_AHEAD_BYTES {
                unanswered -= done.recv().ok()?;
            }
        }
        Some(())
    });
    while let Ok(first) = receiver.recv() {
        let (mut batch, mut bytes, mut outcome) = (Vec::new(), 0, Ok(()));
        for record in [first].into_iter().chain(receiver.try_iter()) {
            outcome = record.map(|record| {
                bytes += size(&record);
                batch.push(record);
            });
            if outcome.is_err() || bytes >= READ_AHEAD_BYTES / 2 {
                break;
            }
        }
        answer(&batch)?;
        outcome?;
        // The reader is gone once the input has ended.
        let _ = done_sender.send(bytes);
    }
    Ok(())
}

fn size(record: &Record) -> usize {
    size_of::<Record>()
        + record.text.len()
        + record.fields.iter().map(|(name, value)| name.len() + value.get().len()).sum::<usize>()
}

fn show(tagger: &Tagger, batch: &[Record], explain: bool, for_people: bool) -> Result<()> {
    let mut out = io::stdout().lock();
    let bare = |tagged| Explained { tagged, rounds: Vec::new() };
    let answers = if explain {
        tagger.explain(batch)?
    } else {
        tagger.tag_many(batch)?.into_iter().map(bare).collect()
    };
    for Explained { tagged, rounds } in answers {
        for (index, prompts) in rounds.iter().enumerate() {
            writeln!(out, "round {}", index + 1)?;
            prompts.iter().try_for_each(|prompt| writeln!(out, "  {}", printable(prompt.chars())))?;
        }
        let line = if for_people {
            highlighted(&tagged, console::colors_enabled())
        } else {
            serde_json::to_string(&tagged)?
        };
        writeln!(out, "{line}")?;
    }
    Ok(())
}
