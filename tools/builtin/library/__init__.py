"""The library: cutting documents into passages and terms, and the tool that searches them."""
