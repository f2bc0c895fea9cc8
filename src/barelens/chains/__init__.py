"""Chains on disk: their samples, their convergence and the record in their header."""
