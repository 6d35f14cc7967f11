"""File parsing: from files to sheets of cells, and from cells to numbers and labels."""
