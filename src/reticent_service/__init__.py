"""`reticent serve`. It is internal: what lasts is the command, its routes and its SQL port."""
