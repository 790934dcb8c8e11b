"""Where people and their bits are kept, in a folder or in memory. Start at `store`."""
