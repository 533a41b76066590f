//! The report as one web page. Users' text reaches it only through [`Escaped`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter, Write};

use slotwise_core::{Example, Span};

use crate::mistakes::{Mistake, mistakes};
use crate::report::holds;
use crate::thresholds::by_threshold;
use crate::{ErrorSplit, Report, Scores};

/// The confusion matrix grows with the square of this.
const MAX_MATRIX_SLOTS: usize = 100;

struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", c as u32),
            c => f.write_char(c),
        })
    }
}

/// A self-contained HTML page of scores and mistakes, made by displaying it.
pub struct Page<'a> {
    gold: &'a [Example],
    predicted: &'a [Example],
    report: Report,
    mistakes: Vec<Vec<Mistake<'a>>>,
}

impl<'a> Page<'a> {
    /// Takes the same lists as [`Report::new`].
    pub fn new(gold: &'a [Example], predicted: &'a [Example]) -> Self {
        let mistakes =
            gold.iter().zip(predicted).map(|(gold, predicted)| mistakes(gold, predicted)).collect();
        Self { gold, predicted, report: Report::new(gold, predicted), mistakes }
    }

    fn table(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let row = |f: &mut Formatter<'_>, name: &str, scores: &Scores| {
            let Scores { precision, recall, f1, support } = scores;
            writeln!(
                f,
                "<tr><th>{}<td>{precision:.2}<td>{recall:.2}<td>{f1:.2}<td><meter value={f1:.2}></meter><td>{support}",
                Escaped(name)
            )
        };
        writeln!(
            f,
            "<section><h2>Scores</h2><table id=scores><thead><tr><th>slot<th>precision<th>recall<th>F1<th><th>support<tbody>"
        )?;
        self.report.slots.iter().try_for_each(|(slot, scores)| row(f, slot, scores))?;
        writeln!(f, "<tfoot>")?;
        self.report.averages().iter().try_for_each(|(name, scores)| row(f, name, scores))?;
        writeln!(f, "</table></section>")
    }

    fn thresholds(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "<section><h2>Score threshold</h2>")?;
        let points = by_threshold(self.gold, self.predicted);
        let Some((best, scores)) = points.iter().rev().max_by(|a, b| a.1.f1.total_cmp(&b.1.f1)) else {
            return writeln!(f, "<p>The predictions have no scores.</section>");
        };
        let (x, y) = (|threshold: f64| 40.0 + 380.0 * threshold, |value: f64| 250.0 - 240.0 * value);
        writeln!(f, "<svg viewBox='0 0 440 290' role=img aria-label='Precision and recall by threshold'>")?;
        for tick in [0.0, 0.2, 0.4, 0.6, 0.8, 1.0] {
            writeln!(
                f,
                "<path class=grid d='M40 {0:.0}H420M{1:.0} 10V250'/><text x=22 y={0:.0}>{tick}</text><text x={1:.0} y=264>{tick}</text>",
                y(tick),
                x(tick)
            )?;
        }
        writeln!(f, "<text x=230 y=282>lowest score kept</text>")?;
        for (index, name) in ["precision", "recall"].into_iter().enumerate() {
            let values = points
                .iter()
                .map(|(threshold, scores)| (f64::from(*threshold), [scores.precision, scores.recall][index]));
            write!(f, "<g class={name}><polyline points='")?;
            values
                .clone()
                .try_for_each(|(threshold, value)| write!(f, "{:.1},{:.1} ", x(threshold), y(value)))?;
            write!(f, "'/>")?;
            for (threshold, value) in values {
                write!(
                    f,
                    "<circle r=3 cx={:.1} cy={:.1}><title>{name} {value:.3} at {threshold:.2}</title></circle>",
                    x(threshold),
                    y(value)
                )?;
            }
            writeln!(f, "</g>")?;
        }
        writeln!(
            f,
            "</svg><p><b class=precision>● precision</b> <b class=recall>● recall</b> · F1 is highest, {:.2}, at {best:.2}.</section>",
            scores.f1
        )
    }

    fn confusion(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut counts: BTreeMap<[Option<&str>; 2], usize> = BTreeMap::new();
        for (gold, predicted) in self.gold.iter().zip(self.predicted) {
            for span in gold.spans.iter().filter(|span| holds(&predicted.spans, span)) {
                *counts.entry([Some(&*span.slot); 2]).or_default() += 1;
            }
        }
        for mistake in self.mistakes.iter().flatten() {
            *counts.entry(mistake.spans().map(|span| span.map(|span| &*span.slot))).or_default() += 1;
        }
        let mut slots: Vec<_> = self.report.slots.iter().collect();
        slots.sort_by_key(|(_, scores)| Reverse(scores.support));
        let axis: Vec<_> =
            slots.iter().take(MAX_MATRIX_SLOTS).map(|(slot, _)| Some(slot.as_str())).chain([None]).collect();
        let name =
            |slot: Option<&str>| slot.map_or("<i>nothing</i>".into(), |slot| Escaped(slot).to_string());

        writeln!(
            f,
            "<section class=wide><h2>Confusion</h2><p>Rows are gold and columns predicted, commonest first. The diagonal includes wrong boundaries."
        )?;
        if slots.len() > MAX_MATRIX_SLOTS {
            writeln!(f, "Only {MAX_MATRIX_SLOTS} slots are shown.")?;
        }
        write!(f, "<table id=confusion><thead><tr><th>")?;
        axis.iter().try_for_each(|&slot| write!(f, "<th><span>{}</span>", name(slot)))?;
        write!(f, "<tbody>")?;
        for &gold in &axis {
            write!(f, "\n<tr><th>{}", name(gold))?;
            let row: Vec<usize> =
                axis.iter().map(|&guess| counts.get(&[gold, guess]).copied().unwrap_or(0)).collect();
            let total: usize = row.iter().sum();
            for (&guess, count) in axis.iter().zip(row) {
                let class = if guess == gold { "right" } else { "wrong" };
                match count {
                    0 => write!(f, "<td>")?,
                    _ => write!(
                        f,
                        "<td class={class} style='--share:{:.2}'>{count}",
                        count as f64 / total as f64
                    )?,
                }
            }
        }
        writeln!(f, "</table></section>")
    }

    /// Slots are filtered by number, so that no label has to be written into a script or an attribute.
    fn sentences(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let slots: Vec<&String> = self.report.slots.keys().collect();
        writeln!(
            f,
            "<section class=wide><h2>Mistakes</h2><p><label>Slot <select id=slot><option value=''>all"
        )?;
        slots
            .iter()
            .enumerate()
            .try_for_each(|(index, slot)| writeln!(f, "<option value={index}>{}", Escaped(slot)))?;
        writeln!(f, "</select></label> <output id=shown></output>")?;
        for (index, mistakes) in self.mistakes.iter().enumerate().filter(|(_, mistakes)| !mistakes.is_empty())
        {
            let spans = mistakes.iter().flat_map(|mistake| mistake.spans()).flatten();
            let numbers: BTreeSet<usize> =
                spans.filter_map(|span| slots.binary_search(&&span.slot).ok()).collect();
            write!(f, "<article data-slots='")?;
            numbers.iter().try_for_each(|number| write!(f, "{number} "))?;
            let kinds: Vec<&str> = mistakes.iter().map(|mistake| mistake.name()).collect();
            write!(f, "'><h3>Sentence {}: {}</h3><dl>", index + 1, kinds.join(", "))?;
            let (gold, predicted) = (&self.gold[index], &self.predicted[index]);
            highlight(f, "gold", gold, &predicted.spans)?;
            highlight(f, "predicted", predicted, &gold.spans)?;
            writeln!(f, "</dl></article>")?;
        }
        writeln!(f, "</section>")
    }
}

fn highlight(f: &mut Formatter<'_>, side: &str, example: &Example, other_side: &[Span]) -> fmt::Result {
    write!(f, "<dt>{side}<dd dir=auto>")?;
    let mut at = 0;
    for span in &example.spans {
        let class = if holds(other_side, span) { "agreed" } else { side };
        let (before, value) = (Escaped(&example.text[at..span.bytes.start]), Escaped(example.value(span)));
        let score = span.score.map(|score| format!(" {score:.2}")).unwrap_or_default();
        write!(f, "{before}<mark class={class}>{value}<small>{}{score}</small></mark>", Escaped(&span.slot))?;
        at = span.bytes.end;
    }
    write!(f, "{}</dd>", Escaped(&example.text[at..]))
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { precision, recall, f1, .. } = self.report;
        writeln!(f, "{}<style>\n{}</style>", include_str!("page/head.html"), include_str!("page/style.css"))?;
        writeln!(
            f,
            "<h1>F1 {f1:.3}</h1><p>Precision {precision:.3} and recall {recall:.3} on {} sentences.",
            self.gold.len()
        )?;
        writeln!(f, "Mistakes: {}.<main>", ErrorSplit::new(self.gold, self.predicted))?;
        self.table(f)?;
        self.thresholds(f)?;
        self.confusion(f)?;
        self.sentences(f)?;
        writeln!(f, "</main><script>\n{}</script>", include_str!("page/filter.js"))
    }
}
