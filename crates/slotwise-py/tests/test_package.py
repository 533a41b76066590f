import json
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import slotwise
import spacy
from huggingface_hub import InferenceClient

ROOT = Path(__file__).parents[3]
BINARY = ROOT / "target/release/slotwise"
TRAIN, TEST = ROOT / "examples/trains/train.jsonl", ROOT / "examples/trains/test.jsonl"
TINY = ROOT / "tests/reference/tiny-bart"
TEXTS = [json.loads(line)["text"] for line in TEST.read_text().splitlines()]
SENTENCE = "🚂 I need a train from Exeter to Bath"


@pytest.fixture(scope="module")
def model():
    return slotwise.train(TRAIN, start="fast")


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    model.save(folder)
    return folder


def test_offsets_index_python_strings(model):
    found = [(v["slot"], SENTENCE[v["start"] : v["end"]]) for v in model.tag(SENTENCE)["slots"]]
    assert found == [("departure", "Exeter"), ("destination", "Bath")]
    assert model.evaluate(TEST)["f1"] > 0.85


def test_saved_pickled_and_command_line_answers_are_equal(model, folder):
    lines = subprocess.check_output([BINARY, "tag", "-m", folder], input="\n".join(TEXTS), text=True)
    expected = [json.loads(line) for line in lines.splitlines()]
    for copy in [model, slotwise.load(folder), pickle.loads(pickle.dumps(model))]:
        assert copy.tag_many(iter(TEXTS)) == expected


def test_examples_can_be_given_in_memory():
    native = {"text": "to Rome", "slots": [{"slot": "city", "start": 2, "end": 7}]}
    with pytest.warns(UserWarning, match="trimmed"):
        assert slotwise.train([native], base=TINY).slots == ["city"]


def test_slots_are_found_by_name_alone():
    found = slotwise.for_slots(["cuisine", "city"]).tag("find thai food in Leeds")["slots"]
    assert [v["value"] for v in found] == ["thai", "Leeds"]


def test_mistakes_are_exceptions(model, tmp_path):
    with pytest.raises(slotwise.SlotwiseError, match="not a slotwise model"):
        slotwise.load(tmp_path)
    with pytest.raises(slotwise.SlotwiseError, match="examples:1"):
        slotwise.train([{"text": "to Rome", "slots": [{"slot": "city", "start": 3, "end": 70}]}])
    with pytest.raises(ValueError, match="method"):
        slotwise.train(TRAIN, method="guess")
    with pytest.raises(ValueError, match="limit"):
        model.tag("x" * 2_000_000)
    with pytest.raises(TypeError):
        model.tag_many("one string")


def test_threads_and_forked_workers_get_the_same_answers(model):
    expected = model.tag_many(TEXTS)
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(model.tag, TEXTS)) == expected
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    for _ in range(2):
        context.Process(target=lambda: answers.put([model.tag(text) for text in TEXTS]), daemon=True).start()
    assert [answers.get(timeout=120) for _ in range(2)] == [expected, expected]


def test_ctrl_c_stops_training_while_other_threads_run(capsys):
    # A shell starts background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer is a Python thread, so it fires only if the GIL is released.
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        slotwise.train(TRAIN, base=TINY, epochs=10_000_000, progress=True)
    assert "training" in capsys.readouterr().err
    time.sleep(1)
    before = time.process_time()
    time.sleep(1)
    assert time.process_time() - before < 0.3, "training goes on in the background"


def test_the_spacy_component_sets_entities(folder):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "OLD", "pattern": word} for word in ["need", "Bath"]])
    nlp.add_pipe("slotwise", config={"model": str(folder)})
    for doc in [nlp(SENTENCE), *nlp.pipe([SENTENCE] * 2)]:
        found = [(ent.label_, ent.text) for ent in doc.ents]
        assert found == [("OLD", "need"), ("departure", "Exeter"), ("destination", "Bath")]


def test_the_hugging_face_client_talks_to_the_server(model, folder):
    command = [BINARY, "serve", "-m", folder, "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"SLOTWISE_TOKEN": "s3"}
    ) as server:
        try:
            client = InferenceClient(server.stderr.readline().split()[-1], token="s3")
            groups = client.token_classification(SENTENCE)
            tokens = client.token_classification(SENTENCE, aggregation_strategy="none")
        finally:
            server.terminate()
    expected = [(v["slot"], v["value"], v["start"], v["end"]) for v in model.tag(SENTENCE)["slots"]]
    assert [(group.entity_group, group.word, group.start, group.end) for group in groups] == expected
    assert [token.entity for token in tokens] == ["B-departure", "B-destination"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ["template", "ltapnet", "projection", "simbert", "example", "taglm", "transfer"])
def test_every_method_trains_the_model_that_the_command_does(method, tmp_path):
    base = TINY if method == "template" else TINY.with_name("tiny-bert")
    source = tmp_path / "source.txt"
    source.write_text("play [jazz](genre)\nplay some [folk](genre) now\n")
    model = slotwise.train(TRAIN, method=method, base=base, sources=[source], epochs=1)
    options = ["--method", method, "--base", base, "--source", source, "--epochs", "1"]
    subprocess.check_call([BINARY, "train", TRAIN, "-o", tmp_path / "model", *options])
    texts = [SENTENCE, "", *TEXTS[:3]]
    lines = subprocess.check_output([BINARY, "tag", "-m", tmp_path / "model", *texts], text=True)
    assert pickle.loads(pickle.dumps(model)).tag_many(texts) == [json.loads(line) for line in lines.splitlines()]


def test_settings_are_checked():
    with pytest.raises(ValueError, match="no setting `depth`"):
        slotwise.train(TRAIN, method="transfer", settings={"depth": 3})
    with pytest.warns(UserWarning, match="held-out"):
        slotwise.train(TRAIN, method="transfer", settings={"hidden": 8}, dev=TEST, epochs=2)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in [TRAIN, TEST]:
        Path(path.name).write_text("\n".join(path.read_text().splitlines()[:4]))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/libraries.md").read_text(), re.DOTALL)
    names = {}
    exec("".join(blocks), names)
    assert len(blocks) == 2 and names["nlp"].pipe_names == ["slotwise"]
