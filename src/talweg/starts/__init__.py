"""From a cost to candidate start values, by a global search on a cheap surrogate of it."""
