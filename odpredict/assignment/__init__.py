"""Trip assignment: routes through the network, and the passengers on each section. Arrays only."""
