"""The C index's searches, in terms of people. Start at `search`."""
