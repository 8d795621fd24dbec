"""What a job or a sweep leaves on disk, and what it shows in the terminal."""
