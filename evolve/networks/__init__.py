"""Small neural networks: their kernels, trainers and model file."""
