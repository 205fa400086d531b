"""Running a function over the blocks of a source."""
