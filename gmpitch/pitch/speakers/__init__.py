"""Speaker assignment: from the lower and the upper voice of each frame to one column for each talker."""
