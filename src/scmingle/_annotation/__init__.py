"""Cell type annotation on arrays: the default recipe, and the published MINGLE method."""
