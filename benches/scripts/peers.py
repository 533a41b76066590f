"""Times slotwise beside what a user would pick instead, in one run, and prints the ratios.

    python benches/scripts/peers.py SUPPORT TEST [--slotwise PATH] [--work DIR] [--output FILE]

Needs the packages in requirements.txt. The peers are not fine-tuned, so they show speed alone:
generators are told how many tokens the right answer has, and run one round.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

CORES = len(os.sched_getaffinity(0))
BART, BERT, GPT2 = "facebook/bart-base", "google-bert/bert-base-uncased", "openai-community/gpt2"


@dataclass
class Sentence:
    text: str
    # Every slot's cue, with its right answer.
    answers: dict[str, str]

    def prompts(self) -> list[tuple[str, str]]:
        return [(f' " {self.text} " {cue}', answer) for cue, answer in self.answers.items()]


Tag = Callable[[list[Sentence]], object]


def read(slotwise: str, path: str) -> list[Sentence]:
    lines = subprocess.check_output([slotwise, "convert", path, "--to", "jsonl"], text=True).splitlines()
    rows = [json.loads(line) for line in lines]
    labels = sorted({found["slot"] for row in rows for found in row["slots"]})

    def answer(row: dict[str, Any], label: str) -> str:
        values = [found["value"] for found in row["slots"] if found["slot"] == label]
        return f" {' ; '.join(values) or 'none'} ."

    cues = {label: label.replace("_", " ").lower() + " refers to" for label in labels}
    return [Sentence(row["text"], {cue: answer(row, label) for label, cue in cues.items()}) for row in rows]


def ctranslate2_bart(sentences: list[Sentence], work: Path) -> Tag:
    """int8, a prompt per slot, a worker per core, and an output layer cut down to the batch's own words."""
    import ctranslate2

    tokenizer = transformers.AutoTokenizer.from_pretrained(BART)
    saved, converted = work / "bart", work / "bart-int8"
    if not (converted / "model.bin").exists():
        transformers.BartForConditionalGeneration.from_pretrained(BART).save_pretrained(saved)
        tokenizer.save_pretrained(saved)
        converter = ctranslate2.converters.TransformersConverter(str(saved))
        converter.convert(str(converted), quantization="int8", force=True)
    controls = " ".join(["<s>", "</s>", *tokenizer.tokenize(" ; . none")])
    words = {token for sentence in sentences for token in tokenizer.tokenize(" " + sentence.text)}
    (converted / "vmap.txt").write_text("\n".join([f"\t{controls}", *(f"{w}\t{w}" for w in words), ""]))
    model = ctranslate2.Translator(str(converted), compute_type="int8", inter_threads=CORES, intra_threads=1)

    def tag(batch: list[Sentence]) -> object:
        by_length = defaultdict(list)
        for prompt, answer in (pair for sentence in batch for pair in sentence.prompts()):
            by_length[len(tokenizer.tokenize(answer))].append(["<s>", *tokenizer.tokenize(prompt), "</s>"])
        groups, size = dict(by_length), 64
        if len(batch) == 1:
            # Alone, a sentence is answered soonest with its prompts shared evenly between the cores.
            prompts = [prompt for group in by_length.values() for prompt in group]
            groups, size = {max(by_length): prompts}, -(-len(prompts) // CORES)
        pending = []
        for length, group in groups.items():
            exactly = {"min_decoding_length": length, "max_decoding_length": length}
            pending += model.translate_batch(
                group, beam_size=1, use_vmap=True, asynchronous=True, max_batch_size=size, **exactly
            )
        return [job.result() for job in pending]

    return tag


def onnxruntime_bert(sentences: list[Sentence], work: Path) -> Tag:
    """An int8 token classifier, in batches of 32 sentences of similar length."""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    names, exported, quantized = ["input_ids", "attention_mask"], work / "bert.onnx", work / "bert-int8.onnx"
    if not quantized.exists():
        model = transformers.AutoModelForTokenClassification.from_pretrained(
            BERT, num_labels=2 * len(sentences[0].answers) + 1, attn_implementation="eager"
        )
        sample = tokenizer(["one", "two words"], padding=True, return_tensors="pt")
        axes = {name: {0: "sentences", 1: "tokens"} for name in names}
        inputs = tuple(sample[name] for name in names)
        torch.onnx.export(
            model.eval(), inputs, exported, input_names=names, dynamic_axes=axes, dynamo=False, opset_version=17
        )
        quantize_dynamic(exported, quantized)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(quantized, options)

    def tag(batch: list[Sentence]) -> object:
        texts = sorted((sentence.text for sentence in batch), key=lambda text: text.count(" "))
        parts = [tokenizer(texts[at : at + 32], padding=True, return_tensors="np") for at in range(0, len(texts), 32)]
        return [session.run(None, {name: part[name] for name in names}) for part in parts]

    return tag


def pytorch_gpt2(sentences: list[Sentence], work: Path) -> Tag:
    """The paper's model in f32, with a prompt per slot, and with the key cache that the paper's code lacks."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2, padding_side="left", pad_token="<|endoftext|>")
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(GPT2).eval()

    def tag(batch: list[Sentence]) -> object:
        pairs = [pair for sentence in batch for pair in sentence.prompts()]
        asked = sorted((len(tokenizer.tokenize(answer)), prompt) for prompt, answer in pairs)
        for at in range(0, len(asked), 50):
            lengths, prompts = zip(*asked[at : at + 50], strict=True)
            inputs = tokenizer(list(prompts), padding=True, return_tensors="pt")
            exactly = {"min_new_tokens": max(lengths), "max_new_tokens": max(lengths)}
            model.generate(**inputs, **exactly, do_sample=False, pad_token_id=tokenizer.pad_token_id)
        return None

    return tag


def spaced(sentences: list[Sentence], count: int) -> list[Sentence]:
    count = min(count, len(sentences))
    return [sentences[index * len(sentences) // count] for index in range(count)]


def measure(tag: Tag, sentences: list[Sentence]) -> dict[str, float]:
    def seconds(batch: list[Sentence]) -> float:
        began = time.perf_counter()
        tag(batch)
        return time.perf_counter() - began

    seconds(sentences[:2])
    rate = len(sentences) / seconds(sentences)
    alone = [seconds([sentence]) for sentence in spaced(sentences, 100)]
    return {"sentences_per_second": rate, "median_ms": 1e3 * statistics.median(alone)}


def measure_slotwise(slotwise: str, start: str, support: str, test: str, work: Path) -> dict[str, float]:
    model, results = work / f"model-{start}", work / f"results-{time.time_ns()}"
    subprocess.run([slotwise, "train", support, "--from", start, "-o", model], check=True)
    output = subprocess.check_output([slotwise, "bench", "-m", model, "--test", test, "-o", results, "--json"])
    return {key: json.loads(output)[0][key]["mean"] for key in ["sentences_per_second", "median_ms"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("support", help="labelled sentences for slotwise to train on")
    parser.add_argument("test", help="labelled sentences to time")
    parser.add_argument("--slotwise", default="target/release/slotwise")
    parser.add_argument("--starts", default="none,accurate,fast")
    parser.add_argument("--work", type=Path, default=Path("target/peers"), help="keeps the converted models")
    parser.add_argument("--output", type=Path, help="also write the figures as JSON")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)

    sentences, peers = read(args.slotwise, args.test), {}
    for build, count in [(ctranslate2_bart, 512), (onnxruntime_bert, len(sentences)), (pytorch_gpt2, 24)]:
        peers[build.__name__] = measure(build(sentences, args.work), spaced(sentences, count))
    ours = {
        f"slotwise --from {start}": measure_slotwise(args.slotwise, start, args.support, args.test, args.work)
        for start in args.starts.split(",")
    }
    print(f"{'':26}{'sentences/s':>12}{'median ms':>11}  throughput and latency against {', '.join(peers)}")
    for name, figures in (peers | ours).items():
        rate, median = figures["sentences_per_second"], figures["median_ms"]
        ratios = [f"{rate / p['sentences_per_second']:.2f}x {p['median_ms'] / median:.2f}x" for p in peers.values()]
        print(f"{name:26}{rate:12.1f}{median:11.1f}  {'   '.join(ratios) if name in ours else ''}")
    if args.output:
        args.output.write_text(json.dumps(peers | ours, indent=2))


if __name__ == "__main__":
    main()
