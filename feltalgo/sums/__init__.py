"""What adds up across sites, and how it is laid out in the ring. Sites and the analyst share it."""
