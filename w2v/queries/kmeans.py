"""Word classes by spherical k-means."""

import numpy as np

from w2v.model.arrays import Float32Array, Int64Array
from w2v.queries.cosine_index import MAX_TILE_SCORES, normalize_rows

MAX_ITERATIONS = 30
CONVERGENCE_THRESHOLD = 0.001  # The fraction of vectors that change class in one iteration.
SAMPLES_PER_CLASS = 20
MIN_SAMPLE_SIZE = 2000


def cluster_vectors(vectors: Float32Array, k: int, seed: int) -> Int64Array:
    """Assign `vectors` to at most `k` classes, numbered from 0 by first occurrence, using the random `seed`."""
    centroids = _initialize_centroids(vectors, k, np.random.default_rng(seed))
    classes = np.full(len(vectors), -1)
    batch_size = max(1, MAX_TILE_SCORES // max(k, vectors.shape[1]))
    for _ in range(MAX_ITERATIONS):
        previous_classes, sums = classes.copy(), np.zeros_like(centroids)
        for start in range(0, len(vectors), batch_size):
            batch = normalize_rows(vectors[start : start + batch_size])
            classes[start : start + batch_size] = batch_classes = (batch @ centroids.T).argmax(1)
            order = np.argsort(batch_classes)
            distinct_classes, class_starts = np.unique(batch_classes[order], return_index=True)
            sums[distinct_classes] += np.add.reduceat(batch[order], class_starts)
        centroids = np.where(sums.any(1, keepdims=True), normalize_rows(sums), centroids)
        if np.mean(classes != previous_classes) < CONVERGENCE_THRESHOLD:
            break
    _, first_indices, dense_classes = np.unique(classes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[dense_classes]


def _initialize_centroids(vectors: Float32Array, k: int, rng: np.random.Generator) -> Float32Array:
    """Run k-means++ on a sample: draw each centroid by its squared distance from the earlier ones."""
    sample = normalize_rows(vectors[rng.permutation(len(vectors))[: max(k * SAMPLES_PER_CLASS, MIN_SAMPLE_SIZE)]])
    centroid_indices, distances = [], np.full(len(sample), 2.0)
    for _ in range(k):
        weights = distances**2 + 1e-12
        centroid_indices.append(rng.choice(len(sample), p=weights / weights.sum()))
        distances = np.minimum(distances, 1 - sample @ sample[centroid_indices[-1]])
    return sample[centroid_indices]
