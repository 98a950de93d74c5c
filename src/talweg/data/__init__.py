"""The user's arrays and uncertainties, checked and copied. It knows no model and no cost."""
