//! The report page, in a real browser.

use serde_json::json;

use crate::harness::Scratch;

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
#[ignore = "needs chromium; .ci/run installs it and runs this"]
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

    scratch.write("probed.html", page + PROBE);
    scratch.browse(&scratch.path("probed.html").display().to_string()).prints("<title>,0,true,2,1,2</title>");
}
