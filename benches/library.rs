//! Prints the seconds that the library takes to tag the lines of standard input with the model in the given folder.
//! `scripts/matrix.py` runs it.

use std::time::Instant;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tagger = slotwise::Model::load(std::env::args().nth(1).ok_or("name a model")?)?.tagger()?;
    let lines = std::io::stdin().lines().collect::<Result<Vec<_>, _>>()?;
    let began = Instant::now();
    std::hint::black_box(tagger.tag_many(&lines)?);
    println!("{}", began.elapsed().as_secs_f64());
    Ok(())
}
