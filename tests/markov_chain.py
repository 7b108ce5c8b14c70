"""Text with a known conditional distribution."""

import numpy as np


class MarkovChain:
    """A random reversible Markov chain whose stationary distribution is Zipf's."""

    def __init__(self, vocabulary_size=40, seed=0):
        zipf_weights = 1 / np.arange(1, vocabulary_size + 1)
        self.unigram = zipf_weights / zipf_weights.sum()
        latent_vectors = np.random.default_rng(seed).normal(size=(vocabulary_size, 4))
        joint = np.exp(0.5 * latent_vectors @ latent_vectors.T)
        for _ in range(500):  # Symmetric Sinkhorn scaling to the target marginals keeps the chain reversible.
            scale = np.sqrt(self.unigram / joint.sum(1))
            joint *= np.outer(scale, scale)
        self.joint = joint / joint.sum()
        self.log_conditional = np.log(self.joint / self.joint.sum(1, keepdims=True))
        self.words = [f"w{word_id}" for word_id in range(vocabulary_size)]

    def generate_text(self, token_count, line_length=1000, seed=1):
        """Return `token_count` tokens in independent lines, each started from the stationary distribution."""
        generator, cumulative = np.random.default_rng(seed), np.exp(self.log_conditional).cumsum(1)[:, :-1]
        walks = np.empty((token_count // line_length, line_length), int)
        walks[:, 0] = generator.choice(len(self.words), len(walks), p=self.unigram)
        for step in range(1, line_length):
            walks[:, step] = (cumulative[walks[:, step - 1]] < generator.random((len(walks), 1))).sum(1)
        return "".join(" ".join(walk) + "\n" for walk in np.array(self.words)[walks].tolist())

    def get_rows(self, model):
        """Return the row of each of the chain's words in `model`."""
        return model.embeddings.vocabulary.find_rows(self.words)

    def compute_scores(self, model):
        """Return the unnormalized scores F(x, y) of `model`. With the log Q correction they include the fixed bias."""
        rows, embeddings = self.get_rows(model), model.embeddings
        bias = 0 if model.settings.loss == "ns" else embeddings.bias[rows]
        return embeddings.input[rows] @ embeddings.output[rows].T + bias

    def compute_log_probabilities(self, model, **options):
        """Return log P(y|x) according to `model.probabilities`."""
        return np.log([model.probabilities(word, **options)[self.get_rows(model)] for word in self.words])

    def compute_log_expected_noise(self, exponent, negatives=5):
        """Return log kQ(y), for k = `negatives` and Q proportional to the unigram to the power `exponent`."""
        return np.log(negatives * self.unigram**exponent / (self.unigram**exponent).sum())

    def compute_rms_error(self, estimate, offset=0):
        """Return the RMS difference between `estimate` and log P(y|x) - `offset`, weighted by pair frequency."""
        return float(np.sqrt((self.joint * (estimate - self.log_conditional + offset) ** 2).sum()))
