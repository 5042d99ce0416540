"""Reads and runs the ensembles that earlier releases trained."""
