"""Inria's `simple_knn`, whose one function is in `_C`."""
