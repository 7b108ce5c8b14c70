"""The second half of a job: allocate the kernel's buffers and call `train_batch`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from w2v.backends.cpu.config import KernelConfig
from w2v.backends.cpu.kernels.context_bags import ContextBags
from w2v.backends.cpu.kernels.prefetch import ENTRY_LENGTH, RowAddressMap, RowList
from w2v.backends.cpu.kernels.subword_bags import SubwordBags
from w2v.backends.cpu.kernels.tiles import BLOCK_SIZE, ROW_ENTRY_DTYPE, TILE_OUTPUT_COUNT, CellMask
from w2v.backends.cpu.kernels.train_batch import CHUNK_BLOCK_COUNT, NOISE_PADDING, BatchRows, NoiseConfig, train_batch
from w2v.backends.cpu.kernels.train_block import MAX_STEP_SIZE, Block, InputAddresses
from w2v.backends.cpu.kernels.tree_paths import get_max_node_count
from w2v.backends.cpu.planner import BagPlan, Plan, allocate_aligned, allocate_cells
from w2v.model.arrays import Float32Array, Int32Array
from w2v.training.block_config import Window

MAX_MASK_CELL_COUNT = 2 * BLOCK_SIZE  # The scores of a mask's cells are summed in registers, in one pass.


def make_cell_mask(window: Window) -> CellMask:
    """Return the mask of the target `window` if it has few pairs, as for CBOW or a window of 1, and otherwise none."""
    has_weight = window.distance_weights.any((0, 1))[: window.span]
    if has_weight.sum() > MAX_MASK_CELL_COUNT:
        return ()
    noise_cells = [[True] * BLOCK_SIZE] * (-window.span % TILE_OUTPUT_COUNT)
    return tuple(tuple(cell or None for cell in row) for row in has_weight.tolist() + noise_cells)


class PlanExecutor:
    """Runs the plans of one `config`. It keeps no state between plans, so all threads share one."""

    def __init__(self, config: KernelConfig) -> None:
        self.config = config
        objective, layout, block = config.objective, config.layout, config.block_config
        self._max_bag_size = int(np.diff(layout.bag_starts).max())
        self._max_depth = 1 if objective.depths is None else int(objective.depths.max())
        queued_row_count = BLOCK_SIZE * (self._max_bag_size + self._max_depth) + block.noise_count * block.part_count
        self._queue_length = ENTRY_LENGTH * (queued_row_count + 2 * TILE_OUTPUT_COUNT)
        max_control_coefficient = 1 / (1 + config.settings.negatives) if objective.loss_spec.samples_noise else 0.0
        self._noise_config = NoiseConfig(block.noise_count, block.noise_weights, max_control_coefficient)
        self._cell_mask = () if objective.tree is not None else make_cell_mask(block.target_window)
        score_offsets = np.zeros(layout.row_count, np.float32)
        score_offsets[layout.output_rows] = objective.score_offsets
        self.row_parameters = np.column_stack([score_offsets, config.learning_rate_scales])

    def run_plan(
        self, plan: Plan, address_map: RowAddressMap, row_indices: Int32Array | None = None
    ) -> tuple[float, float]:
        """Train on `plan`, and return the summed loss and summed weight of a sample of its pairs.

        Matrix row r is stored at index `row_indices[r]` of `address_map`, or at r if `row_indices` is None.
        """
        return self.bind_plan(plan, address_map, row_indices)()

    def bind_plan(
        self, plan: Plan, address_map: RowAddressMap, row_indices: Int32Array | None
    ) -> Callable[[], tuple[float, float]]:
        """Return `run_plan` as one kernel call, which holds the GIL only briefly. `row_indices` may then change."""
        config, window = self.config, self.config.block_config.target_window
        row_buffer = allocate_aligned(3, BLOCK_SIZE, config.padded_dim)
        token_count = config.block_config.input_window.span
        subword_rows = allocate_aligned(
            token_count + plan.bags.slot_count + 1 if plan.bags else 0, 2, config.padded_dim
        )
        if plan.paths:
            output_count = get_max_node_count(window.span, self._max_depth)
        else:
            output_count = window.span + config.block_config.noise_count
        block = Block(
            outputs=allocate_cells(output_count).view(ROW_ENTRY_DTYPE),
            positive_weights=allocate_cells(output_count),
            noise_weights=allocate_cells(output_count),
            scores=allocate_cells(output_count),
            input_steps=allocate_cells(output_count),
            output_steps=allocate_cells(output_count),
            control_steps=allocate_cells(0),
            prefetch_queue=np.zeros(self._queue_length, np.int64),
            noise_mean=row_buffer[2, 0],
            padding_outputs=np.array([(row_buffer[2, 1].ctypes.data, 0, 0)] * TILE_OUTPUT_COUNT, ROW_ENTRY_DTYPE),
            row_bytes=address_map.row_bytes,
            gradient_code=config.gradient_code,
            # In CBOW a row receives the update of every bag that contains it.
            max_step_size=MAX_STEP_SIZE / (BLOCK_SIZE if config.settings.arch == "cbow" else 1),
            cell_mask=self._cell_mask,
        )
        run_kernel = partial(
            train_batch,
            plan.batch,
            config.margin,
            self._make_batch_rows(plan, address_map, row_indices),
            window,
            self._noise_config,
            _make_subword_bags(plan.bags, token_count, subword_rows) if plan.bags else None,
            self._make_context_bags(plan.bags, row_buffer[:2]) if config.settings.arch == "cbow" else None,
            plan.paths,
            block,
            plan.variant_index,
            *plan.learning_rates,
        )
        # The kernel has only the addresses of the scratch rows, so the function must keep them alive.
        return lambda _buffers=(row_buffer, subword_rows): run_kernel()  # type: ignore[misc]

    def _make_batch_rows(self, plan: Plan, address_map: RowAddressMap, row_indices: Int32Array | None) -> BatchRows:
        """Pair each of the plan's row lists with a buffer for the entries of one chunk of blocks."""
        block, margin = self.config.block_config, self.config.margin
        chunk_tokens = CHUNK_BLOCK_COUNT * BLOCK_SIZE + 2 * margin
        block_count = (len(plan.batch.word_ids) - 2 * margin) // BLOCK_SIZE
        chunk_noise_count = len(plan.rows[2]) * (CHUNK_BLOCK_COUNT + 2) // block_count
        capacities = (
            chunk_tokens * self._max_bag_size,
            chunk_tokens * self._max_depth,
            chunk_noise_count + 2 * block.noise_count * block.part_count + NOISE_PADDING,
        )
        inputs, targets, noise = (
            RowList(
                rows,
                rows if row_indices is None else row_indices.take(rows),
                np.zeros(min(capacity, len(rows)) + TILE_OUTPUT_COUNT, ROW_ENTRY_DTYPE),
            )
            for rows, capacity in zip(plan.rows, capacities, strict=True)
        )
        return BatchRows(inputs, targets, noise, self.row_parameters, address_map)

    def _make_context_bags(self, subwords: BagPlan | None, rows: Float32Array) -> ContextBags:
        """Return the bags for CBOW, whose means and saved means are the two blocks of `rows`."""
        window = self.config.block_config.input_window
        token_count = window.distance_weights.shape[2]
        return ContextBags(
            window=window,
            row_counts=None if subwords is None else np.diff(subwords.starts).astype(np.float32),
            tokens=allocate_cells(token_count).view(ROW_ENTRY_DTYPE),
            update_weights=allocate_cells(token_count),
            mean_weights=allocate_cells(token_count),
            means=_get_row_addresses(rows[0]),
            saved_means=_get_row_addresses(rows[1]),
        )


def _make_subword_bags(bags: BagPlan, token_count: int, rows: Float32Array) -> SubwordBags:
    """Return `bags` for blocks that use `token_count` tokens. `rows` has a pair for each of them and each slot."""
    entries = np.ones(len(rows), ROW_ENTRY_DTYPE)
    entries["address"] = rows.ctypes.data + rows.strides[0] * np.arange(len(rows))
    return SubwordBags(bags.starts, bags.slots, entries, allocate_cells(token_count).view(ROW_ENTRY_DTYPE), token_count)


def _get_row_addresses(rows: Float32Array) -> InputAddresses:
    address, row_bytes = rows.ctypes.data, rows.strides[0]
    return address, address + row_bytes, address + 2 * row_bytes, address + 3 * row_bytes
