"""Times the recurrent taggers beside the same networks in PyTorch, in one run, and prints the ratios.

    python benches/scripts/recurrent_peer.py TRAIN TEST [--slotwise PATH] [--epochs N]

slotwise is timed as whole commands, with reading, loading and saving. PyTorch is timed on its loops alone, it is not
asked for scores, and it gets whichever of packed and padded sequences is faster, though only the first is exact.
"""

import argparse
import json
import random
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

BERT, BERT_LAYERS = "google-bert/bert-base-uncased", 8
BATCH, TAGGING_BATCH, HIDDEN, WORD, LETTER, SPELLING = 16, 64, 128, 50, 24, 64
UNIT = re.compile(r"[^\W\d_]+|\d+|\S")


@dataclass
class Sentence:
    units: list[str]
    tags: Tensor
    context: Tensor | None = None


class Numbers(defaultdict[str, int]):
    def __missing__(self, key: str) -> int:
        return self.setdefault(key, len(self))


def read(slotwise: str, path: str, slots: Numbers) -> tuple[list[str], list[Sentence]]:
    lines = subprocess.check_output([slotwise, "convert", path, "--to", "jsonl"], text=True).splitlines()
    rows, sentences = [json.loads(line) for line in lines], []
    for row in rows:
        units = list(UNIT.finditer(row["text"]))
        tags = torch.zeros(len(units), dtype=torch.long)
        for value in row["slots"]:
            inside = [at for at, unit in enumerate(units) if value["start"] <= unit.start() < value["end"]]
            begin = 1 + 4 * slots[value["slot"]]
            tags[inside], tags[inside[0]] = begin + 1, begin
            tags[inside[-1]] = begin + (2 if len(inside) > 1 else 3)
        sentences.append(Sentence([unit[0] for unit in units], tags))
    return [row["text"] for row in rows], sentences


class Tagger(nn.Module):
    def __init__(self, sentences: list[Sentence], tags: int, gru: bool, context: int, packed: bool) -> None:
        super().__init__()
        units = {unit for sentence in sentences for unit in sentence.units}
        self.words = {word: index + 1 for index, word in enumerate({re.sub(r"\d", "0", u.lower()) for u in units})}
        self.letters = {letter: index + 1 for index, letter in enumerate(set("".join(units)))}
        self.word_table = nn.Embedding(len(self.words) + 1, WORD)
        self.letter_table = nn.Embedding(len(self.letters) + 1, LETTER)
        cell, self.packed, self.gru = nn.GRU if gru else nn.LSTM, packed, gru
        self.speller = cell(LETTER, SPELLING // 2, bidirectional=True) if gru else nn.Conv1d(LETTER, SPELLING, 3)
        self.first = cell(WORD + SPELLING, HIDDEN, bidirectional=True)
        self.second = cell(2 * HIDDEN + context, HIDDEN, bidirectional=True)
        self.output, self.dropout = nn.Linear(2 * HIDDEN + WORD + SPELLING, tags), nn.Dropout(0.4)
        self.moves, self.borders = nn.Parameter(torch.zeros(tags, tags)), nn.Parameter(torch.zeros(2, tags))

    def recur(self, layer: nn.Module, x: Tensor, lengths: Tensor) -> tuple[Tensor, Any]:
        if not self.packed:
            states, last = layer(x)
            return states, last
        states, last = layer(pack_padded_sequence(x, lengths, enforce_sorted=False))
        return pad_packed_sequence(states)[0], last

    def emissions(self, batch: list[Sentence]) -> tuple[Tensor, Tensor]:
        """Scores by word, sentence and tag, and which of them are words."""
        distinct, lengths = Numbers(), torch.tensor([len(sentence.units) for sentence in batch])
        places = pad_sequence([torch.tensor([distinct[unit] for unit in sentence.units]) for sentence in batch])
        longest = max(map(len, distinct))
        letters = [[0, *(self.letters.get(c, 0) for c in unit), *[0] * (1 + longest - len(unit))] for unit in distinct]
        spelt = self.letter_table(torch.tensor(letters))
        if self.gru:
            sizes = torch.tensor([len(unit) + 2 for unit in distinct])
            spelt = torch.cat([*self.recur(self.speller, spelt.transpose(0, 1), sizes)[1]], 1)
        else:
            spelt = self.speller(spelt.transpose(1, 2)).amax(2).tanh()
        words = self.word_table(torch.tensor([self.words.get(re.sub(r"\d", "0", u.lower()), 0) for u in distinct]))
        own = torch.cat([spelt, words], 1)[places]
        x = self.recur(self.first, self.dropout(own), lengths)[0]
        if contexts := [sentence.context for sentence in batch if sentence.context is not None]:
            x = torch.cat([x, pad_sequence(contexts)], 2)
        x = self.recur(self.second, self.dropout(x), lengths)[0]
        return self.output(self.dropout(torch.cat([x, own], 2))), torch.arange(len(x))[:, None] < lengths

    def loss(self, batch: list[Sentence]) -> Tensor:
        (scores, present), tags = self.emissions(batch), pad_sequence([sentence.tags for sentence in batch])
        gold = (scores.gather(2, tags[..., None])[..., 0] * present).sum() + self.borders[0, tags[0]].sum()
        gold = gold + (self.moves[tags[:-1], tags[1:]] * present[1:]).sum()
        gold = gold + self.borders[1, torch.stack([sentence.tags[-1] for sentence in batch])].sum()
        total, weights = scores[0] + self.borders[0], self.moves.exp()
        for row, is_word in zip(scores.unbind()[1:], present[1:, :, None], strict=True):
            top = total.detach().amax(1, keepdim=True)
            total = torch.where(is_word, ((total - top).exp() @ weights).log() + top + row, total)
        return ((total + self.borders[1]).logsumexp(1).sum() - gold) / len(batch)

    def paths(self, batch: list[Sentence]) -> Tensor:
        scores, present = self.emissions(batch)
        best, ways, stay = scores[0] + self.borders[0], [], torch.arange(len(self.moves))
        for row, is_word in zip(scores[1:], present[1:, :, None], strict=True):
            reached, way = (best[:, None, :] + self.moves.T).max(2)
            best = torch.where(is_word, reached + row, best)
            ways.append(torch.where(is_word, way, stay))
        path = [(best + self.borders[1]).argmax(1, keepdim=True)]
        for way in reversed(ways):
            path.append(way.gather(1, path[-1]))
        return torch.cat(path[::-1], 1)


def by_length(sentences: list[Sentence]) -> list[list[Sentence]]:
    ordered = sorted(sentences, key=lambda sentence: len(sentence.units))
    return [ordered[at : at + TAGGING_BATCH] for at in range(0, len(ordered), TAGGING_BATCH)]


@torch.no_grad()
def add_context(sentences: list[Sentence]) -> float:
    """Gives each sentence BERT's states, and returns the seconds that this took."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    bert = transformers.AutoModel.from_pretrained(BERT, num_hidden_layers=BERT_LAYERS).eval()
    began = time.perf_counter()
    for batch in by_length(sentences):
        inputs = tokenizer([s.units for s in batch], is_split_into_words=True, padding=True, return_tensors="pt")
        for index, (sentence, states) in enumerate(zip(batch, bert(**inputs).last_hidden_state, strict=True)):
            words = inputs.word_ids(index)
            sentence.context = states[[words.index(word) for word in range(len(sentence.units))]]
    return time.perf_counter() - began


def time_pytorch(model: Tagger, train: list[Sentence], test: list[Sentence], epochs: int) -> tuple[float, float]:
    optimizer = (torch.optim.Adagrad if model.gru else torch.optim.AdamW)(model.parameters(), 4e-3, fused=True)
    began = time.perf_counter()
    for _ in range(epochs):
        order = random.sample(train, len(train))
        for at in range(0, len(order), BATCH):
            optimizer.zero_grad()
            model.loss(order[at : at + BATCH]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
    trained = time.perf_counter()
    with torch.inference_mode():
        for batch in by_length(test):
            model.eval().paths(batch).tolist()
    return trained - began, time.perf_counter() - trained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--slotwise", default="target/release/slotwise")
    parser.add_argument("--epochs", type=int, default=3)
    args, slots = parser.parse_args(), Numbers()
    train, (texts, test) = read(args.slotwise, args.train, slots)[1], read(args.slotwise, args.test, slots)

    def seconds(*arguments: str, lines: str = "") -> float:
        began = time.perf_counter()
        subprocess.run([args.slotwise, *arguments], input=lines, text=True, capture_output=True, check=True)
        return time.perf_counter() - began

    for method in ["taglm --set lm=none", "transfer", "taglm"]:
        with tempfile.NamedTemporaryFile("w") as dev, tempfile.TemporaryDirectory() as model:
            # With a dev file, no training sentence is held out.
            print("a [b](c)", file=dev, flush=True)
            options = f"--method {method} --epochs {args.epochs} --batch {BATCH} --dev {dev.name} -o {model}"
            ours = seconds("train", args.train, *options.split()), seconds("tag", "-m", model, lines="\n".join(texts))
        frozen = (add_context(train), add_context(test)) if method == "taglm" else (0.0, 0.0)
        shape = (1 + 4 * len(slots), method == "transfer", 768 if method == "taglm" else 0)
        both = [time_pytorch(Tagger(train, *shape, packed), train, test, args.epochs) for packed in [True, False]]
        for job, own, states, loops in zip(["train", "tag"], ours, frozen, zip(*both, strict=True), strict=True):
            theirs = states + min(loops)
            print(
                f"{method:20} {job:5} slotwise {own:6.2f} s, PyTorch {theirs:6.2f} s: {theirs / own:.1f}x", flush=True
            )


if __name__ == "__main__":
    main()
