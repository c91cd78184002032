"""The text form of the IR: what Triton dumps is read as it is, and what is printed Triton reads back."""
