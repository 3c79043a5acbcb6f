"""The stages that only the paper's recipe runs."""
