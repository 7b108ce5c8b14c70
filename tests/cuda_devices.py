"""Substitutes for the GPU in host memory: a numpy twin of the kernels, and Triton's interpreter."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np

import w2v
from w2v.backends.cuda.backend import open_device
from w2v.backends.cuda.staging import CONTEXT_ONLY
from w2v.corpus.id_stream import LINE_START

WORD_MASK = CONTEXT_ONLY - 1
FIXED_POINT_SCALE = 2**24
LOSS_INTERVAL = 7


@cache
def get_missing_gpu_reason():
    """Return why no GPU can be used, or None if one can."""
    try:
        open_device()  # It stays open, so that later devices share its context, which is slow to create.
    except w2v.W2VError as error:
        return f"needs a GPU: {error}"
    return None


def generate_random_bits(random_state, count):
    bits = random_state + np.arange(count, dtype=np.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return bits ^ bits >> 31


def compute_sigmoid(logits):
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


class NumpyDevice:
    """A `Device` whose kernels are numpy methods with the same arguments.

    All programs of a round read the same matrix, which is the most staleness that a GPU's programs can have on average.
    """

    multiprocessor_count = 132
    free_bytes = 80 << 30

    def get_free_bytes(self):
        return self.free_bytes

    def allocate(self, length, dtype):
        return np.zeros(max(1, length), dtype)

    def allocate_pinned(self, length, dtype):
        return np.zeros(length, dtype)

    def upload(self, source, destination):
        destination[: source.size] = source.ravel()

    def download(self, source, destination):
        destination[...] = source[: destination.size].reshape(destination.shape)

    def ignore_call(self, *arguments):
        """Everything is synchronous, and garbage collection frees the arrays."""

    bind_thread = record_event = wait_for_event = free_resources = close = ignore_call

    def launch(self, name, program_count, *arguments, **constants):
        getattr(self, name)(program_count, *arguments, **constants)

    def subsample_tokens(self, raw_ids, raw_count, keep_thresholds, random_state):
        ids = raw_ids[:raw_count]
        return ids, generate_random_bits(random_state, raw_count).astype(np.uint32) <= keep_thresholds[ids & WORD_MASK]

    def count_kept_tokens(self, program_count, *arguments, BLOCK):
        ids, is_kept = self.subsample_tokens(*arguments[:4])
        counts = (ids >= LINE_START) * 2**32 + is_kept
        arguments[4][:program_count] = np.add.reduceat(counts, np.arange(0, len(ids), BLOCK))

    def compact_kept_tokens(self, program_count, *arguments, BLOCK, HAS_WEIGHTS):
        ids, is_kept = self.subsample_tokens(*arguments[:4])
        raw_weights, token_ids, line_ids, token_weights, token_count = arguments[5:]
        token_count[0] = count = is_kept.sum()
        token_ids[:count], line_ids[:count] = ids[is_kept], np.cumsum(ids >= LINE_START)[is_kept]
        if HAS_WEIGHTS:
            token_weights[:count] = raw_weights[: len(ids)][is_kept]

    def sample_noise(self, program_count, alias_table, vocabulary_size, random_state, noise_ids, *, BLOCK):
        bits = generate_random_bits(random_state, program_count * BLOCK)
        slots = (bits >> 32) * vocabulary_size >> 32
        thresholds, aliases = alias_table.reshape(-1, 2)[slots].T
        noise_ids[: len(bits)] = np.where(bits.astype(np.uint32) < thresholds, slots, aliases)

    def merge_updates(self, program_count, matrix, pending_updates, is_pending, row_count, **constants):
        matrix += pending_updates / np.float32(FIXED_POINT_SCALE)
        pending_updates[:] = is_pending[:] = 0

    def observe_pairs(self, center_words, target_words, pair_weights):
        """Called with each step's positive pairs."""

    def train_tiles(
        self, program_count, matrix, pending_updates, is_pending, rate_scales, bag_starts, bag_rows, score_offsets,
        target_weights, target_offsets, context_weights, zero_distance_index, context_offset, context_tile_count,
        part_count, tile_stride, negatives, max_step, token_ids, line_ids, token_weights, token_count, noise_ids,
        loss_sums, tile_shift, start_rate, end_rate, first_round, round_count,
        *, DIM, CHUNK, TILE, NOISE, IS_SOFTMAX, IS_CBOW, HAS_SUBWORDS, HAS_WEIGHTS, IS_SEEDED,
    ):  # fmt: skip
        values, loss_sums, kept_count = matrix.reshape(-1, DIM), loss_sums.reshape(-1, 2), int(token_count[0])

        def get_indices(start, count):
            return np.arange(max(0, start), min(kept_count, start + count))

        def get_bags(centers, start):
            """Return the rows in the bags of `centers`, and each row's weight in each bag."""
            if IS_CBOW:
                members = get_indices(start + context_offset, context_tile_count * TILE)
                weights = context_weights[zero_distance_index + members - centers[:, None]]
                weights = weights * (line_ids[members] == line_ids[centers, None])
            else:
                members, weights = centers, np.eye(len(centers), dtype=np.float32)
            words = token_ids[members] & WORD_MASK
            if not HAS_SUBWORDS:
                return 2 * words, weights
            sizes = bag_starts[words + 1] - bag_starts[words]
            entries = np.arange(sizes.sum()) + np.repeat(bag_starts[words + 1] - sizes.cumsum(), sizes)
            return bag_rows[entries], np.repeat(weights, sizes, axis=1)

        def compute_step(step, learning_rate):
            """Return the step's rows, their updates, its loss and its pair weight."""
            start, part = step // part_count * tile_stride - tile_shift, step % part_count
            centers, targets = get_indices(start, tile_stride), get_indices(start + target_offsets[part], TILE)
            input_rows, bag_weights = get_bags(centers, start)
            bag_sizes = bag_weights.sum(1, keepdims=True)
            inputs = bag_weights @ values[input_rows] / np.maximum(bag_sizes, 1e-9)
            words = np.append(token_ids[targets] & WORD_MASK, noise_ids[step * NOISE :][:NOISE])
            outputs = values[2 * words + 1]
            true_logits, noise_logits = np.hsplit(inputs @ outputs.T + score_offsets[words], [len(targets)])

            weights = target_weights.reshape(-1, TILE, TILE)[part, centers - start].astype(np.float32)
            weights = weights[:, targets - start - target_offsets[part]] * (
                line_ids[centers, None] == line_ids[targets]
            )
            weights *= (bag_sizes > 0) & (token_ids[centers, None] & CONTEXT_ONLY == 0)
            if HAS_WEIGHTS:
                weights *= token_weights[centers, None] * (1 if IS_CBOW else token_weights[targets])
            self.observe_pairs(token_ids[centers] & WORD_MASK, words[: len(targets)], weights)
            noise_weights = weights.sum(1, keepdims=True) * (negatives / NOISE)
            if IS_SOFTMAX:
                noise_sums = np.exp(noise_logits).sum(1, keepdims=True)
                true_gradients = weights * noise_sums / (noise_sums + np.exp(true_logits))
                noise_gradients = true_gradients.sum(1, keepdims=True) * np.exp(noise_logits) / noise_sums
            else:
                true_gradients = weights * compute_sigmoid(-true_logits)
                noise_gradients = noise_weights * compute_sigmoid(noise_logits)
            loss = weight = 0
            if step % LOSS_INTERVAL == 0:
                weight = weights.sum()
                if IS_SOFTMAX:
                    loss = np.sum(weights * (np.log(noise_sums + np.exp(true_logits)) - true_logits))
                else:
                    loss = np.sum(weights * np.logaddexp(0, -true_logits))
                    loss += np.sum(noise_weights * np.logaddexp(0, noise_logits))

            gradients = np.hstack([true_gradients, -noise_gradients])
            gradients *= max_step / np.maximum(max_step, learning_rate * abs(gradients).sum(1, keepdims=True))
            rows = np.append(input_rows, 2 * words + 1)
            updates = np.vstack([bag_weights.T @ (gradients @ outputs), gradients.T @ inputs])
            return rows, updates * (learning_rate * rate_scales[rows, None]), loss, weight

        total_step_count = -(-(kept_count + tile_shift) // tile_stride) * part_count
        first_steps = total_step_count * np.arange(program_count + 1) // program_count
        step_counts = np.diff(first_steps).tolist()
        if first_round == 0:
            loss_sums[:] = 0
        for round_index in range(first_round, min(first_round + round_count, max(step_counts))):
            results = {
                program: compute_step(
                    int(first_steps[program]) + round_index, start_rate + (end_rate - start_rate) * round_index / count
                )
                for program, count in enumerate(step_counts)
                if round_index < count
            }
            for program, (rows, updates, *sums) in results.items():
                loss_sums[program] += sums
                cells = (rows[:, None] * DIM + np.arange(DIM)).ravel()
                if IS_SEEDED:
                    np.add.at(pending_updates, cells, (updates.ravel() * FIXED_POINT_SCALE).astype(np.int32))
                    is_pending[rows] = 1
                else:
                    np.add.at(matrix, cells, updates.ravel())


class InterpreterDevice(NumpyDevice):
    """A `Device` that runs the real kernels in Triton's interpreter, one program after another."""

    def launch(self, name, program_count, *arguments, **constants):
        from triton.runtime import JITFunction

        from w2v.backends.cuda import kernels

        def call_interpreted(function, *arguments, **keywords):
            return get_interpreted_function(function.fn)(*arguments, **keywords)

        # Unlike TRITON_INTERPRET, which is read at import, this lets the same process compile too.
        with patch.object(JITFunction, "__call__", call_interpreted), restore_triton_language():
            kernel = get_interpreted_function(getattr(kernels, name).fn)
            kernel[(program_count,)](*map(convert_to_tensor, arguments), **constants)


@contextmanager
def restore_triton_language():
    """Undo the interpreter's patches of `triton.language`. It leaves those of nested calls, which break compilation."""
    from triton.runtime import interpreter

    patch_language, patched_modules = interpreter._patch_lang, set()

    def patch_once(function):
        if function.__module__ not in patched_modules:
            patched_modules.add(function.__module__)
            stack.callback(patch_language(function).restore)
        return interpreter._LangPatchScope()

    with ExitStack() as stack, patch.object(interpreter, "_patch_lang", patch_once):
        yield


@cache
def get_interpreted_function(function):
    from triton.runtime.interpreter import InterpretedFunction

    return InterpretedFunction(function)


def describe_argument(argument):
    """Return the Triton type name of a kernel argument in host memory."""
    from w2v.backends.cuda.device import DeviceArray, get_argument_type

    return get_argument_type(DeviceArray(0, argument.dtype) if isinstance(argument, np.ndarray) else argument)


def convert_to_tensor(argument):
    import triton.language as tl
    from triton.runtime.interpreter import TensorHandle

    type_name = describe_argument(argument)
    value = argument.ctypes.data if isinstance(argument, np.ndarray) else argument
    data = np.array([value], {"i32": np.int32, "fp32": np.float32}.get(type_name, np.uint64))
    return tl.tensor(TensorHandle(data, tl.str_to_ty(type_name, None)), tl.str_to_ty(type_name, None))


def assert_similar_changes(actual, expected, initial):
    """Assert that `actual` and `expected` changed `initial` equally, to the precision of float16 products."""
    expected_change = expected.astype(np.float64) - initial
    assert np.linalg.norm(actual - expected.astype(np.float64)) <= 0.01 * np.linalg.norm(expected_change) + 1e-6


class VerifyingDevice(NumpyDevice):
    """Trains with the numpy twin, and checks a sample of the launches against the interpreted kernels.

    The interpreter alone would take minutes for each model.
    """

    VERIFIED_LAUNCHES = (1, 12)

    def __init__(self):
        self._launch_counts = Counter()

    def launch(self, name, program_count, *arguments, **constants):
        self._launch_counts[name] += 1
        if name == "train_tiles" and self._launch_counts[name] in self.VERIFIED_LAUNCHES:
            one_step = (*arguments[:-1], 1)
            results = [[np.copy(value) if np.ndim(value) else value for value in one_step] for _ in range(2)]
            for device, copies in zip((InterpreterDevice(), NumpyDevice()), results, strict=True):
                device.launch(name, 1, *copies, **constants)
            index = 1 if constants["IS_SEEDED"] else 0
            assert_similar_changes(results[0][index], results[1][index], arguments[index])
        super().launch(name, program_count, *arguments, **constants)
