"""What `tuner doctor` checks."""
