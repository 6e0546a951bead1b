"""What runs the agents: the Faust worker, the embedded log and replay."""
