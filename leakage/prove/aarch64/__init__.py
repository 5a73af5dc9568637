"""What the prover must be told about AArch64. Its instruction rules are in native/aarch64/."""
