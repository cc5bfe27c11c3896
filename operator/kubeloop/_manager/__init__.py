"""The manager, leader election and the process around them."""
