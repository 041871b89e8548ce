"""The report of `states`."""
