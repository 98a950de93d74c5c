"""Draw from the density exp(-F), by Markov chains or by weighting."""
