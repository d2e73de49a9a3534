"""Stand-ins for the Azure services, and Azurite."""
