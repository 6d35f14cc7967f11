"""Account for the time between fixes: missed attempts, and long steps that hold switches."""
