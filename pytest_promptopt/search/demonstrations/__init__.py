"""Inputs and right replies from the tests, written into the prompt itself."""
