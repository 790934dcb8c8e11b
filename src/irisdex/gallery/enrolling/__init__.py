"""What is checked before templates are stored. Start at `enrolment`."""
