"""What is played: settings, instances, scenarios, readers and theoretical bounds."""
