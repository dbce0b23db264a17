"""Files by name, in a folder or under an s3:// address."""
