use slotwise_iterative::Schedule;
use slotwise_nn::{Result, Tokenizer};
use slotwise_prompts::Slot;

use crate::inverse::Cues;
use crate::template::Claims;
use crate::{Design, Method};

/// A method with the tokens of its prompts for one schema, or for several.
pub enum Prompts {
    Inverse(Vec<Cues>, Schedule),
    Template(Vec<Claims>, usize),
}

impl Prompts {
    pub fn new<'a>(
        tokenizer: &Tokenizer,
        design: &Design,
        schemas: impl Iterator<Item = &'a [Slot]>,
    ) -> Result<Self> {
        let templates = &design.templates;
        Ok(match design.method {
            Method::Inverse { rounds, gate, floor } => {
                let cues = schemas.map(|slots| Cues::new(tokenizer, templates, slots));
                Self::Inverse(cues.collect::<Result<_>>()?, Schedule { rounds, gate, floor })
            }
            Method::Template { max_span } => {
                let claims = schemas.map(|slots| Claims::new(tokenizer, templates, slots));
                Self::Template(claims.collect::<Result<_>>()?, max_span.max(1))
            }
        })
    }
}
