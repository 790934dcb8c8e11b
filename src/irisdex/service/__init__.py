"""A gallery over HTTP: an API for stations, and pages for staff.

All but `tokens` needs the `server` extra. `server.serve` runs it.
"""
