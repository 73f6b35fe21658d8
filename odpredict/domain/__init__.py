"""The terms of a metro: its clock, calendar, network, events and feeds."""
