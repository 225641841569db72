"""Planning masks over faces and plates, and painting them."""
