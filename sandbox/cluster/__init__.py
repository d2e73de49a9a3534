"""Real Kubernetes control planes, and the means to talk to them."""
