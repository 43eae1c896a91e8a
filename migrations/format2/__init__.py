"""The steps of revision 0002, one module to a subject.

They spell out every table and value, and import nothing from `storage`, so that they do the same
whatever the schema later becomes.
"""
