"""`ctexp package`, which makes an implementation into a library that can be installed."""
