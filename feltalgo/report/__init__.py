"""A model for people to read: as text, or as one page of HTML."""
