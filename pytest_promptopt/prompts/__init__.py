"""Prompt text, where it lives, and its snapshots."""
