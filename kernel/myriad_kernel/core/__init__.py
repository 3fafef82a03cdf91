"""The state machine: state, records, jobs' transitions, and validating and applying decisions."""
