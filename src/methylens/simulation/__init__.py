"""Seeded, simulated studies with planted truth."""
