"""The multilayer perceptron of Kim, Oh and Suh, and its learning-rate schedules."""
