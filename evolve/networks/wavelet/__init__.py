"""The modular wavelet network of Choi et al., ensembles of it, and its two trainers."""
