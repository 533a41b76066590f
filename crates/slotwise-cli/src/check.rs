use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use slotwise_data::{Audit, Dataset};

use crate::data::DataArgs;

/// Count the slots in labelled files, and find what would hurt a model or flatter its score
#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise check train.jsonl test.jsonl")]
pub struct Args {
    /// Files or folders of labelled sentences; give training and test files together
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Warn about slots with fewer values than this
    #[arg(long, value_name = "N", default_value_t = 5)]
    min_examples: usize,
    /// Fail if there are warnings
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(args: Args) -> Result<()> {
    let dataset = args.data.read(&args.files)?;
    let audit = Audit::new(&dataset);
    let mut out = io::BufWriter::new(io::stdout().lock());

    let negatives = dataset.examples.iter().filter(|example| example.spans.is_empty()).count();
    let spans: usize = audit.slots.values().map(|count| count.spans).sum();
    writeln!(
        out,
        "sentences: {}, of which without slots: {negatives}; spans: {spans}\n",
        dataset.examples.len()
    )?;
    writeln!(out, "    spans sentences  slot")?;
    for (slot, count) in &audit.slots {
        writeln!(out, "{:>9} {:>9}  {slot}", count.spans, count.sentences)?;
    }
    let warnings = warnings(&dataset, &audit, args.min_examples);
    warnings.iter().try_for_each(|warning| write!(out, "\nwarning: {warning}"))?;
    writeln!(out, "{}", if warnings.is_empty() { "\nno warnings" } else { "" })?;
    out.flush()?;
    ensure!(!args.strict || warnings.is_empty(), "warnings: {}", warnings.len());
    Ok(())
}

fn warnings(dataset: &Dataset, audit: &Audit, min_examples: usize) -> Vec<String> {
    let labelling = |index: usize| {
        let example = &dataset.examples[index];
        let values: Vec<_> =
            example.spans.iter().map(|span| format!("{} = {:?}", span.slot, example.value(span))).collect();
        format!(
            "\n  {}: {}",
            dataset.place(index),
            if values.is_empty() { "no slots".into() } else { values.join(", ") }
        )
    };
    let mut warnings = Vec::new();
    if audit.slots.is_empty() {
        warnings.push("no sentence has a labelled span".into());
    }
    for (slot, count) in audit.slots.iter().filter(|(_, count)| count.spans < min_examples) {
        warnings
            .push(format!("`{slot}` has too few examples: {}; label at least {min_examples}", count.spans));
    }
    for names in &audit.alike_names {
        warnings.push(format!("labels differ only in letter case: `{}`", names.join("`, `")));
    }
    for &(first, second) in &audit.conflicts {
        let text = &dataset.examples[first].text;
        warnings.push(format!("{text:?} is labelled in two ways{}{}", labelling(first), labelling(second)));
    }
    for shared in &audit.shared {
        let (earlier, later) = (dataset.place(shared.first.0), dataset.place(shared.first.1));
        warnings.push(format!("sentences shared by two files, which inflates a score if one is the test set: {}\n  the first is at {earlier} and {later}", shared.count));
    }
    warnings
}
