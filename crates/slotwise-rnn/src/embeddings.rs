use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use slotwise_nn::{Error, Matrix, Result};

use crate::vocabulary::normalized;

/// These files list the commonest words first, and each word that is kept goes into the model.
const MAX_WORDS: usize = 100_000;
const MAX_WIDTH: usize = 1024;
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Pretrained word vectors.
pub struct Embeddings {
    /// In the file's order.
    pub(crate) words: Vec<String>,
    rows: HashMap<String, usize>,
    pub(crate) vectors: Matrix,
}

impl Embeddings {
    /// Reads the first 100,000 words of a GloVe or word2vec text file: a word and its numbers on each line.
    pub fn read(path: &Path) -> Result<Self> {
        let bad = |place: String, reason: &dyn ToString| {
            Error::BadInput(format!("{}{place}: {}", path.display(), reason.to_string()))
        };
        let mut reader = BufReader::new(File::open(path).map_err(|e| bad(String::new(), &e))?);
        let (mut all, mut line) =
            (Self { words: Vec::new(), rows: HashMap::new(), vectors: Matrix::default() }, String::new());
        for number in 1.. {
            let bad = |reason: &dyn ToString| bad(format!(":{number}"), reason);
            line.clear();
            let read = reader.by_ref().take(MAX_LINE_BYTES).read_line(&mut line);
            match read.map_err(|e| bad(&format!("{e}; word vectors must be UTF-8 text")))? as u64 {
                MAX_LINE_BYTES => return Err(bad(&"the line is over the limit of 1 MiB")),
                bytes if bytes == 0 || all.words.len() == MAX_WORDS => break,
                _ => line
                    .split(['\u{feff}', '\r'])
                    .try_for_each(|line| all.add(line))
                    .map_err(|reason| bad(&reason))?,
            }
        }
        if all.words.is_empty() { Err(bad(String::new(), &"it has no word vectors")) } else { Ok(all) }
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        let fields = Vec::from_iter(line.split_ascii_whitespace());
        let is_header = || fields.len() == 2 && fields.iter().all(|field| field.parse::<usize>().is_ok());
        if fields.is_empty() || (self.words.is_empty() && is_header()) {
            return Ok(());
        }
        if self.words.is_empty() {
            self.vectors.cols = Some(fields.len() - 1)
                .filter(|width| (1..=MAX_WIDTH).contains(width))
                .ok_or(format!("expected a word and 1 to {MAX_WIDTH} numbers, with spaces between"))?;
        }
        let width = self.vectors.cols;
        // A few of GloVe's words have spaces in them, but no numbers.
        let (word, numbers) = fields.split_at(fields.len().saturating_sub(width));
        if word.is_empty() || word[1..].iter().any(|part| part.parse::<f32>().is_ok()) {
            return Err(format!("expected a word and {width} numbers, as on the first line"));
        }
        let parse = |field: &&str| {
            field
                .parse()
                .ok()
                .filter(|x: &f32| x.abs() < 1e4)
                .ok_or(format!("{field:?} is not a usable number"))
        };
        let (word, vector) =
            (normalized(&word.join(" ")), numbers.iter().map(parse).collect::<Result<Vec<_>, _>>()?);
        if !self.rows.contains_key(&word) {
            self.rows.insert(word.clone(), self.words.len());
            self.words.push(word);
            self.vectors.data.extend(vector);
        }
        Ok(())
    }

    pub(crate) fn get(&self, word: &str) -> Option<&[f32]> {
        self.rows.get(word).map(|&row| self.vectors.row(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Embeddings> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Embeddings::read(file.path())
    }

    #[test]
    fn both_layouts_are_read_however_they_are_saved() {
        for text in [
            "the 1 2\rParis 3 4\nparis 5 6\n. . 7 8",
            "\u{feff}4 2\r\n\r\nthe\t1 2 \r\nparis 3.0 4e0\r\n. . 7 8\r\n",
        ] {
            let all = read(text).unwrap();
            assert_eq!((all.words.len(), all.get("paris")), (3, Some(&[3.0, 4.0][..])));
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        for text in ["a 1 2\nb 1", "a 1 2\nb 1 2 3", "a 1 2\nb 1 x", "a 1 2\nb 1 NaN", "\nword"] {
            assert!(read(text).err().unwrap().to_string().contains(":2: "), "{text}");
        }
    }
}
