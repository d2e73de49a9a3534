"""What `status` and `explain` say, derived from the planner's own verdicts."""
