"""The operators of a TFLite file, translated. On bytes, they repeat LiteRT's reference kernels."""
