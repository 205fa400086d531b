"""Tables, columns and sources of rows, whatever library holds them."""
