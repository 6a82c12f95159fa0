"""What the columns of one table mean: its labels, its split, and its repeated rows."""
