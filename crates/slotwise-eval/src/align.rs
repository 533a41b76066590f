use slotwise_core::Example;

/// Why predictions do not belong to the gold sentences.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum AlignError {
    #[error("there are {predicted} predictions for {gold} sentences")]
    Count { gold: usize, predicted: usize },
    #[error("the prediction is for {predicted:?}, but the sentence is {gold:?}")]
    Text { index: usize, gold: String, predicted: String },
}

/// Moves each prediction onto its gold text, which may differ from its own in white space alone.
///
/// That lets tokenized output (`Leeds ?`) be scored against running text (`Leeds?`).
pub fn align(gold: &[Example], predicted: &mut [Example]) -> Result<(), AlignError> {
    for (index, (gold, predicted)) in gold.iter().zip(&mut *predicted).enumerate() {
        if gold.text == predicted.text {
            continue;
        }
        let (to, from) = (visible(&gold.text), visible(&predicted.text));
        if !to.iter().map(|(_, c)| c).eq(from.iter().map(|(_, c)| c)) {
            return Err(AlignError::Text {
                index,
                gold: gold.text.clone(),
                predicted: predicted.text.clone(),
            });
        }
        let rank = |byte: usize| from.partition_point(|&(start, _)| start < byte);
        for span in &mut predicted.spans {
            let covered = &to[rank(span.bytes.start)..rank(span.bytes.end)];
            if let (Some((start, _)), Some((last, c))) = (covered.first(), covered.last()) {
                span.bytes = *start..last + c.len_utf8();
            }
        }
        predicted.text.clone_from(&gold.text);
    }
    if gold.len() != predicted.len() {
        return Err(AlignError::Count { gold: gold.len(), predicted: predicted.len() });
    }
    Ok(())
}

fn visible(text: &str) -> Vec<(usize, char)> {
    text.char_indices().filter(|(_, c)| !c.is_whitespace()).collect()
}
