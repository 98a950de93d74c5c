"""Minimisers, constraints and samplers over one small objective interface."""
