"""What runs beside a private table: the policy, the rows that a job may see, and the training job."""
