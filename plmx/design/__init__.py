"""From a table and a formula to blocks of checked rows and design columns."""
