"""Reading of counts, labels and stored results from AnnData and MuData, and writing of result slots."""
