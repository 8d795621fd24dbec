"""What a smooth approximation of a kernel misses near its kink, summed over the close pairs."""
