use std::path::Path;
use std::sync::Arc;

use tokenizers::models::bpe::BPE;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

use crate::{Error, Result};

/// Turns words into a base model's tokens.
#[derive(Clone)]
pub struct Tokenizer(Arc<tokenizers::Tokenizer>);

impl Tokenizer {
    pub(crate) fn from_file(path: &Path) -> Result<Self> {
        let mut inner = tokenizers::Tokenizer::from_file(path).map_err(|e| Error::bad_file(path, e))?;
        inner.with_padding(None).with_truncation(None).map_err(|e| Error::bad_file(path, e))?;
        // `</s>` in a user's text is text.
        inner.set_encode_special_tokens(true);
        Ok(Self(Arc::new(inner)))
    }

    pub(crate) fn from_vocabulary(vocab: &Path, merges: &Path) -> Result<Self> {
        let model = BPE::from_file(&vocab.to_string_lossy(), &merges.to_string_lossy()).build();
        let mut inner = tokenizers::Tokenizer::new(model.map_err(|e| Error::bad_file(vocab, e))?);
        inner.with_pre_tokenizer(Some(ByteLevel::new(false, true, true)));
        Ok(Self(Arc::new(inner)))
    }

    /// The token that is written `name` in the vocabulary, if there is one.
    pub fn token(&self, name: &str) -> Option<u32> {
        self.0.token_to_id(name)
    }

    /// The tokens of `words` as they stand inside a sentence, after a space. There is at least one.
    pub fn encode(&self, words: &str) -> Result<Vec<u32>> {
        let failed = |reason: &dyn std::fmt::Display| {
            Error::Unsupported(format!("its tokenizer fails on {words:?}: {reason}"))
        };
        let encoding = self.0.encode_fast(format!(" {words}"), false).map_err(|e| failed(&e))?;
        if encoding.is_empty() {
            // BERT's tokenizer deletes control characters and lone marks.
            return self.token("[UNK]").map(|unknown| vec![unknown]).ok_or_else(|| failed(&"no tokens"));
        }
        Ok(encoding.get_ids().to_vec())
    }
}
