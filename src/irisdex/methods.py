"""The search methods' names, apart from the gallery so that a command can list them quickly."""

SCANS = ("exact", "auto", "cascade")
METHODS = (*SCANS, "incremental", "bloom-tree")
