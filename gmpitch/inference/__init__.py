"""A network and a pattern of evidence become a junction-tree plan, which a few kernels run for every query."""
