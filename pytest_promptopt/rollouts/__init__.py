"""Running a test again and again, here or in worker processes."""
