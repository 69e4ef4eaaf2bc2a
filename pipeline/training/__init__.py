"""The bundled trainer. It reads only the shards."""
