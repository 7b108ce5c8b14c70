"""Model evaluation: benchmarks, held-out loss, ranking metrics and plots."""
