"""split: give each labelled source its split."""
