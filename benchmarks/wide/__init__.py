"""Speed across the whole interface, beside the fastest peer."""
