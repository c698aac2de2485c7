"""Servers and clients that both tests and benchmarks use."""
