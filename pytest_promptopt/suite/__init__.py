"""The pytest side: fixtures, cases, the gate and accepting."""
