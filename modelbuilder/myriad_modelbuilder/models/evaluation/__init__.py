"""Compares versions of models on a data set."""
