"""Help with labels: which to check (`review`), and which to add (`select`)."""
