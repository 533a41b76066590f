use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::Run;
use super::measure::{Cost, Measurement};
use super::summary::Row;

/// Told apart with any kind of colour vision.
const COLORS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 86, 86),
];
const PANEL: (u32, u32) = (480, 340);

type Series<'a> = (&'a str, Vec<(f64, f64)>);

/// Draws each system's cost by sentence length and by slot count, and its F1 by shots if those vary.
pub fn draw(folder: &Path, runs: &[Run], rows: &[Row]) -> Result<()> {
    let firsts = Vec::from_iter(runs.chunk_by(|a, b| a.system == b.system).map(|runs| &runs[0]));
    costs(&folder.join("cost-by-length.svg"), "words in the sentence", &firsts, |measured| {
        &measured.by_words
    })?;
    costs(&folder.join("cost-by-slots.svg"), "slots", &firsts, |measured| &measured.by_slots)?;

    let point = |row: &Row| Some((row.shots? as f64, 100.0 * row.figure("f1")?.mean));
    let curves = rows
        .chunk_by(|a, b| a.system == b.system)
        .map(|rows| (&*rows[0].system, Vec::from_iter(rows.iter().filter_map(point))));
    let curves = Vec::from_iter(curves.filter(|(_, points)| points.len() > 1));
    if !curves.is_empty() {
        let path = folder.join("f1-by-shots.svg");
        let page = SVGBackend::new(&path, PANEL).into_drawing_area();
        panel(&page, ["labelled values of each slot", "F1"], curves, SeriesLabelPosition::LowerRight)?;
        page.present()?;
    }
    Ok(())
}

fn costs(path: &Path, across: &str, runs: &[&Run], costs: fn(&Measurement) -> &[Cost]) -> Result<()> {
    let page = SVGBackend::new(path, (2 * PANEL.0, PANEL.1)).into_drawing_area();
    let (left, right) = page.split_horizontally(PANEL.0);
    let plot = |area, up, value: fn(&Cost) -> f64| {
        let points =
            |run: &Run| costs(&run.measurement).iter().map(|cost| (cost.at as f64, value(cost))).collect();
        panel(
            area,
            [across, up],
            runs.iter().map(|run| (&*run.system, points(run))).collect(),
            SeriesLabelPosition::UpperLeft,
        )
    };
    plot(&left, "decoder tokens a sentence", |cost| cost.tokens)?;
    plot(&right, "milliseconds a sentence", |cost| cost.milliseconds)?;
    Ok(page.present()?)
}

fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    [across, up]: [&str; 2],
    series: Vec<Series>,
    legend: SeriesLabelPosition,
) -> Result<()> {
    area.fill(&WHITE)?;
    let points = series.iter().flat_map(|(_, points)| points);
    let (right, top) =
        points.fold((1.0, 1.0), |(right, top): (f64, f64), &(x, y)| (right.max(x), top.max(y)));
    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(52)
        .build_cartesian_2d(0.0..right * 1.03, 0.0..top * 1.25)?;
    let short = |value: &f64| format!("{}", (value * 100.0).round() / 100.0);
    let mut mesh = chart.configure_mesh();
    mesh.x_desc(across).y_desc(up).x_label_formatter(&short).y_label_formatter(&short);
    mesh.label_style(("sans-serif", 15)).max_light_lines(0).bold_line_style(BLACK.mix(0.08)).draw()?;
    for ((name, points), color) in series.into_iter().zip(COLORS.into_iter().cycle()) {
        let line = LineSeries::new(points, color.filled().stroke_width(2)).point_size(3);
        chart
            .draw_series(line)?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], color.stroke_width(2)));
    }
    Ok(chart
        .configure_series_labels()
        .position(legend)
        .label_font(("sans-serif", 15))
        .background_style(WHITE.mix(0.8))
        .draw()?)
}
