"""Triton kernels: subsampling, the block step, and the merge of a reproducible round.

Upper-case parameters are compile-time constants. Only `compiler.py` imports this module, on a cache miss.
The tuples `model`, `bags`, `tokens` and `context` group the arguments of `train_tiles`.
"""

import triton
import triton.language as tl

LINE_START_BIT = tl.constexpr(31)
CONTEXT_ONLY_BIT = tl.constexpr(30)
WORD_MASK = tl.constexpr((1 << 30) - 1)
FIXED_POINT_SCALE = tl.constexpr(float(1 << 24))
LOSS_INTERVAL = tl.constexpr(7)  # The loss is measured on one step in this many.


@triton.jit
def generate_random_bits(random_state, counters):
    """Return the SplitMix64 output for each of `counters`."""
    bits = random_state.to(tl.uint64) + counters.to(tl.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


@triton.jit
def subsample_block(raw_ids, raw_count, keep_thresholds, random_state, BLOCK: tl.constexpr):
    """Return this program's indices, their ids, and their counts: is a line start << 32 | is kept."""
    indices = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    ids = tl.load(raw_ids + indices, indices < raw_count, 0)
    thresholds = tl.load(keep_thresholds + (ids & WORD_MASK))
    is_kept = (generate_random_bits(random_state, indices).to(tl.uint32) <= thresholds) & (indices < raw_count)
    return indices, ids, ((ids >> LINE_START_BIT).to(tl.int64) << 32) + is_kept.to(tl.int64)


@triton.jit
def count_kept_tokens(raw_ids, raw_count, keep_thresholds, random_state, block_counts, BLOCK: tl.constexpr):
    """Write the number of line starts and of kept tokens in each block of `raw_ids` to `block_counts`."""
    _, _, counts = subsample_block(raw_ids, raw_count, keep_thresholds, random_state, BLOCK)
    tl.store(block_counts + tl.program_id(0), tl.sum(counts, 0))


@triton.jit
def compact_kept_tokens(
    raw_ids, raw_count, keep_thresholds, random_state, block_counts, raw_weights,
    token_ids, line_ids, token_weights, token_count,
    BLOCK: tl.constexpr, HAS_WEIGHTS: tl.constexpr,
):  # fmt: skip
    """Write the kept tokens contiguously, with their line numbers and weights, and their number to `token_count`."""
    preceding = tl.zeros((BLOCK,), tl.int64)
    for first_block in range(0, tl.program_id(0), BLOCK):
        blocks = first_block + tl.arange(0, BLOCK)
        preceding += tl.load(block_counts + blocks, blocks < tl.program_id(0), 0)
    indices, ids, counts = subsample_block(raw_ids, raw_count, keep_thresholds, random_state, BLOCK)
    totals = tl.sum(preceding, 0) + tl.cumsum(counts, 0)
    is_kept, kept_totals = (counts & 1) != 0, totals.to(tl.int32)
    tl.store(token_ids + kept_totals - 1, ids, is_kept)
    tl.store(line_ids + kept_totals - 1, (totals >> 32).to(tl.int32), is_kept)
    if HAS_WEIGHTS:
        tl.store(token_weights + kept_totals - 1, tl.load(raw_weights + indices, is_kept), is_kept)
    tl.store(token_count + tl.zeros_like(indices), kept_totals, indices == raw_count - 1)


@triton.jit
def sample_noise(alias_table, vocabulary_size, random_state, noise_ids, BLOCK: tl.constexpr):
    """Fill one block of `noise_ids` with independent draws from `alias_table`."""
    indices = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    random_bits = generate_random_bits(random_state, indices)
    slots = (((random_bits >> 32) * vocabulary_size.to(tl.uint64)) >> 32).to(tl.int32)
    keeps_slot = random_bits.to(tl.uint32) < tl.load(alias_table + 2 * slots)
    tl.store(noise_ids + indices, tl.where(keeps_slot, slots, tl.load(alias_table + 2 * slots + 1).to(tl.int32)))


@triton.jit
def load_tile(tokens, start, TILE: tl.constexpr, HAS_WEIGHTS: tl.constexpr):
    """Return the words, lines, weights and center flags of the tokens from `start`. Outside the job, the line is -1."""
    token_ids, line_ids, token_weights, token_count = tokens
    indices = start + tl.arange(0, TILE)
    is_valid = (indices >= 0) & (indices < token_count)
    ids = tl.load(token_ids + indices, is_valid, 0)
    weights = tl.load(token_weights + indices, is_valid, 0.0) if HAS_WEIGHTS else is_valid.to(tl.float32)
    is_center = ((ids >> CONTEXT_ONLY_BIT) & 1) == 0
    return (ids & WORD_MASK).to(tl.int32), tl.load(line_ids + indices, is_valid, -1), weights, is_center


@triton.jit
def compute_mask(is_active, columns, DIM: tl.constexpr):
    """Return the mask of the `columns` below `DIM` in the active rows. If `is_active` is None, all rows are active."""
    mask = (columns < DIM)[None, :]
    if is_active is not None:
        mask = mask & is_active[:, None]
    return mask


@triton.jit
def load_rows(model, rows, is_active, columns, DIM: tl.constexpr):
    """Return `columns` of the active matrix `rows`. The load bypasses L1, which does not see atomic updates."""
    addresses = model[0] + rows.to(tl.int64)[:, None] * DIM + columns[None, :]
    return tl.load(addresses, compute_mask(is_active, columns, DIM), 0.0, cache_modifier=".cg")


@triton.jit
def update_rows(model, rows, is_active, columns, gradients, learning_rate, DIM: tl.constexpr, IS_SEEDED: tl.constexpr):
    """Add `gradients` times each row's learning rate to the matrix or, if `IS_SEEDED`, to the pending updates."""
    matrix, rate_scales, pending_updates, is_pending = model
    offsets = rows.to(tl.int64)[:, None] * DIM + columns[None, :]
    mask = compute_mask(is_active, columns, DIM)
    updates = gradients * (learning_rate * tl.load(rate_scales + rows))[:, None]
    if IS_SEEDED:  # Integer addition is associative, so the sum does not depend on the order of the programs.
        tl.atomic_add(pending_updates + offsets, (updates * FIXED_POINT_SCALE).to(tl.int32), mask, sem="relaxed")
        tl.store(is_pending + rows, 1, is_active)
    else:
        tl.atomic_add(matrix + offsets, updates, mask, sem="relaxed")


@triton.jit
def locate_bags(bags, words, is_active, HAS_SUBWORDS: tl.constexpr):
    """Return the index of each word's first entry in `bag_rows`, and its number of entries."""
    if HAS_SUBWORDS:
        starts = tl.load(bags[0] + words)
        sizes = tl.where(is_active, tl.load(bags[0] + words + 1) - starts, 0).to(tl.int32)
    else:
        starts, sizes = words, is_active.to(tl.int32)
    return starts, sizes


@triton.jit
def sum_bags(model, bags, words, is_active, columns, DIM: tl.constexpr, HAS_SUBWORDS: tl.constexpr):
    """Return the sum of each word's input row and n-gram rows."""
    sums = load_rows(model, 2 * words, None, columns, DIM)
    if HAS_SUBWORDS:
        starts, sizes = locate_bags(bags, words, is_active, HAS_SUBWORDS)
        for entry in range(1, tl.max(sizes, 0)):
            sums += load_rows(model, tl.load(bags[1] + starts + entry, entry < sizes, 0), entry < sizes, columns, DIM)
    return sums


@triton.jit
def update_bags(
    model, bags, words, is_active, columns, gradients, learning_rate,
    DIM: tl.constexpr, HAS_SUBWORDS: tl.constexpr, IS_SEEDED: tl.constexpr,
):  # fmt: skip
    """Apply each word's whole gradient to its input row and to each of its n-gram rows."""
    if HAS_SUBWORDS:
        starts, sizes = locate_bags(bags, words, is_active, HAS_SUBWORDS)
        for entry in range(tl.max(sizes, 0)):
            rows = tl.load(bags[1] + starts + entry, entry < sizes, 0)
            update_rows(model, rows, entry < sizes, columns, gradients, learning_rate, DIM, IS_SEEDED)
    else:
        update_rows(model, 2 * words, None, columns, gradients, learning_rate, DIM, IS_SEEDED)


@triton.jit
def load_context(tokens, context, index, center_lines, TILE: tl.constexpr):
    """Return the words of CBOW context tile `index`, which of them exist, and their weights in each center's bag."""
    start, first_offset, _, context_weights = context
    offset = first_offset + index * TILE
    words, lines, _, _ = load_tile(tokens, start + offset, TILE, False)
    positions = tl.arange(0, TILE)
    weights = tl.load(context_weights + offset + (positions[None, :] - positions[:, None]))
    return words, lines >= 0, tl.where(center_lines[:, None] == lines[None, :], weights, 0.0)


@triton.jit
def compute_inputs(
    model, bags, tokens, context, words, lines, bag_sizes, columns,
    DIM: tl.constexpr, TILE: tl.constexpr, IS_CBOW: tl.constexpr, HAS_SUBWORDS: tl.constexpr,
):  # fmt: skip
    """Return `columns` of each center's input vector: the weighted mean of the rows in its bag."""
    if IS_CBOW:
        inputs = tl.zeros((TILE, columns.shape[0]), tl.float32)
        for index in range(context[2]):
            context_words, is_valid, weights = load_context(tokens, context, index, lines, TILE)
            sums = sum_bags(model, bags, context_words, is_valid, columns, DIM, HAS_SUBWORDS)
            inputs = tl.dot(weights.to(tl.float16), sums.to(tl.float16), inputs)
    else:
        inputs = sum_bags(model, bags, words, lines >= 0, columns, DIM, HAS_SUBWORDS)
    if IS_CBOW or HAS_SUBWORDS:
        inputs *= tl.where(bag_sizes > 0, 1 / tl.maximum(bag_sizes, 1e-9), 0.0)[:, None]
    return inputs.to(tl.float16)


@triton.jit
def compute_softplus(logits):
    """Return log(1 + exp(logits)) without overflow."""
    return tl.maximum(logits, 0.0) + tl.log(1 + tl.exp(-tl.abs(logits)))


@triton.jit
def compute_sigmoid(logits):
    """Return 1 / (1 + exp(-logits)) without overflow."""
    return 1 / (1 + tl.exp(tl.minimum(-logits, 80.0)))


@triton.jit
def train_tiles(
    matrix, pending_updates, is_pending, rate_scales, bag_starts, bag_rows, score_offsets, target_weights,
    target_offsets, context_weights, zero_distance_index, context_offset, context_tile_count, part_count, tile_stride,
    negatives, max_step, token_ids, line_ids, token_weights, token_count, noise_ids, loss_sums, tile_shift,
    start_rate, end_rate, first_round, round_count,
    DIM: tl.constexpr, CHUNK: tl.constexpr, TILE: tl.constexpr, NOISE: tl.constexpr, IS_SOFTMAX: tl.constexpr,
    IS_CBOW: tl.constexpr, HAS_SUBWORDS: tl.constexpr, HAS_WEIGHTS: tl.constexpr, IS_SEEDED: tl.constexpr,
):  # fmt: skip
    """Train a job's subsampled tokens. Each program runs `round_count` of its steps, from `first_round`.

    A step trains a tile of centers against a tile of targets and `NOISE` shared noise words. A center tile has
    `part_count` steps, each with its own noise and its own entry of `target_offsets`. Each program sums a sample of
    its loss, and that sample's pair weight, in its row of `loss_sums`. `config.TileConfig` describes the tables.
    """
    kept_count = tl.load(token_count)
    model, bags = (matrix, rate_scales, pending_updates, is_pending), (bag_starts, bag_rows)
    tokens = (token_ids, line_ids, token_weights, kept_count)
    # A program takes a contiguous range of steps, so that concurrent tiles come from unrelated text.
    program, program_count = tl.program_id(0), tl.num_programs(0)
    step_count = tl.cdiv(kept_count + tile_shift, tile_stride).to(tl.int64) * part_count
    first_step = (step_count * program // program_count).to(tl.int32)
    own_step_count = (step_count * (program + 1) // program_count).to(tl.int32) - first_step
    loss_sum = tl.load(loss_sums + 2 * program, first_round > 0, 0.0)
    weight_sum = tl.load(loss_sums + 2 * program + 1, first_round > 0, 0.0)
    positions = tl.arange(0, TILE)
    for round_index in range(first_round, tl.minimum(first_round + round_count, own_step_count)):
        step = first_step + round_index
        learning_rate = start_rate + (end_rate - start_rate) * round_index / own_step_count
        start = step // part_count * tile_stride - tile_shift
        target_offset = tl.load(target_offsets + step % part_count)
        words, lines, center_weights, is_center = load_tile(tokens, start, TILE, HAS_WEIGHTS)
        targets, target_lines, weights, _ = load_tile(tokens, start + target_offset, TILE, HAS_WEIGHTS and not IS_CBOW)
        center_weights = tl.where(is_center & (positions < tile_stride), center_weights, 0.0)
        noise_words = tl.load(noise_ids + step * NOISE + tl.arange(0, NOISE))

        context = (start, context_offset, context_tile_count, context_weights + zero_distance_index)
        if IS_CBOW:
            bag_sizes = tl.zeros((TILE,), tl.float32)
            for index in range(context_tile_count):
                context_words, is_valid, bag_weights = load_context(tokens, context, index, lines, TILE)
                sizes = locate_bags(bags, context_words, is_valid, HAS_SUBWORDS)[1]
                bag_sizes += tl.sum(bag_weights * sizes[None, :], 1)
            center_weights = tl.where(bag_sizes > 0, center_weights, 0.0)
        else:
            bag_sizes = locate_bags(bags, words, lines >= 0, HAS_SUBWORDS)[1].to(tl.float32)

        # The column loops are not unrolled, so that shared memory use does not grow with DIM.
        true_logits, noise_logits = tl.zeros((TILE, TILE), tl.float32), tl.zeros((TILE, NOISE), tl.float32)
        inputs, outputs = tl.zeros((TILE, CHUNK), tl.float16), tl.zeros((TILE, CHUNK), tl.float16)
        noise = tl.zeros((NOISE, CHUNK), tl.float16)
        for first_column in range(0, DIM, CHUNK):
            columns = first_column + tl.arange(0, CHUNK)
            outputs = load_rows(model, 2 * targets + 1, None, columns, DIM).to(tl.float16)
            noise = load_rows(model, 2 * noise_words + 1, None, columns, DIM).to(tl.float16)
            inputs = compute_inputs(
                model, bags, tokens, context, words, lines, bag_sizes, columns, DIM, TILE, IS_CBOW, HAS_SUBWORDS
            )
            true_logits = tl.dot(inputs, tl.trans(outputs), true_logits)
            noise_logits = tl.dot(inputs, tl.trans(noise), noise_logits)
        true_logits += tl.load(score_offsets + targets)[None, :]
        noise_logits += tl.load(score_offsets + noise_words)[None, :]

        # A product with the identity gives the table the register layout of the scores, which avoids conversions.
        table = tl.load(target_weights + (step % part_count * TILE + positions[:, None]) * TILE + positions[None, :])
        pair_weights = tl.dot((positions[:, None] == positions[None, :]).to(tl.float16), table)
        pair_weights = tl.where(lines[:, None] == target_lines[None, :], pair_weights, 0.0) * center_weights[:, None]
        if HAS_WEIGHTS:
            pair_weights *= weights[None, :]
        input_weights = tl.sum(pair_weights, 1)
        if IS_SOFTMAX:  # A sampled softmax is a logistic loss on the logit minus the noise's log-sum-exp.
            max_logits = tl.max(noise_logits, 1)
            noise_gradients = tl.exp(noise_logits - max_logits[:, None])
            noise_exp_sums = tl.sum(noise_gradients, 1)
            true_logits -= (max_logits + tl.log(noise_exp_sums))[:, None]
        true_gradients = pair_weights * compute_sigmoid(-true_logits)
        true_sums = tl.sum(true_gradients, 1)
        if IS_SOFTMAX:
            noise_gradients *= (true_sums / noise_exp_sums)[:, None]
        else:
            noise_gradients = (input_weights * (negatives / NOISE))[:, None] * compute_sigmoid(noise_logits)
        if step % LOSS_INTERVAL == 0:
            losses = tl.sum(pair_weights * compute_softplus(-true_logits), 1)
            if not IS_SOFTMAX:
                losses += input_weights * (negatives / NOISE) * tl.sum(compute_softplus(noise_logits), 1)
            loss_sum += tl.sum(losses, 0)
            weight_sum += tl.sum(input_weights, 0)

        # Scores are stale within a step, so each center's step size is bounded.
        clip_scales = max_step / tl.maximum(learning_rate * (true_sums + tl.sum(noise_gradients, 1)), max_step)
        true_factors = (true_gradients * clip_scales[:, None]).to(tl.float16)
        noise_factors = (noise_gradients * -clip_scales[:, None]).to(tl.float16)
        for first_column in range(0, DIM, CHUNK):
            columns = first_column + tl.arange(0, CHUNK)
            if DIM > CHUNK:
                outputs = load_rows(model, 2 * targets + 1, None, columns, DIM).to(tl.float16)
                noise = load_rows(model, 2 * noise_words + 1, None, columns, DIM).to(tl.float16)
                inputs = compute_inputs(
                    model, bags, tokens, context, words, lines, bag_sizes, columns, DIM, TILE, IS_CBOW, HAS_SUBWORDS
                )
            output_gradients = tl.dot(tl.trans(true_factors), inputs)
            update_rows(model, 2 * targets + 1, None, columns, output_gradients, learning_rate, DIM, IS_SEEDED)
            noise_row_gradients = tl.dot(tl.trans(noise_factors), inputs)
            update_rows(model, 2 * noise_words + 1, None, columns, noise_row_gradients, learning_rate, DIM, IS_SEEDED)
            input_gradients = tl.dot(noise_factors, noise, tl.dot(true_factors, outputs))
            if IS_CBOW:
                for index in range(context_tile_count):
                    context_words, is_valid, bag_weights = load_context(tokens, context, index, lines, TILE)
                    gradients = tl.dot(tl.trans(bag_weights.to(tl.float16)), input_gradients.to(tl.float16))
                    update_bags(
                        model, bags, context_words, is_valid, columns, gradients, learning_rate,
                        DIM, HAS_SUBWORDS, IS_SEEDED,
                    )  # fmt: skip
            else:
                update_bags(
                    model, bags, words, lines >= 0, columns, input_gradients, learning_rate,
                    DIM, HAS_SUBWORDS, IS_SEEDED,
                )  # fmt: skip
    tl.store(loss_sums + 2 * program, loss_sum)
    tl.store(loss_sums + 2 * program + 1, weight_sum)


@triton.jit
def merge_updates(
    matrix, pending_updates, is_pending, row_count, DIM: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr
):
    """Add a round's fixed-point `pending_updates` to the rows marked in `is_pending`, and clear both."""
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    flags = tl.load(is_pending + rows, rows < row_count, 0)
    if tl.max(flags, 0) > 0:
        for first_column in range(0, DIM, CHUNK):
            columns = first_column + tl.arange(0, CHUNK)
            offsets = rows.to(tl.int64)[:, None] * DIM + columns[None, :]
            mask = (flags > 0)[:, None] & (columns < DIM)[None, :]
            updates = tl.load(pending_updates + offsets, mask, 0).to(tl.float32) * (1 / FIXED_POINT_SCALE)
            tl.store(matrix + offsets, tl.load(matrix + offsets, mask, 0.0) + updates, mask)
            tl.debug_barrier()  # Every thread has read the updates and flags before any is cleared.
            tl.store(pending_updates + offsets, 0, mask)
        tl.store(is_pending + rows, 0, flags > 0)
