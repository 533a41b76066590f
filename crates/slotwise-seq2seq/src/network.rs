use slotwise_nn::{Base, Loader, Matrix, Precision, Projection, Stack, Trainable};

use crate::architecture::{Architecture, Encoder};
use crate::{Design, Method, Result};

/// The pointer starts from nothing and learns the whole task's geometry, so it gets more room than other layers.
const POINTER_RANK: usize = 64;
const OUTPUT_RANK: usize = 16;

/// A base with its adapters, ready to run.
pub struct Network {
    pub encoder: Option<Encoder<Stack>>,
    pub decoder: Stack,
    /// Makes the pointer's queries, or the template method's logits.
    pub head: Projection,
    pub root: Vec<u32>,
    /// What stands around the sentence when the decoder reads it.
    pub quotes: [Vec<u32>; 2],
}

impl Network {
    pub fn load(base: &Base, design: &Design, loader: &Loader) -> Result<Self> {
        let Architecture { encoder, decoder, root } =
            Architecture::of(base, design.decoder_layers.as_deref())?;
        let width = decoder.width;
        let load_encoder = |Encoder { stack, brackets }| {
            Stack::load(loader, &stack).map(|stack| Encoder { stack, brackets })
        };
        let (encoder, decoder) =
            rayon::join(|| encoder.map(load_encoder).transpose(), || Stack::load(loader, &decoder));
        let (encoder, decoder) = (encoder?, decoder?);

        // The diagonal would swamp an int8 row, as the right word would the gradient of a row of logits.
        let exact = Loader { precision: Precision::F32, ..*loader };
        let head = match design.method {
            Method::Inverse { .. } => {
                let mut half_identity = Matrix::zeros(width, width);
                half_identity.data.iter_mut().step_by(width + 1).for_each(|x| *x = 0.5);
                Projection::new(&exact, "pointer", half_identity, POINTER_RANK)?
            }
            Method::Template { .. } => {
                let words = decoder.embeddings(&Vec::from_iter(0..decoder.vocabulary() as u32))?;
                let loader = if loader.training_seed.is_some() { &exact } else { loader };
                Projection::new(loader, "output", words, OUTPUT_RANK)?
            }
        };
        let templates = &design.templates;
        let quotes =
            [base.tokenizer.encode(&templates.open_quote)?, base.tokenizer.encode(&templates.close_quote)?];
        Ok(Self { encoder, decoder, head, root, quotes })
    }

    pub fn trainables(&self) -> Vec<&Trainable> {
        let encoder = self.encoder.iter().map(|encoder| encoder.stack.trainable());
        encoder.chain([self.decoder.trainable(), self.head.trainable()]).collect()
    }

    /// The most tokens of a sentence that leave positions for the rest of a prompt.
    pub fn max_window(&self) -> usize {
        self.decoder.max_positions() / 4
    }
}
