"""Internal: the builder-style front end, with the names of Tumult Analytics."""
