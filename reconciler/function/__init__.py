"""What the Function App's triggers do."""
