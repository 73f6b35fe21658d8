"""Trip assignment: routes through the network, the passengers on each line, and those who need a bus. Arrays only."""
