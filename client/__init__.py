"""What an agent application imports."""
