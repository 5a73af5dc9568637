"""What the prover must be told about x86-64. Its instruction rules are in native/x86_64/."""
