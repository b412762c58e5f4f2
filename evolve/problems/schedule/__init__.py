"""The search for an MLP's learning-rate schedule."""
