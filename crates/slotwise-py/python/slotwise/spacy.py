"""A spaCy component that sets `doc.ents`: `nlp.add_pipe("slotwise", config={"model": "path/to/model"})`."""

from collections.abc import Iterable, Iterator

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import filter_spans, minibatch

import slotwise


class Component:
    def __init__(self, model: slotwise.Model) -> None:
        self.model = model

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        """Values are widened to whole tokens. Entities that were set earlier stay, unless a value overlaps them."""
        for batch in minibatch(docs, batch_size):
            for doc, tagged in zip(batch, self.model.tag_many(doc.text for doc in batch), strict=True):
                spans = [
                    doc.char_span(v["start"], v["end"], v["slot"], alignment_mode="expand") for v in tagged["slots"]
                ]
                found = filter_spans(span for span in spans if span)
                taken = {token.i for span in found for token in span}
                doc.ents = [*found, *(ent for ent in doc.ents if taken.isdisjoint(range(ent.start, ent.end)))]
                yield doc


@Language.factory("slotwise", default_config={"min_score": 0.0}, assigns=["doc.ents"])
def make_component(nlp: Language, name: str, model: str, min_score: float) -> Component:
    return Component(slotwise.load(model, min_score=min_score))
