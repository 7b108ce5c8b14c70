"""Small training tasks for tests that drive a `CudaTrainer` directly."""

from contextlib import closing

import numpy as np

from w2v.backends.cuda.config import BLOCK_SIZE, get_padded_dim
from w2v.backends.cuda.trainer import CudaTrainer
from w2v.corpus.id_stream import LINE_START, IdStream
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.training.task import TrainingTask

BASE_OPTIONS = {"dim": 20, "window": 5, "sample": 0, "epochs": 1, "lr": 0.025, "loss": "ns", "arch": "skipgram"}


def make_task(token_count=300, vocabulary_size=40, mean_line_length=25, has_weights=False, **options):
    """Return a task, a random id stream in which every word occurs, and a random matrix."""
    generator = np.random.default_rng(0)
    ids = generator.permutation(np.arange(token_count, dtype=np.uint32) % vocabulary_size)
    vocabulary = Vocabulary.from_words([f"word{index}" for index in range(vocabulary_size)], np.bincount(ids))
    ids[(generator.random(token_count) < 1 / mean_line_length) | (np.arange(token_count) == 0)] |= LINE_START
    weights = generator.uniform(0.2, 2, token_count).astype(np.float32) if has_weights else None
    task = TrainingTask(vocabulary, token_count, Settings.from_options(**BASE_OPTIONS | options), None, BLOCK_SIZE)
    dim = task.settings.dim
    matrix = np.zeros((task.layout.row_count, get_padded_dim(dim)), np.float32)
    matrix[:, :dim] = generator.normal(0, dim**-0.25, (len(matrix), dim))
    return task, IdStream(ids, weights), matrix


def run_epoch(device, task, id_stream, matrix, seed=0):
    """Return the matrix after one epoch on `device`, and the reports."""
    reports = []
    with closing(CudaTrainer(device, task, id_stream, matrix.copy(), seed)) as trainer:
        trainer.train_epoch(0, lambda report: bool(reports.append(report)))
        return trainer.get_matrix(), reports
