"""The descriptors with which the papers in docs/reproduction.md compare theirs, and some stronger relatives."""
