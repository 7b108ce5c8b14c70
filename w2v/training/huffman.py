"""Builds the Huffman tree of hierarchical softmax.

For n words, elements 0 to n - 1 of the tree are the leaves, and element n + k is inner node k. Each holds its path
code: 2 × its parent inner node + its branch. The root is inner node 0, and holds -1.
"""

import numpy as np
from numpy.typing import NDArray

from w2v.jit.compiler import kernel


@kernel
def _merge_nodes(weights: NDArray[np.int64], tree: NDArray[np.int32], depths: NDArray[np.int64]) -> None:
    """Fill `tree` and `depths` by the two-queue method, from leaves sorted by ascending `weights`."""
    leaf_count = (len(tree) + 1) // 2
    next_leaf, next_inner_node = 0, len(tree) - 1
    for parent in range(len(tree) - 1, leaf_count - 1, -1):
        for branch in range(2):
            if next_leaf < leaf_count and (next_inner_node == parent or weights[next_leaf] <= weights[next_inner_node]):
                child, next_leaf = next_leaf, next_leaf + 1
            else:
                child, next_inner_node = next_inner_node, next_inner_node - 1
            weights[parent] += weights[child]
            tree[child] = 2 * (parent - leaf_count) + branch
    for offset in range(1, len(tree)):  # Parents before children: the inner nodes, then the leaves.
        node = (leaf_count + offset) % len(tree)
        depths[node] = depths[leaf_count + (tree[node] >> 1)] + 1


def build_huffman_tree(counts: NDArray[np.int64]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Return the tree for the word `counts`, as a model stores it, and each word's depth."""
    leaf_count, order = len(counts), np.argsort(counts, kind="stable")
    weights = np.concatenate([np.maximum(counts[order], 1), np.zeros(leaf_count - 1, np.int64)])
    tree, depths = np.full(len(weights), -1, np.int32), np.zeros(len(weights), np.int64)
    _merge_nodes(weights, tree, depths)
    tree[order], depths[order] = tree[:leaf_count].copy(), depths[:leaf_count].copy()
    return tree, depths[:leaf_count]


def sum_subtree_counts(tree: NDArray[np.int32], counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the sum of the word `counts` below each inner node of `tree`, padded with a 0 to `len(counts)`."""
    leaf_count = len(counts)
    subtree_counts, nodes = np.zeros(leaf_count), np.arange(leaf_count)
    while len(nodes):  # Each iteration propagates the counts up one level.
        parent_counts = np.bincount(tree[nodes] >> 1, counts, leaf_count)
        subtree_counts += parent_counts
        parents = np.flatnonzero(parent_counts[1:]) + 1
        nodes, counts = leaf_count + parents, parent_counts[parents]
    return subtree_counts
