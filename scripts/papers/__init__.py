"""`ctexp paper`: a paper's tables beside our measurements, and a verdict on each of its claims."""
