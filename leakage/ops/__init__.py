"""The operation model: sequences of multiplications, faults in them, and their count."""
