"""Jobs on a whole gallery: check, back up, restore, export and encode again."""
