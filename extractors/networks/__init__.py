"""The networks, each under the key names of its public checkpoint. Importing one imports torch."""
