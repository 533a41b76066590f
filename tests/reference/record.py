"""Makes the tiny random checkpoints in this folder, and records the transformers library's hidden states.

    python tests/reference/record.py

Needs torch and transformers. Each prompt is run alone here; the Rust test runs them all as one tree.
"""

import json
import shutil
import string
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

HERE = Path(__file__).parent
SENTENCE = "fly from Aberystwyth to Köln"
PROMPTS = ["departure refers to", "departure refers to Aberystwyth", "day refers to"]
KEPT_VALUES = 16


def save_tiny_checkpoints() -> list[str]:
    """One random BART with unusual settings, in each of the layouts that checkpoints come in."""
    torch.manual_seed(0)
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = [("Ġ", letter) for letter in [*"abcdefghijklmnopqrstuvwxyz;."]]
    words = ["<s>", "<pad>", "</s>", *alphabet, *("".join(merge) for merge in merges)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({w: i for i, w in enumerate(words)}, merges))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    settings: dict[str, Any] = {
        "vocab_size": len(words),
        "d_model": 16,
        "encoder_layers": 1,
        "decoder_layers": 3,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 4,
        "encoder_ffn_dim": 24,
        "decoder_ffn_dim": 20,
        "max_position_embeddings": 160,
        "scale_embedding": True,
        "activation_function": "relu",
    }
    model: Any = transformers.BartForConditionalGeneration(transformers.BartConfig(**settings))
    for weight in model.parameters():
        weight.data = (weight.data + 0.2 * torch.randn_like(weight)).bfloat16().float()

    plain, sharded, pickled = folders = [HERE / f"tiny-bart{kind}" for kind in ["", "-sharded", "-pickled"]]
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(plain)
    model.config.save_pretrained(pickled)
    torch.save(model.state_dict(), pickled / "pytorch_model.bin")
    model.bfloat16().save_pretrained(sharded, max_shard_size="30KB")
    tokenizer.model.save(str(pickled))
    for folder in [plain, sharded]:
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        (folder / "generation_config.json").unlink()
    return [folder.name for folder in folders]


def save_tiny_bert() -> None:
    """A random BERT that spells words letter by letter. The Rust tests compare it with candle-transformers'."""
    torch.manual_seed(0)
    letters = string.ascii_lowercase + string.digits
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *string.punctuation, *(f"##{c}" for c in letters)]
    tokenizer = tokenizers.BertWordPieceTokenizer({word: index for index, word in enumerate(words)})
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 40}
    settings: dict[str, Any] = {"vocab_size": len(words), "max_position_embeddings": 160, **sizes}
    model: Any = transformers.BertModel(transformers.BertConfig(**settings), add_pooling_layer=False)
    for weight in model.parameters():
        weight.data = weight.data + 0.1 * torch.randn_like(weight)
    model.half().save_pretrained(HERE / "tiny-bert")
    tokenizer.save(str(HERE / "tiny-bert/tokenizer.json"), pretty=False)


@torch.no_grad()
def record(name: str, weights: str) -> dict[str, Any]:
    model = transformers.AutoModel.from_pretrained(weights, dtype=torch.float32).eval()
    local = Path(weights) / "tokenizer.json"
    load = tokenizers.Tokenizer
    tokenizer = load.from_file(str(local)) if local.exists() else load.from_pretrained(weights)

    def ids(text: str) -> list[int]:
        return list(tokenizer.encode(" " + text, add_special_tokens=False).ids)

    def sampled(state: torch.Tensor) -> list[float]:
        return [round(value, 4) for value in state[:: len(state) // KEPT_VALUES].tolist()]

    words = [ids(word) for word in SENTENCE.split()]
    sentence = [token for word in words for token in word]
    states = []
    for prompt in PROMPTS:
        if model.config.is_encoder_decoder:
            answer = torch.tensor([[2, 0, *ids(prompt)]])
            output = model(torch.tensor([[0, *sentence, 2]]), decoder_input_ids=answer)
            in_context = output.encoder_last_hidden_state[0, 1:]
        else:
            output = model(torch.tensor([ids('"') + sentence + ids('"') + ids(prompt)]))
            in_context = output.last_hidden_state[0, len(ids('"')) :]
        states.append(sampled(output.last_hidden_state[0, -1]))
    units = [sampled(in_context[sum(map(len, words[:index]))]) for index in range(len(words))]
    return {"base": name, "sentence": SENTENCE, "prompts": PROMPTS, "states": states, "units": units}


if __name__ == "__main__":
    save_tiny_bert()
    recorded = [record(name, str(HERE / "tiny-bart")) for name in save_tiny_checkpoints()]
    recorded += [record(name, name) for name in ["facebook/bart-base", "openai-community/gpt2"]]
    (HERE / "states.jsonl").write_text("".join(json.dumps(line) + "\n" for line in recorded))
