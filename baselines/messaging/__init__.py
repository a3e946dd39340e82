"""Published algorithms that send their own messages."""
