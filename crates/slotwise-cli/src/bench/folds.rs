//! Cuts episode data into folds: each tests on one domain, after learning from others.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use slotwise::{Corpus, Episode};

use crate::data::DataArgs;

/// Query sentences in a drawn episode.
const QUERIES: usize = 20;
/// Episodes that are drawn from a corpus, unless there is a limit.
const DRAWN: usize = 100;

pub struct Fold {
    /// The domain that it is scored on.
    pub domain: String,
    pub sources: Vec<Corpus>,
    /// Named lists of that domain's episodes, such as one for each number of shots.
    pub sets: Vec<(String, Vec<Episode>)>,
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The episodes of each domain in `folder`, by the files' names and then in their order.
fn domains(folder: &Path) -> Result<Vec<Vec<Episode>>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")));
    files.sort();
    let mut episodes = Vec::new();
    for file in files {
        episodes.extend(slotwise_data::read_episodes(file)?);
    }
    Ok(episodes.chunk_by(|a, b| a.domain == b.domain).map(Vec::from).collect())
}

/// The folds of Hou et al. (2020): one tests on a domain, validates on the next and learns from the rest,
/// as they are in the first folder.
pub fn from_files(folders: &[PathBuf], validate: bool, limit: Option<usize>) -> Result<Vec<Fold>> {
    let all = folders.iter().map(|folder| domains(folder)).collect::<Result<Vec<_>>>()?;
    let (first, count) = (&all[0], all[0].len());
    ensure!(count >= 3, "{} has episodes of {count} domains, and folds need three", folders[0].display());
    let names = |domains: &[Vec<Episode>]| Vec::from_iter(domains.iter().map(|all| all[0].domain.clone()));
    for (folder, domains) in folders.iter().zip(&all) {
        ensure!(names(domains) == names(first), "{} has other domains than the first", folder.display());
    }
    let fold = |test: usize| {
        let scored = (test + usize::from(validate)) % count;
        let sources = (0..count).filter(|&domain| domain != test && domain != (test + 1) % count);
        let sets = folders.iter().zip(&all).map(|(folder, domains)| {
            (name(folder), domains[scored].iter().take(limit.unwrap_or(usize::MAX)).cloned().collect())
        });
        Fold {
            domain: first[scored][0].domain.clone(),
            sources: sources.map(|domain| Corpus::from_episodes(first[domain].clone())).collect(),
            sets: sets.collect(),
        }
    };
    Ok((0..count).map(fold).collect())
}

/// A fold for each corpus, which learns from all the others.
pub fn drawn(
    (paths, data): (&[PathBuf], &DataArgs),
    shots: &[usize],
    limit: Option<usize>,
    seed: u64,
) -> Result<Vec<Fold>> {
    let datasets = paths.iter().map(|path| data.read(&[path])).collect::<Result<Vec<_>>>()?;
    let corpora = Vec::from_iter(datasets.iter().cloned().map(Corpus::from));
    let fold = |(test, path): (usize, &PathBuf)| {
        let (domain, mut sources) = (name(path), corpora.clone());
        sources.remove(test);
        let sets = shots.iter().map(|&shots| {
            let draw = |index| {
                Episode::draw(
                    &domain,
                    &datasets[test].examples,
                    shots,
                    QUERIES,
                    seed.wrapping_add(index as u64),
                )
            };
            (format!("{shots}-shot"), (0..limit.unwrap_or(DRAWN)).map(draw).collect())
        });
        Fold { sets: sets.collect(), domain, sources }
    };
    Ok(paths.iter().enumerate().map(fold).collect())
}
