//! Means and deviations over the runs of each system and number of shots.

use serde::Serialize;

use super::Run;

#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation; 0 for one run.
    pub deviation: f64,
}

#[derive(Serialize)]
pub struct Row {
    pub system: String,
    pub shots: Option<usize>,
    runs: usize,
    #[serde(flatten, serialize_with = "as_map")]
    figures: Vec<(&'static Column, Spread)>,
}

struct Column {
    key: &'static str,
    heading: &'static str,
    /// What the table multiplies by, and its digits.
    shown: (f64, usize),
    of: fn(&Run) -> Option<f64>,
}

const PERCENT: (f64, usize) = (100.0, 1);

fn per_sentence(run: &Run, count: u64) -> Option<f64> {
    Some(count as f64 / run.measurement.sentences as f64)
}

#[rustfmt::skip]
const COLUMNS: &[Column] = &[
    Column { key: "f1", heading: "F1", shown: PERCENT, of: |run| Some(run.measurement.scores.f1) },
    Column { key: "precision", heading: "precision", shown: PERCENT, of: |run| Some(run.measurement.scores.precision) },
    Column { key: "recall", heading: "recall", shown: PERCENT, of: |run| Some(run.measurement.scores.recall) },
    Column { key: "first_round_f1", heading: "round 1 F1", shown: PERCENT, of: |run| Some(run.measurement.first_round?.f1) },
    Column { key: "first_round_precision", heading: "round 1 precision", shown: PERCENT, of: |run| Some(run.measurement.first_round?.precision) },
    Column { key: "first_round_recall", heading: "round 1 recall", shown: PERCENT, of: |run| Some(run.measurement.first_round?.recall) },
    Column { key: "prompts", heading: "prompts a sentence", shown: (1.0, 1), of: |run| per_sentence(run, run.measurement.counts.prompts) },
    Column { key: "passes", heading: "decoder passes a sentence", shown: (1.0, 2), of: |run| per_sentence(run, run.measurement.counts.passes) },
    Column { key: "tokens", heading: "decoder tokens a sentence", shown: (1.0, 1), of: |run| per_sentence(run, run.measurement.counts.tokens) },
    Column { key: "sentences_per_second", heading: "sentences a second", shown: (1.0, 1), of: |run| Some(run.measurement.scores.sentences_per_second) },
    Column { key: "first_round_sentences_per_second", heading: "round 1 sentences a second", shown: (1.0, 1), of: |run| Some(run.measurement.first_round?.sentences_per_second) },
    Column { key: "median_ms", heading: "median latency, ms", shown: (1.0, 1), of: |run| Some(run.measurement.median_ms) },
    Column { key: "p99_ms", heading: "99th percentile, ms", shown: (1.0, 1), of: |run| Some(run.measurement.p99_ms) },
    Column { key: "load_seconds", heading: "load, s", shown: (1.0, 2), of: |run| Some(run.measurement.load_seconds) },
    Column { key: "peak_mb", heading: "peak memory, MB", shown: (1.0, 0), of: |run| run.measurement.peak_mb },
    Column { key: "training_sentences", heading: "training sentences", shown: (1.0, 0), of: |run| Some(run.training_sentences? as f64) },
    Column { key: "training_seconds", heading: "training, s", shown: (1.0, 1), of: |run| run.training_seconds },
];

fn as_map<S: serde::Serializer>(figures: &[(&Column, Spread)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(figures.iter().map(|(column, spread)| (column.key, spread)))
}

impl Spread {
    fn of(values: &[f64]) -> Option<Self> {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Self { mean, deviation: (squares / values.len().checked_sub(1)?.max(1) as f64).sqrt() })
    }
}

impl Row {
    pub fn figure(&self, key: &str) -> Option<Spread> {
        self.figures.iter().find(|(column, _)| column.key == key).map(|(_, spread)| *spread)
    }

    fn cell(&self, column: &Column) -> String {
        let (scale, digits) = column.shown;
        match self.figure(column.key) {
            None => "-".into(),
            Some(spread) if self.runs == 1 => format!("{:.digits$}", scale * spread.mean),
            Some(spread) => {
                format!("{:.digits$} ± {:.digits$}", scale * spread.mean, scale * spread.deviation)
            }
        }
    }
}

pub fn summarize(runs: &[Run]) -> Vec<Row> {
    let row = |runs: &[Run]| {
        let figure = |column: &'static Column| {
            Some((column, Spread::of(&Vec::from_iter(runs.iter().filter_map(column.of)))?))
        };
        let figures = COLUMNS.iter().filter_map(figure).collect();
        Row { system: runs[0].system.clone(), shots: runs[0].shots, runs: runs.len(), figures }
    };
    runs.chunk_by(|a, b| (&a.system, a.shots) == (&b.system, b.shots)).map(row).collect()
}

/// A line for each figure, and a column for each system.
pub fn table(rows: &[Row]) -> String {
    let line = |heading: &str, cell: &dyn Fn(&Row) -> String| {
        Vec::from_iter([heading.to_owned()].into_iter().chain(rows.iter().map(cell)))
    };
    let mut lines = vec![
        line("", &|row| row.system.clone()),
        line("shots", &|row| row.shots.map_or("-".into(), |shots| shots.to_string())),
        line("runs", &|row| row.runs.to_string()),
    ];
    lines.extend(COLUMNS.iter().map(|column| line(column.heading, &|row| row.cell(column))));
    lines.retain(|cells| cells[1..].iter().any(|cell| cell != "-"));
    aligned(&lines)
}

/// Sets lines of equal length in columns, the first to the left and the others to the right.
pub fn aligned(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..lines[0].len()).map(width));
    let text = lines.iter().map(|cells| {
        let rest = cells.iter().zip(&widths).skip(1);
        rest.fold(format!("{:1$}", cells[0], widths[0]), |line, (cell, width)| {
            line + &format!("  {cell:>width$}")
        })
    });
    Vec::from_iter(text).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deviation_is_that_of_a_sample() {
        let both = |values: &[f64]| Spread::of(values).map(|spread| (spread.mean, spread.deviation));
        assert_eq!(
            [both(&[1.0, 3.0, 5.0]), both(&[4.0]), both(&[])],
            [Some((3.0, 2.0)), Some((4.0, 0.0)), None]
        );
    }
}
