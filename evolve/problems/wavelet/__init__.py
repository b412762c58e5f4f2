"""Searches for a modular wavelet network: with Gauss-Newton training, or as in the paper."""
