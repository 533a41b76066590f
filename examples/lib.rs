//! Requests for train tickets, with seven slots, as JSON Lines. The sentences are model-written and model-labelled.

/// Fifty sentences to train on.
pub const TRAIN: &str = include_str!("trains/train.jsonl");

/// Fifty others to test on.
pub const TEST: &str = include_str!("trains/test.jsonl");
