use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use reqwest::blocking::{Client, Response};
use sha2::{Digest, Sha256};
use slotwise_data::{OutputFormat, ReadOptions};

use crate::convert::write_all;

/// Several times the largest pinned file.
const MAX_DOWNLOAD_BYTES: u64 = 16 << 20;

/// Download a public benchmark, ready for `train` and `sample`
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  slotwise fetch mit-restaurant\n  slotwise sample data/mit-restaurant/train.jsonl --shots 10"
)]
pub struct Args {
    /// The data set
    dataset: Corpus,
    /// The folder to write to [default: data/DATASET]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The server that has the files as OWNER/REPOSITORY/COMMIT/PATH
    #[arg(long, value_name = "URL", default_value = "https://raw.githubusercontent.com")]
    mirror: String,
}

#[derive(ValueEnum, Clone, Copy)]
enum Corpus {
    MitRestaurant,
    MitMovie,
    MitMovieTrivia,
    Snips,
    SnipsEpisodes,
}

impl Corpus {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    fn credit(self) -> &'static str {
        match self {
            Self::MitRestaurant | Self::MitMovie | Self::MitMovieTrivia => {
                "Labelled by crowd workers for MIT CSAIL (Liu et al. 2013). No licence is stated: use it for evaluation only."
            }
            Self::Snips => "The SNIPS benchmark (Coucke et al. 2018). CC0.",
            Self::SnipsEpisodes => {
                "Episodes by Hou et al. 2020 (Apache-2.0), drawn from SNIPS (Coucke et al. 2018, CC0)."
            }
        }
    }

    fn pins(self) -> Vec<Pin<'static>> {
        let rows = include_str!("downloads.tsv").lines().map(|row| row.split('\t').collect::<Vec<_>>());
        rows.filter(|row| row[0] == self.name())
            .map(|row| Pin { output: row[1], source: row[2], sha256: row[3] })
            .collect()
    }
}

/// A file to download. Neighbours with the same `output` are read together.
struct Pin<'a> {
    output: &'a str,
    source: &'a str,
    sha256: &'a str,
}

pub fn run(args: Args) -> Result<()> {
    let folder = args.output.unwrap_or_else(|| Path::new("data").join(args.dataset.name()));
    let written = fetch(&args.dataset.pins(), &args.mirror, &folder)?;
    crate::say(args.dataset.credit());
    Ok(written.iter().try_for_each(|path| writeln!(io::stdout(), "{}", path.display()))?)
}

/// Each output appears whole or not at all, as it is made in a temporary folder and then moved.
fn fetch(pins: &[Pin], mirror: &str, folder: &Path) -> Result<Vec<PathBuf>> {
    let client = Client::builder().timeout(Duration::from_secs(120)).build()?;
    let mut written = Vec::new();
    for group in pins.chunk_by(|a, b| a.output == b.output) {
        let output = folder.join(group[0].output);
        let cannot_write = || format!("cannot write {}", output.display());
        let parent = output.parent().unwrap_or(folder);
        let staging = fs::create_dir_all(parent)
            .and_then(|()| tempfile::tempdir_in(parent))
            .with_context(cannot_write)?;
        let mut staged = PathBuf::new();
        for pin in group {
            staged = staging.path().join(pin.source.rsplit('/').next().unwrap_or(pin.source));
            fs::write(&staged, download(&client, mirror, pin)?).with_context(cannot_write)?;
        }
        if group[0].output.ends_with(".jsonl") {
            let dataset = slotwise_data::read(&[staging.path()], &ReadOptions::default())?;
            crate::data::print_notices(&dataset.notices);
            staged = staging.path().join("converted");
            write_all(Some(&staged), OutputFormat::default(), &dataset.examples, dataset.synonyms)?;
        }
        fs::rename(staged, &output).with_context(cannot_write)?;
        written.push(output);
    }
    Ok(written)
}

fn download(client: &Client, mirror: &str, pin: &Pin) -> Result<Vec<u8>> {
    let url = format!("{}/{}", mirror.trim_end_matches('/'), pin.source);
    crate::say(format_args!("downloading {url}"));
    let failed = || format!("cannot download {url}; try again, or name another server with --mirror");
    let response = client.get(&url).send().and_then(Response::error_for_status);
    let mut bytes = Vec::new();
    let mut body =
        response.map_err(reqwest::Error::without_url).with_context(failed)?.take(MAX_DOWNLOAD_BYTES);
    // As text, so that a broken connection is not taken for a closed standard output.
    body.read_to_end(&mut bytes).map_err(|error| anyhow::anyhow!("{error}")).with_context(failed)?;
    let found = format!("{:x}", Sha256::digest(&bytes));
    ensure!(
        found == pin.sha256,
        "{url} has the checksum {found}, not {}; try again, or name another server with --mirror",
        pin.sha256
    );
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;

    const BODY: &str = "to:O York:B-city <=> <NULL>\n";

    /// Answers every request with `BODY`, except those for `missing`.
    fn serve() -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: String = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let status = if head.contains("/missing") { "404 Not Found" } else { "200 OK" };
                write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{BODY}").unwrap();
            }
        });
        format!("http://{address}")
    }

    #[test]
    fn files_are_joined_and_converted_and_a_failure_leaves_the_old_output() {
        let (mirror, folder) = (serve(), tempfile::tempdir().unwrap());
        let right = format!("{:x}", Sha256::digest(BODY));
        let fetch = |source, sha256| {
            let pins = [("r/train", &*right), (source, sha256)].map(|(source, sha256)| Pin {
                output: "train.jsonl",
                source,
                sha256,
            });
            fetch(&pins, &mirror, folder.path())
        };
        let output = fetch("r/valid", &right).unwrap().remove(0);
        assert!(fetch("r/valid", "0").unwrap_err().to_string().contains("r/valid has the checksum"));
        assert!(format!("{:#}", fetch("r/missing", &right).unwrap_err()).contains("404"));
        let line = r#"{"text":"to York","slots":[{"slot":"city","value":"York","start":3,"end":7}]}"#;
        assert_eq!(fs::read_to_string(output).unwrap(), format!("{line}\n{line}\n"));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn every_data_set_has_its_pins() {
        let counts: Vec<_> = Corpus::value_variants().iter().map(|corpus| corpus.pins().len()).collect();
        assert_eq!(counts, [3, 3, 3, 9, 14]);
    }
}
