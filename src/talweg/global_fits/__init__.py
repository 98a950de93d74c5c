"""Many data sets that share some parameters, fitted by variable projection."""
