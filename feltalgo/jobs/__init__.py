"""What the analyst asks for: the job, and the catalogue of models. Sites and the analyst share it."""
