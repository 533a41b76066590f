//! The report page, in a real browser.

use std::process::Command;

use serde_json::json;

use crate::harness::{Outcome, Scratch};

const MARKUP: &str = "</select></script><script>window.ran=1</script><img src=x onerror='window.ran=1'>";

/// Runs after the page's own script, and leaves what it saw in the title.
const PROBE: &str = "<script>addEventListener('load', () => {
    const shown = () => [...document.querySelectorAll('article')].filter(a => a.offsetHeight).length;
    const all = shown(), select = document.querySelector('select'), label = select.options[1].text;
    select.selectedIndex = 1;
    select.dispatchEvent(new Event('change'));
    const isText = label.includes('<script>') && document.querySelector('dd').innerText.includes(label);
    document.title = [window.ran, document.images.length, isText, all, shown(), document.querySelectorAll('polyline').length];
})</script>";

#[test]
fn markup_stays_text_and_the_filter_works() {
    let line = |text: &str, slot, end| json!({"text": text, "slots": [{"slot": slot, "start": 0, "end": end, "score": 0.7}]});
    let scratch = Scratch::new();
    for (name, end) in [("gold", 3), ("tagged", 4)] {
        scratch.write(
            name,
            format!("{}\n{}", line(&format!("York {MARKUP}"), MARKUP, end), line("Bath", "city", end)),
        );
    }
    scratch.run("eval --predictions tagged gold --html page.html").exits(0);
    let page = std::fs::read_to_string(scratch.path("page.html")).unwrap();
    assert_eq!(page.matches("<script").count(), 1);

    if Command::new("chromium").arg("--version").output().is_err() && std::env::var_os("CI").is_none() {
        return eprintln!("chromium is not installed, so the page was not opened");
    }
    scratch.write("probed.html", page + PROBE);
    let mut browser = Command::new("chromium");
    browser.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
        "--dump-dom",
    ]);
    browser
        .arg(format!("--user-data-dir={}", scratch.path("profile").display()))
        .arg(scratch.path("probed.html"));
    Outcome::of(&mut browser).prints("<title>,0,true,2,1,2</title>");
}
