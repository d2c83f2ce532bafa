"""The tables of a Dataset: their types, the steps that prepare them, and their store on disk."""
