"""One module for each format. `reading` finds them all, so a new one needs only its FORMAT."""
