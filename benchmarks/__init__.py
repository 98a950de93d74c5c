"""Talweg timed beside its peers, on simulated data."""
