"""The `prove` engine: proves constant time by interpreting the machine code that is timed."""
