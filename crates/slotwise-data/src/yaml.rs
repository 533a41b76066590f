//! What the YAML formats share.

use serde::de::DeserializeOwned;
use serde_saphyr::{Location, Spanned};

use crate::Error;
use crate::error::Fault;
use crate::formats::has_extension;
use crate::source::Source;

/// The text that aliases may add to a file, on top of its own size once more.
const ALIAS_BYTES: usize = 1 << 20;

/// Parses every document. The parser's default budget bounds nesting and the number of nodes.
pub(crate) fn documents<T: DeserializeOwned>(source: &Source) -> Result<Vec<T>, Error> {
    let budget = serde_saphyr::budget! { max_total_scalar_bytes: 2 * source.text.len() + ALIAS_BYTES };
    let options = serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
    serde_saphyr::from_multiple_with_options(&source.text, options).map_err(|error| {
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let message = message.split_once(" at line ").map_or(&*message, |(cause, _)| cause);
        source.unreadable(Fault::at(error.location().map_or(0, start), format!("invalid YAML: {message}")))
    })
}

fn start(location: Location) -> usize {
    location.span().byte_offset().unwrap_or(0) as usize
}

/// The slice of the source that a value was written as.
pub(crate) fn written<'a, T>(source: &'a Source, value: &Spanned<T>) -> &'a str {
    let (start, length) = (start(value.referenced), value.referenced.span().byte_len().unwrap_or(0) as usize);
    source.text.get(start..start + length).unwrap_or(&source.text[..0])
}

/// The values that `key` has at the left margin, in any document.
pub(crate) fn top_level<'a>(source: &'a Source, key: &'a str) -> impl Iterator<Item = &'a str> {
    // A large file in another format should not be searched to its end.
    let searched = if has_extension(source, &["yml", "yaml"]) { usize::MAX } else { 1 << 20 };
    memchr::memmem::find_iter(&source.text.as_bytes()[..source.text.len().min(searched)], key).filter_map(
        move |start| {
            let (before, after) = (&source.text[..start], &source.text[start + key.len()..]);
            let before = before.strip_suffix(['"', '\'']).unwrap_or(before);
            let value = after.strip_prefix(['"', '\'']).unwrap_or(after).strip_prefix(':')?;
            let at_margin = before.is_empty() || before.ends_with('\n');
            at_margin
                .then(|| value.split(['\n', '#']).next().unwrap_or_default().trim().trim_matches(['"', '\'']))
        },
    )
}
