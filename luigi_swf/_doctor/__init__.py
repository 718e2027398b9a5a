"""`luigi-swf doctor`: check an account with workflows of its own."""
