use slotwise_core::{Counts, UnitSpan};
use slotwise_crf::Chain;
use slotwise_method::{Found, Piece, Sentence, Tagger};
use slotwise_nn::{Adapter, Base, Precision, Result, Tokenizer};

use crate::Design;
use crate::context::Context;
use crate::layers::Builder;
use crate::network::Network;
use crate::vocabulary::Index;

/// A recurrent model that is ready to tag.
pub struct Recurrent {
    index: Index,
    context: Context,
    network: Network,
    chain: Chain,
}

impl Recurrent {
    /// Packs the weights in `adapters`. `base` is the transformer, for a model that reads one's states.
    pub fn load(
        base: Option<&Base>,
        adapters: &[Adapter],
        design: &Design,
        slots: usize,
        precision: Precision,
    ) -> Result<Self> {
        let context = Context::load(design, base, adapters, precision)?;
        let network = Network::new(
            &mut Builder::new(adapters, precision, None),
            (design, None),
            (slots, false),
            context.width(),
        )?;
        Ok(Self {
            index: design.vocabulary.index(),
            context,
            chain: Chain::new(&network.head.transitions()?)?,
            network,
        })
    }
}

impl Tagger for Recurrent {
    fn tokenizer(&self) -> Option<&Tokenizer> {
        self.context.tokenizer()
    }

    fn max_window(&self) -> usize {
        self.context.max_window()
    }

    fn rows(&self, sentence: &Sentence) -> usize {
        // Batches of half the usual size keep the gates in the CPU's cache.
        2 * sentence.tokens.len()
    }

    fn answer(&self, batch: &[Piece], _: bool) -> Result<(Vec<Found<UnitSpan>>, Counts)> {
        let texts = Vec::from_iter(batch.iter().map(|piece| self.index.text(&piece.units, piece.is_folded)));
        let context = self.context.states(batch.iter().map(|piece| (&piece.units, &piece.sentence)))?;
        let found = self.network.find(&self.chain, &Vec::from_iter(&texts), context.as_ref())?;
        let tokens = batch.iter().map(|piece| piece.sentence.tokens.len() as u64).sum();
        Ok((found.into_iter().map(Found::from).collect(), Counts { prompts: 0, passes: 1, tokens }))
    }
}
