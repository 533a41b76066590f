//! Trains, saves, loads and tags: `cargo run --release --example quickstart`

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let examples = slotwise::read(&["examples/trains/train.jsonl"], &Default::default())?.examples;
    slotwise::train(&examples, &slotwise::TrainOptions::default())?.save("model")?;

    let tagger = slotwise::Model::load("model")?.tagger()?;
    for found in tagger.tag("Two adults from Exeter to Bath on Friday")?.slots {
        println!("{:12} {:?} at {}..{}", found.slot, found.value, found.start, found.end);
    }
    Ok(())
}
