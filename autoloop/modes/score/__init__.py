"""`--minimize` and `--maximize`: keeps only the changes that improve a number."""
