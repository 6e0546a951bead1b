"""Events, verdicts, the policy and topic names: the shapes that everything else shares."""
