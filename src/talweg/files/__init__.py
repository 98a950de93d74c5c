"""Tables in, JSON out."""
