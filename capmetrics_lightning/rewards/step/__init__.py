"""One step of self-critical training, and the decoders that it can sample from."""
