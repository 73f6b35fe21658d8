"""From the stored records to counts, trips and gaps."""
