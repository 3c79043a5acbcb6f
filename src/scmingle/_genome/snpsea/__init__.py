"""SNPsea: test whether the genes at a set of loci are specifically expressed in each tissue."""
