"""What is played: settings, instances, scenarios and theoretical bounds."""
