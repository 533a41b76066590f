//! Tagged sentences for people to read.

use console::Style;
use slotwise::Tagged;

/// Control characters in a user's text must not reach the terminal as commands.
pub fn printable(text: impl IntoIterator<Item = char>) -> String {
    text.into_iter()
        .map(|c| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c })
        .collect()
}

/// The sentence with each value marked as `[value](slot)`.
pub fn highlighted(tagged: &Tagged, colored: bool) -> String {
    let plain = Style::new().force_styling(colored);
    let (value_style, slot_style) = (plain.clone().bold().cyan(), plain.dim());
    let (mut line, mut chars, mut at) = (String::new(), tagged.text.chars(), 0);
    for found in &tagged.slots {
        line += &printable(chars.by_ref().take(found.start - at));
        let value = format!("[{}]", printable(chars.by_ref().take(found.end - found.start)));
        let slot = format!("({})", printable(found.slot.chars()));
        line += &format!("{}{}", value_style.apply_to(value), slot_style.apply_to(slot));
        at = found.end;
    }
    line + &printable(chars)
}

#[cfg(test)]
mod tests {
    use slotwise::{Example, Span};

    use super::*;

    #[test]
    fn values_are_marked_and_escapes_are_disarmed() {
        let tagged = Example::new("à Köln \x1b[2J", vec![Span::new("city", 3..8)]).unwrap().into();
        assert_eq!(highlighted(&tagged, false), "à [Köln](city) \u{fffd}[2J");
        assert!(highlighted(&tagged, true).contains("\x1b[1m[Köln]"));
    }
}
