"""How far one person can move a plan."""
