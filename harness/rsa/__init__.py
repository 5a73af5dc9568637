"""RSA private-key operations by CRT, through any implementation."""
