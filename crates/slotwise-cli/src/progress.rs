//! Shows a library job's events on standard error.

use std::ops::ControlFlow;
use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use slotwise::{Event, Observer, Stage};

/// Draws a bar with the time remaining for each stage, when standard error is a terminal.
pub fn observer() -> Observer {
    let current = Mutex::new(None::<(Stage, ProgressBar)>);
    Observer::new(move |event| {
        match event {
            Event::Progress { stage, done, total } => {
                let mut current = current.lock().expect("drawing does not panic");
                current.take_if(|(shown, _)| *shown != stage);
                if done < total {
                    let (_, bar) = current.get_or_insert_with(|| (stage.clone(), bar(&stage, total)));
                    bar.set_position(done);
                } else {
                    *current = None;
                }
            }
            Event::Notice(notice) => crate::data::print_notices(&[notice]),
        }
        ControlFlow::Continue(())
    })
}

fn bar(stage: &Stage, total: u64) -> ProgressBar {
    let amount = match stage {
        Stage::Downloading(_) => "{bytes}/{total_bytes}",
        Stage::Training => "step {pos}/{len}",
        Stage::Labelling => "{pos}/{len} sentences",
    };
    let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {amount}, {{eta}} left"));
    let bar = ProgressBar::new(total).with_style(style.expect("the template is valid"));
    bar.with_message(stage.to_string()).with_finish(ProgressFinish::AndClear)
}
