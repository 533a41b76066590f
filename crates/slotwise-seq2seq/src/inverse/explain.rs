use slotwise_core::{UnitSpan, Units};
use slotwise_iterative::Dialogue;
use slotwise_prompts::{Slot, Templates};

use super::by_slot;

/// Each round's prompts with their answers, as in `"fly from beijing" departure refers to beijing .`
pub fn explain(
    dialogue: &Dialogue,
    templates: &Templates,
    slots: &[Slot],
    units: &Units,
) -> Vec<Vec<String>> {
    let answered = |slot: usize, values: Vec<&UnitSpan>| {
        let values = Vec::from_iter(values.iter().map(|value| units.text_of(value.units.clone())));
        let answer = if values.is_empty() {
            templates.none.clone()
        } else {
            values.join(&format!(" {} ", templates.more))
        };
        format!(" {} {answer} {}", templates.cue_for(&slots[slot]), templates.stop)
    };
    let rounds = dialogue.rounds.iter().map(|(question, answers)| {
        let mut prefix = format!("\"{}\"", units.text_of(0..units.iter().len()));
        prefix.extend(by_slot(&question.context).into_iter().map(|values| answered(values[0].slot, values)));
        let asked = question.slots.iter().zip(answers);
        asked
            .map(|(&slot, answer)| prefix.clone() + &answered(slot, Vec::from_iter(&answer.values)))
            .collect()
    });
    rounds.collect()
}
