"""Each benchmark prints evolve beside its peers, from one run: python -m benchmarks.NAME"""
