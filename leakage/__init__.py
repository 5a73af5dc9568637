"""The side-channel engines, and the code that compares their findings with the claims."""
