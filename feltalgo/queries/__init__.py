"""The closed set of queries that a site answers. Each says what it adds, and whether it needs --weights."""
