"""The replay corpus: result files of real runs whose right answer is known."""
