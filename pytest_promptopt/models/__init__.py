"""Calls to models: the client, its stores, its caps and the providers."""
