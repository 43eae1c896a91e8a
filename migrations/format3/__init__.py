"""The steps of revision 0003, one module for each topic."""
