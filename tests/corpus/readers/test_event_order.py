import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2v
from w2v.corpus.readers.event_order import hash_groups
from w2v.corpus.tokens.python_lists import encode_values

STORED_DIRECTORY = Path(__file__).parents[2] / "stored" / "items-0.1.0"
RUNS = json.loads((STORED_DIRECTORY / "runs.json").read_text("utf-8"))


def compute_reference_hash(data):
    multiplier = 0xD6E8FEB86659FD93
    state = 0xE17A1465 ^ len(data) * 0xC6A4A7935BD1E995 % 2**64
    for offset in range(0, len(data), 8):
        state = (state ^ int.from_bytes(data[offset : offset + 8], "little")) * multiplier % 2**64
    for _ in range(2):
        state = (state ^ state >> 32) * multiplier % 2**64
    return state ^ state >> 32


@given(st.lists(st.text(min_size=1, max_size=30), min_size=1))
def test_group_hash_matches_reference(names):
    assert hash_groups(encode_values(names)).tolist() == [compute_reference_hash(name.encode()) for name in names]


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_item_checkpoint_of_first_release_resumes(name):
    """Resuming compares a digest of the ids, so this fails if their order or an item's name changes."""
    (corpus, options), progress_events = RUNS[name], []
    shutil.copy(STORED_DIRECTORY / f"{name}.w2v.checkpoint", "m.w2v.checkpoint")
    model = w2v.train(STORED_DIRECTORY / corpus, "m.w2v", resume=True, progress=progress_events.append, **options)
    assert progress_events[0].done > 0.85 * progress_events[0].total
    assert len(model.history) == 10
    continued_model = w2v.train(STORED_DIRECTORY / corpus, init=model, epochs=1, **options)
    assert continued_model.words == model.words
