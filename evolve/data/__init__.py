"""Tables, splits and the built-in signals."""
